"""The properties of a task's dynamics that default budgets and schedules are derived from.

A profile selects hyperparameters only. No value or action of the model reaches a learner.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from envagents.core.task import TaskProfile, has_uniform_start
from envagents.planning.scoring import greedy_values, optimal_value
from envproto.model import FiniteMdp
from envproto.spec import Spec

MAX_PROFILED_STATES = 5000
"""Above this, profiling is slow, and a budget per state would take minutes to train."""
_SHORT_EPISODE_STEPS = 10
_MAX_PROFILING_WORK = 100_000_000
"""Outcomes times the time limit."""
_RARE_REWARD_PROBABILITY = 0.05
_MANY_ACTIONS = 16
_UPDATE_GAMMAS = (0.95, 0.99, 0.998, 0.9995)
_MAX_DISCOUNT_LOSS = 0.01
"""As a fraction of the optimum's margin over the random policy."""


def profile_model(model: FiniteMdp, spec: Spec, gamma: float) -> TaskProfile | None:
    """Profile an episodic task at discount `gamma`, or return None if that would be slow."""
    horizon = spec.max_steps
    if len(model.rewards) * horizon > _MAX_PROFILING_WORK:
        return None
    optimum = optimal_value(model, gamma, horizon)
    random_value = _evaluate_random_policy(model, gamma, horizon)
    max_length = optimal_value(replace(model, rewards=np.ones_like(model.rewards)), 1, horizon)
    is_target = _find_target_outcomes(model)
    target_model = replace(
        model, rewards=is_target.astype(np.float64), terminals=model.terminals | is_target
    )
    target_probability = _evaluate_random_policy(target_model, 1, horizon)
    if optimum is None or random_value is None or max_length is None or target_probability is None:
        return None
    is_stochastic = bool(model.counts.max() > 1)
    return_scale = max(abs(optimum), np.abs(model.rewards[model.terminals]).max(initial=0))
    has_free_steps = bool((model.rewards[~model.terminals] == 0).any())
    profile = TaskProfile(
        state_count=int((~model.terminal_states).sum()),
        is_stochastic=is_stochastic,
        has_short_episodes=max_length <= _SHORT_EPISODE_STEPS,
        is_noisy=is_stochastic and bool(optimum - random_value < 10 * return_scale),
        has_rare_reward=bool(is_target.any()) and target_probability < _RARE_REWARD_PROBABILITY,
        has_free_loops=gamma == 1 and has_free_steps and optimum > 0 and max_length > horizon / 2,
        has_many_actions=model.actions > _MANY_ACTIONS,
        allows_exploring_starts=has_uniform_start(spec),
        reward_scale=float(np.abs(model.rewards).max()),
    )
    # With free loops the random policy can be nearly optimal, but its returns then vary little.
    if profile.is_hard_and_noisy and not profile.has_free_loops:
        profile = replace(
            profile, has_small_margin=bool(3 * (optimum - random_value) < return_scale)
        )
    if gamma < 1 or profile.has_short_episodes:
        return profile
    min_value = optimum - _MAX_DISCOUNT_LOSS * (optimum - random_value)
    min_gamma = _find_min_gamma(model, horizon, min_value)
    if min_gamma is None and profile.has_free_loops:
        min_gamma = _UPDATE_GAMMAS[-1]  # A loop that never ends loses more than the discount does.
    return replace(profile, min_gamma=min_gamma)


def _find_min_gamma(model: FiniteMdp, horizon: int, min_value: float) -> float | None:
    """Return the lowest discount whose optimal policy is worth `min_value` undiscounted."""
    pairs = np.repeat(np.arange(model.counts.size), model.counts.ravel())
    for gamma in _UPDATE_GAMMAS:
        values: NDArray[np.float64] = np.zeros(model.states)
        for _ in range(horizon):
            targets = model.rewards + gamma * ~model.terminals * values[model.next_states]
            flat_q = np.bincount(pairs, model.probabilities * targets, model.counts.size)
            q = flat_q.reshape(model.counts.shape)
            best = q.max(axis=1, where=model.legal, initial=-np.inf)
            previous = values
            values = np.where(model.terminal_states, 0, best)
            if (abs(values - previous) <= 1e-6 * abs(values)).all():
                break
        achieved = greedy_values(model, q[np.newaxis], 1, horizon)
        if achieved is not None and achieved[0] >= min_value:
            return gamma
    return None


def _evaluate_random_policy(model: FiniteMdp, gamma: float, horizon: int) -> float | None:
    values = greedy_values(model, np.zeros((1, *model.counts.shape)), gamma, horizon)
    return None if values is None else float(values[0])


def _find_target_outcomes(model: FiniteMdp) -> NDArray[np.bool_]:
    """Mark the outcomes with the best reward, among the terminal ones if none is positive."""
    is_candidate = model.terminals | (model.rewards.max() > 0)
    best_reward = model.rewards[is_candidate].max(initial=-np.inf)
    return np.asarray(is_candidate & (model.rewards == best_reward))
