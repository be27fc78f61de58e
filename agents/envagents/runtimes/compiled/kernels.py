"""The kernels that apply an algorithm's functions to every lane, and to run-ahead batches."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from envagents.core.progress import ERROR, Progress, count_step, is_finished
from envagents.core.schedules import evaluate_schedule
from envagents.runtimes.compiled.learner import (
    DIVERGED,
    SPEC_VIOLATION,
    Learner,
    Table,
    Transition,
    mark_changed,
)
from envcommon.numerics.action_sampling import EXPLORE
from envcommon.numerics.intrinsics import get_lane, prefetch_row
from envcommon.numerics.jit import cast_int64, compile_kernel, jitable
from envcommon.numerics.random_streams import generate_bits


class KernelState(NamedTuple):
    """The arrays of a group that the kernels read or write."""

    learners: Learner
    progress: Progress
    actions: NDArray[np.int32]
    """Each lane's next action, chosen and not yet taken."""
    active: NDArray[np.bool_]
    processed_counts: NDArray[np.uint32]
    """The number of steps of the last batch that each lane processed."""
    true_values: Table
    """A predictor's exact values, with NaN for excluded states. May be empty."""
    masks: NDArray[np.bool_]
    """[2, lane, action]: the legal actions of the step's next state, then of the state in which
    the lane acts next. It has no lanes unless the environment reports masks at each step."""


class Kernels(NamedTuple):
    select_first_actions: Callable[..., int]
    process_steps: Callable[..., tuple[int, int, int]]


@jitable
def generate_action_draw(key: Any, step: int, is_final: bool, epsilon: float) -> int:
    """Generate the random draw for the action at a run's step index `step`.

    It is independent of earlier steps, so it can be sent in advance. The action at an episode's
    final observation, which only Sarsa's target uses, has a separate draw.
    """
    bits = generate_bits(key, np.uint64(2 * step + int(is_final)))
    is_exploring = np.int64(bits >> np.uint64(32)) < epsilon * 2.0**32
    return int(np.int64(bits & np.uint64(EXPLORE - 1))) + (EXPLORE if is_exploring else 0)


@jitable
def schedule_exploration(learner: Learner, t: int) -> None:
    learner.run_state.epsilon = evaluate_schedule(learner.settings.epsilon, t)
    learner.run_state.temperature = evaluate_schedule(learner.settings.temperature, t)


@jitable
def prepare_episode(learner: Learner, progress: Progress) -> None:
    run_state = learner.run_state
    settings = learner.settings
    if settings.has_schedules:
        run_state.alpha = evaluate_schedule(settings.alpha, progress.counters.units)
        schedule_exploration(learner, progress.counters.units)
    epsilon = 1.0 if settings.exploring_starts else run_state.epsilon
    run_state.draw = generate_action_draw(
        run_state.choice_key, progress.counters.steps, False, epsilon
    )


@jitable
def compute_rms_error(estimates: Table, true_values: Table) -> float:
    total = 0.0
    count = 0
    for state in range(len(true_values)):
        if not math.isnan(true_values[state]):
            total += (estimates[state, 0] - true_values[state]) ** 2
            count += 1
    return math.sqrt(total / count)


@jitable
def prefetch_lane(learners: Learner, lane: int, lengths: Any, states: Any, first_row: int) -> None:
    """Prefetch the rows that the response refers to. Thousands of tables exceed the cache."""
    if lane < len(learners.q):
        table = learners.q[lane]
        prefetch_row(table, learners.run_state[lane].state)
        for row in range(first_row, first_row + (min(lengths[lane], 32) if len(lengths) else 1)):
            prefetch_row(table, states[row])


@jitable
def store_mask(learner: Learner, state: int, mask: Any) -> bool:
    """Make `mask` the legal actions of `state`. Return False, storing nothing, if it is all 0."""
    count = 0
    for action in range(len(mask)):
        count += int(mask[action])
    if count:
        for action in range(len(mask)):
            learner.legal_actions[min(state, len(learner.legal_actions) - 1), action] = mask[action]
    return count > 0


@functools.cache
def build_kernels(
    select_action: Callable[..., int], learn_transition: Callable[..., int], variant: str
) -> Kernels:
    """Compile the kernels of an algorithm. `variant` identifies its array types in the cache."""

    def select_first_actions(group: KernelState, states: Any) -> int:
        """Select each lane's first action. Return a lane whose state is out of range, or -1."""
        for lane in range(len(states)):
            learner = get_lane(group.learners, lane)
            if not 0 <= states[lane] < learner.settings.state_count:
                learner.run_state.fault = SPEC_VIOLATION
                return lane
            prepare_episode(learner, get_lane(group.progress, lane))
            learner.run_state.state = states[lane]
            if group.masks.shape[1]:
                store_mask(learner, cast_int64(states[lane]), group.masks[1, lane])
            group.actions[lane] = select_action(learner, cast_int64(states[lane]))
        return -1

    def process_steps(
        group: KernelState,
        lengths: Any,
        executed_actions: Any,
        states: Any,
        final_states: Any,
        rewards: Any,
        terminated: Any,
        truncated: Any,
        regrets: Any,
        arm_count: int,
    ) -> tuple[int, int, int]:
        """Process each lane's steps in order, up to the first mispredicted action.

        If `lengths` is empty, there is one step per lane. If `arm_count` is not 0, each step has
        `arm_count` rewards and regrets, and the learner receives those of its own action.

        Returns the number of steps processed, the number of active lanes, and a failed lane or -1.
        A lane that diverges becomes inactive, and the others continue.
        """
        has_masks = group.masks.shape[1] > 0
        end = 0
        final_index = 0
        total = 0
        active_count = 0
        for lane in range(len(group.active)):
            start = end
            row = end
            end += cast_int64(lengths[lane]) if len(lengths) else 1
            prefetch_lane(group.learners, lane + 1, lengths, states, end)
            learner = get_lane(group.learners, lane)
            progress = get_lane(group.progress, lane)
            run_state = learner.run_state
            settings = learner.settings
            counters = progress.counters
            action = cast_int64(group.actions[lane])
            is_active = group.active[lane]
            while is_active and row < end:
                if row > start and not arm_count and executed_actions[row] != action:
                    if settings.tracks_changes:
                        mark_changed(learner, run_state.state)
                    break
                state = cast_int64(states[row])
                next_state = state
                ended = terminated[row] | truncated[row]
                if ended:
                    next_state = (
                        cast_int64(final_states[final_index])
                        if final_index < len(final_states)
                        else -1
                    )
                    final_index += 1
                if not (
                    0 <= state < settings.state_count and 0 <= next_state < settings.state_count
                ) or (counters.episode_steps >= progress.budget.max_steps):
                    run_state.fault = SPEC_VIOLATION
                    return total, active_count, lane
                if settings.has_schedules and settings.is_continuing:
                    run_state.alpha = evaluate_schedule(settings.alpha, counters.steps)
                    schedule_exploration(learner, counters.steps + 1)
                run_state.draw = generate_action_draw(
                    run_state.choice_key, counters.steps + 1, ended, run_state.epsilon
                )
                reward_index = row * arm_count + action if arm_count else row
                reward = rewards[reward_index]
                regret = regrets[reward_index] if len(regrets) else math.nan
                needs_action = ended or not settings.is_learning
                if has_masks and not store_mask(learner, next_state, group.masks[0, lane]):
                    needs_action = True
                if settings.is_learning:
                    step = Transition(
                        run_state.state, action, reward, next_state, terminated[row], ended
                    )
                    action = learn_transition(learner, step)
                    if run_state.fault:
                        if run_state.fault != DIVERGED:
                            return total, active_count, lane
                        action = step.action
                        is_active = False
                        final_index -= int(ended)  # This row counts as discarded below.
                        break
                has_new_point = count_step(progress, reward, regret, terminated[row], ended)
                if has_new_point and len(group.true_values):
                    error = compute_rms_error(learner.q, group.true_values)
                    progress.curve[counters.points - 1, ERROR] = error
                if ended:
                    prepare_episode(learner, progress)
                if needs_action:
                    if has_masks:
                        store_mask(learner, state, group.masks[1, lane])
                    action = select_action(learner, state)
                run_state.state = state
                is_active = not is_finished(progress)
                row += 1
            group.actions[lane] = action
            group.active[lane] = is_active
            group.processed_counts[lane] = row - start
            total += row - start
            active_count += int(is_active)
            for discarded_row in range(row, end):
                final_index += int(terminated[discarded_row] | truncated[discarded_row])
        return total, active_count, -1

    return Kernels(
        compile_kernel(select_first_actions, variant), compile_kernel(process_steps, variant)
    )
