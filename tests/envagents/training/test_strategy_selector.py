"""The choice between run-ahead and lockstep, on synthetic timings."""

import pytest

from envagents.training.strategy_selector import StrategySelector


def simulate_throughput(time_lockstep, time_run_ahead, *, wait_fraction=0.9, seconds=2.0):
    """Return steps per second. Each callable maps the time to a round trip's steps and seconds."""
    selector = StrategySelector()
    selector.latency_seconds = 1e-4
    steps = 0.0
    now = 0.0
    while now < seconds:
        step_count, duration = (time_run_ahead if selector.is_speculating else time_lockstep)(now)
        selector.record_round_trip(
            selector.is_speculating, step_count, duration, wait_fraction * duration
        )
        steps = steps + step_count
        now = now + duration
    return steps / now


def time_lockstep(now):
    return 1, 2e-4


@pytest.mark.parametrize("wait_fraction", [0.1, 0.9])
@pytest.mark.parametrize("run_ahead_timing", [(1, 2.5e-4), (1, 6e-4), (3, 4e-3)])
def test_slower_run_ahead_costs_under_10_percent(wait_fraction, run_ahead_timing):
    assert (
        simulate_throughput(
            time_lockstep, lambda now: run_ahead_timing, wait_fraction=wait_fraction
        )
        > 0.9 * 5000
    )


@pytest.mark.parametrize("run_ahead_timing", [(2, 3e-4), (100, 3e-4)])
def test_faster_run_ahead_is_selected(run_ahead_timing):
    assert (
        simulate_throughput(time_lockstep, lambda now: run_ahead_timing)
        > 0.9 * run_ahead_timing[0] / run_ahead_timing[1]
    )


def test_run_ahead_is_selected_after_the_policy_converges():
    assert (
        simulate_throughput(time_lockstep, lambda now: (1 if now < 1 else 100, 4e-4))
        > 0.45 * 250_000
    )


def test_round_trips_of_the_previous_strategy_do_not_end_a_trial():
    selector = StrategySelector(group_count=3)
    selector.latency_seconds = 1e-4
    while not selector.is_speculating:
        selector.record_round_trip(False, 1, 2e-4, 2e-4)
    for _ in range(1000):
        selector.record_round_trip(False, 1, 1.0, 1.0)
    assert selector.is_speculating
