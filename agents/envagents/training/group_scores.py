"""Scoring a trained group: evaluation episodes and exact values."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envagents.core.arrays import Arrays, Checkpoint
from envagents.core.learners import LearnerGroup
from envagents.core.progress import REWARD, SQUARED_DEVIATIONS, Progress
from envagents.planning.scoring import compute_softmax_values, greedy_values
from envagents.training.game_factory import GameFactory
from envagents.training.game_players import derive_player_seed
from envagents.training.loop import SLICE_SECONDS, StepLoop
from envagents.training.resolution import ResolvedRun
from envagents.training.sessions import SessionCache
from envclient import MatchEnded
from envcommon.numerics.random_streams import RandomStream, derive_run_seeds

log = logging.getLogger(__name__)


def has_current_scores(resolved: ResolvedRun, checkpoint: Checkpoint) -> bool:
    """Whether a group's state has its final scores. Those of a softmax's argmax do not count."""
    return "scored" in checkpoint and (
        "scored_softmax" in checkpoint or not resolved.info.has_softmax_policy
    )


def score_group(
    resolved: ResolvedRun,
    learners: LearnerGroup,
    sessions: SessionCache,
    table: NDArray[Any] | None,
    seed: int,
    should_stop: Callable[[], bool],
    *,
    greedy: bool = False,
) -> Arrays:
    """Compute each run's mean evaluation return and its exact score, where they are defined.

    With `greedy`, a softmax policy is scored by its argmax. A diverged run's scores are NaN.
    """
    is_softmax = resolved.info.has_softmax_policy and not greedy
    diverged = learners.diverged
    scores: Arrays = {"scored_softmax": np.array(True)} if is_softmax else {}
    if isinstance(resolved.factory, GameFactory):
        from envagents.training.game_scores import compute_game_scores  # It imports SciPy.

        scores |= compute_game_scores(resolved.factory, learners, greedy=greedy)
    elif table is not None:
        finite_tables = table[~diverged] if diverged.any() else table
        for name, values in _compute_exact_scores(resolved, finite_tables, is_softmax).items():
            scores[name] = np.full(len(table), np.nan)
            scores[name][~diverged] = values
    if not resolved.config.eval_episodes or resolved.spec.continuing:
        return scores
    runs = learners.runs
    session = sessions.get_session(len(runs), resolved.evaluation_options)
    progress = Progress.create(resolved.spec, len(runs), episodes=resolved.config.eval_episodes)
    player = (resolved.config.player or 0) if resolved.config.match else 0
    evaluator = learners.create_evaluator(derive_player_seed(seed, player), progress, greedy=greedy)
    evaluator.mark_diverged(diverged)
    try:
        evaluator.start_episodes(session, derive_run_seeds(seed, runs, RandomStream.EVALUATION))
        loop = StepLoop(session, evaluator, resolved.max_run_ahead)
        while evaluator.active_count and not should_stop():
            loop.run_slice(SLICE_SECONDS)
    except MatchEnded as error:
        log.warning("Warning: training has finished, but its evaluation has not: %s", error)
    if not evaluator.active_count:
        means, errors = _summarize_returns(progress, resolved.config.eval_episodes)
        scores["eval_return"] = np.where(diverged, np.nan, means)
        scores["eval_standard_error"] = np.where(diverged, np.nan, errors)
    return scores


def _summarize_returns(progress: Progress, episode_count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each run's mean return and its standard error, which is NaN for one episode."""
    sums = progress.counters["sums"]
    means = sums[:, REWARD] / episode_count
    if episode_count == 1:
        return means, np.full(len(means), np.nan)
    errors = np.sqrt(sums[:, SQUARED_DEVIATIONS] / (episode_count * (episode_count - 1.0)))
    # Equal returns differ from their running mean by rounding error.
    return means, np.where(errors < 1e-12 * np.abs(means), 0.0, errors)


def _compute_exact_scores(resolved: ResolvedRun, table: NDArray[Any], is_softmax: bool) -> Arrays:
    if resolved.model is None:
        return {}
    if resolved.info.table_name == "q":
        if (observation_indices := resolved.spec.observation_indices) is not None:
            table = table[:, observation_indices]
        compute_values = compute_softmax_values if is_softmax else greedy_values
        values = compute_values(
            resolved.model, table, resolved.info.discount, resolved.spec.max_steps
        )
        return {} if values is None else {"exact_value": values}
    if (true_values := resolved.target.true_values) is None:
        return {}
    is_scored = ~np.isnan(true_values)
    errors = table[:, is_scored, 0] - true_values[is_scored]
    # `np.mean` sums one row in another order than several, so the bits would depend on grouping.
    return {"rms_error": np.sqrt(np.cumsum(errors**2, axis=1)[:, -1] / errors.shape[1])}
