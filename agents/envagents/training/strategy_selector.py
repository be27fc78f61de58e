"""Choosing between run-ahead and lockstep by timing them. Results are the same either way."""

import math
import threading
from collections import deque

_TRIAL_ROUND_TRIPS = 5
_INTERVAL_ROUND_TRIPS = 16
# After a failed trial, the next is delayed by this multiple of its cost, so trials cost 3%.
_BACKOFF_FACTOR = 30
# If lockstep waits for less than this fraction of the time, run-ahead can gain only through cache
# locality. It is then not tried until the run is long enough to amortize the trial.
_MIN_WAIT_FRACTION = 0.4
_LONG_RUN_ROUND_TRIPS = 512


class StrategySelector:
    """Uses the faster strategy for a measurement interval, then runs a short trial of the other.

    Speed is in steps per second per lane, since the number of active lanes decreases.

    Args:
        group_count: The number of concurrent groups that share the selector. They must switch
            together: a speculating group slows the others, so separate trials favor run-ahead.
    """

    def __init__(self, group_count: int = 1) -> None:
        self.is_speculating = False
        self.latency_seconds = math.inf
        """The shortest duration of an empty round trip that a group has measured."""
        self._group_count = group_count
        self._lock = threading.Lock()
        self._has_speculated = False
        self._round_trip_count = 0
        self._remaining_round_trips = 0
        self._steps = 0.0
        self._seconds = 0.0
        self._min_seconds = 0.0
        self._baseline_speed: float | None = None
        self._start_interval(_TRIAL_ROUND_TRIPS)

    def record_round_trip(
        self, was_speculative: bool, steps_per_lane: float, seconds: float, wait_seconds: float
    ) -> None:
        """Record the timing of a round trip, which may change `is_speculating`."""
        with self._lock:
            if was_speculative == self.is_speculating:
                self._add_sample(steps_per_lane, seconds, wait_seconds)

    def _add_sample(self, steps_per_lane: float, seconds: float, wait_seconds: float) -> None:
        self._samples.append((steps_per_lane, seconds, wait_seconds))
        self._round_trip_count = self._round_trip_count + 1
        self._remaining_round_trips = self._remaining_round_trips - 1
        self._steps += steps_per_lane
        self._seconds += seconds
        if self._remaining_round_trips <= 0 and self._seconds >= self._min_seconds:
            steps, seconds, wait_seconds = map(sum, zip(*self._samples, strict=True))
            if self._baseline_speed is None:
                self._end_interval(steps / seconds, wait_seconds / seconds)
            else:
                self._end_trial(steps / seconds, self._baseline_speed)

    def _end_interval(self, speed: float, wait_fraction: float) -> None:
        if self.is_speculating:
            # Lockstep makes at most one step per round trip.
            keeps_strategy = speed * self.latency_seconds > 1
        else:
            keeps_strategy = (
                wait_fraction < _MIN_WAIT_FRACTION
                and self._round_trip_count < _LONG_RUN_ROUND_TRIPS * self._group_count
            )
        if keeps_strategy:
            self._start_interval(_INTERVAL_ROUND_TRIPS)
        elif self._has_speculated:
            self.is_speculating = not self.is_speculating
            self._baseline_speed = speed
            self._start_interval(_TRIAL_ROUND_TRIPS)
        else:
            # Run-ahead needs a full interval to adapt its request length.
            self.is_speculating = True
            self._has_speculated = True
            self._start_interval(_INTERVAL_ROUND_TRIPS)

    def _end_trial(self, speed: float, baseline_speed: float) -> None:
        self._baseline_speed = None
        if speed > baseline_speed:
            self._start_interval(_INTERVAL_ROUND_TRIPS)
        else:
            self.is_speculating = not self.is_speculating
            self._start_interval(
                _INTERVAL_ROUND_TRIPS,
                _BACKOFF_FACTOR * (self._seconds - self._steps / baseline_speed),
            )

    def _start_interval(self, round_trip_count: int, seconds: float = 0.0) -> None:
        self._remaining_round_trips = round_trip_count * self._group_count
        self._min_seconds = seconds
        # A group's first round trip includes the cost of switching, so the speed excludes it.
        sample_count = (round_trip_count - 1) * self._group_count
        self._samples: deque[tuple[float, float, float]] = deque(maxlen=sample_count)
        self._steps = 0.0
        self._seconds = 0.0
