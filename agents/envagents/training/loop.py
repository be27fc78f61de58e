"""The loop that alternates between a session and its learners, in training and in evaluation."""

import time

from envagents.core.learners import LearnerGroup
from envagents.training.strategy_selector import StrategySelector
from envclient import Busy, Session, TooLarge

SLICE_SECONDS = 0.05
"""The interval at which a caller checks for stop requests, progress reports and checkpoints."""


class StepLoop:
    """Advances a group with the faster of its strategies.

    Args:
        session: The session whose lanes `learners` control.
        learners: The group to advance.
        max_run_ahead: The server's limit on steps per request, or 0 for lockstep.
        selector: The one that concurrent groups share, or None for a new one.
    """

    def __init__(
        self,
        session: Session,
        learners: LearnerGroup,
        max_run_ahead: int,
        selector: StrategySelector | None = None,
    ) -> None:
        self._learners = learners
        self._default, *alternatives = learners.create_strategies(session, max_run_ahead)
        self._speculative = alternatives[0] if alternatives else None
        self._selector = None
        if self._speculative:
            self._selector = selector = selector or StrategySelector()
            selector.latency_seconds = min(
                selector.latency_seconds, self._speculative.latency_seconds
            )

    def run_slice(self, seconds: float) -> None:
        """Run round trips until every run has finished or `seconds` have elapsed.

        An unfinished group makes at least one, so a duration of 0 in lockstep is a single step.
        """
        now = time.perf_counter()
        deadline = now + seconds
        while (active_count := self._learners.active_count) and now <= deadline:
            start_time = now
            is_speculating = bool(self._selector and self._selector.is_speculating)
            step_count = self._run_round_trip(is_speculating)
            now = time.perf_counter()
            if self._selector:
                self._selector.record_round_trip(
                    is_speculating,
                    step_count / active_count,
                    now - start_time,
                    self._default.wait_seconds,
                )

    def discard_speculative_steps(self) -> None:
        """Synchronize the server's lanes with the learners."""
        self._default.discard_speculative_steps()
        if self._speculative:
            self._speculative.discard_speculative_steps()

    def _run_round_trip(self, is_speculating: bool) -> int:
        if self._speculative:
            if is_speculating:
                try:
                    return self._speculative.run_round_trip()
                except Busy, TooLarge:
                    self._selector = None  # The server is out of memory, and lockstep needs none.
                    return 0
            self._speculative.discard_speculative_steps()
        return self._default.run_round_trip()
