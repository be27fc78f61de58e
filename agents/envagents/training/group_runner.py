"""One group of runs on one session: training it, saving its state, and scoring it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envagents.core.arrays import Arrays, Checkpoint
from envagents.core.learners import get_diverged
from envagents.core.progress import Progress
from envagents.training.group_scores import has_current_scores, score_group
from envagents.training.loop import SLICE_SECONDS, StepLoop
from envagents.training.resolution import ResolvedRun
from envagents.training.sessions import SessionCache
from envagents.training.stopwatch import Stopwatch
from envagents.training.strategy_selector import StrategySelector
from envclient import Session, Unsupported
from envcommon.numerics.random_streams import RandomStream, derive_run_seeds, generate_bits


class GroupRunner:
    """Owns the learners of one group.

    Args:
        resolved: The run's settings.
        runs: The indices of the group's runs.
        sessions: Provides the session.
        should_stop: Polled between time slices.
        explain: The number of updates of the first run to record.
    """

    def __init__(
        self,
        resolved: ResolvedRun,
        runs: range,
        sessions: SessionCache,
        should_stop: Callable[[], bool],
        explain: int = 0,
    ) -> None:
        self._resolved = resolved
        self._sessions = sessions
        self._should_stop = should_stop
        self.learners = resolved.create_learners(runs, explain)
        self._round_trips = 0
        self._seconds = 0.0
        self._session: Session
        self._loop: StepLoop

    def start_group(
        self, checkpoint: Checkpoint | None, selector: StrategySelector | None = None
    ) -> str | None:
        """Open the session, and start new runs or resume those of `checkpoint`.

        `selector` is as for `StepLoop`.

        Returns:
            The reason if the environment's state was not restored, so that new episodes start.
        """
        resolved = self._resolved
        learners = self.learners
        cause = None
        self._session = self._open_session()
        seeds = derive_run_seeds(resolved.seed, learners.runs, RandomStream.ENVIRONMENT)
        if checkpoint is None:
            learners.start_episodes(self._session, seeds)
        else:
            if cause := self._restore_snapshot(checkpoint):
                # Derive new seeds, so that the first episodes are not repeated.
                learners.restore_checkpoint(checkpoint, None)
                steps = learners.progress.counters["steps"].astype(np.uint64)
                learners.start_episodes(self._session, generate_bits(seeds, steps))
            self._round_trips = int(checkpoint["round_trips"])
            self._seconds = float(checkpoint["seconds"])
        self._loop = StepLoop(self._session, learners, resolved.max_run_ahead, selector)
        return cause

    def _open_session(self) -> Session:
        lane_count = len(self.learners.runs) * self._resolved.info.lanes_per_run
        return self._sessions.get_session(lane_count, self._resolved.training_options)

    def _restore_snapshot(self, checkpoint: Checkpoint) -> str | None:
        """Restore the environment and the learners, or return why the environment cannot be."""
        if "snapshot" not in checkpoint:
            return "the checkpoint has no usable snapshot"
        try:
            observations = self._session.restore(checkpoint["snapshot"].tobytes())
        except Unsupported as error:
            # A replay that fails verification leaves the lanes in an arbitrary state.
            self._sessions.close()
            self._session = self._open_session()
            return str(error).rstrip(".")
        self.learners.restore_checkpoint(checkpoint, observations)
        return None

    def train_group(
        self, stopwatch: Stopwatch, on_slice: Callable[[], None], slice_seconds: float | None = None
    ) -> None:
        """Train until every run has finished or `should_stop` returns true.

        Args:
            stopwatch: Measures the training time.
            on_slice: Called after each slice but the last. It may block, to pause training.
            slice_seconds: The duration of a slice, by default SLICE_SECONDS. 0 is one round trip.
        """
        if slice_seconds is None:
            slice_seconds = SLICE_SECONDS
        with stopwatch.measure_time() as read_elapsed:
            while self.learners.active_count and not self._should_stop():
                initial_round_trips = self._session.round_trips
                try:
                    self._loop.run_slice(slice_seconds)
                finally:
                    self._round_trips += self._session.round_trips - initial_round_trips
                    self._seconds += read_elapsed()
                if self.learners.active_count:
                    on_slice()

    def export_checkpoint(self, *, with_snapshot: bool = True) -> Arrays:
        """Return the learners' state and, if `with_snapshot` and supported, the environment's."""
        arrays = self.learners.export_checkpoint()
        if len(self.learners.runs) == self._resolved.config.runs:
            self.learners.raise_if_all_diverged()  # Before the last checkpoint is overwritten.
        arrays |= {"round_trips": np.array(self._round_trips), "seconds": np.array(self._seconds)}
        if with_snapshot and "snapshot" in self._resolved.spec.capabilities:
            self._loop.discard_speculative_steps()
            arrays["snapshot"] = np.frombuffer(self._session.snapshot(), np.uint8)
        return arrays

    def evaluate_group(self, table: NDArray[Any] | None, seed: int) -> Arrays:
        """Return each run's mean evaluation return and its exact score, where they are defined."""
        return score_group(
            self._resolved, self.learners, self._sessions, table, seed, self._should_stop
        )


def is_group_complete(resolved: ResolvedRun, checkpoint: Checkpoint) -> bool:
    """Check whether the group of `checkpoint` has reached the budget and has been scored."""
    if not has_current_scores(resolved, checkpoint):
        return False
    counters = checkpoint["tally"]
    config = resolved.config
    progress = Progress.create(resolved.spec, 0, episodes=config.episodes, steps=config.steps)
    return not (
        progress._replace(counters=counters).find_unfinished_runs() & ~get_diverged(checkpoint)
    ).any()
