"""Lockstep between compiled learners and environments that are objects of this process."""

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from envagents.core.direct_stepping import (
    BATCH_SECONDS,
    build_state_reader,
    create_environment_error,
    pack_action,
)
from envagents.core.encoder import SpaceEncoder
from envagents.core.strategy import StepStrategy
from envagents.runtimes.compiled.learner import DIVERGED
from envcommon.local_lane import LocalLane
from envcommon.numerics.specialization import specialize_kernel
from envproto.arrays import make_read_only

if TYPE_CHECKING:
    from envagents.runtimes.compiled.learners import CompiledLearnerGroup


class DirectStepping(StepStrategy):
    """Writes each step into reused arrays through memoryviews, as NumPy calls would dominate.

    Args:
        lanes: The environments, one per run.
        group: The learners.
        encoder: The group's encoder.
        process_steps: The group's kernel.
        state_type: The integer type of the states that the kernel takes.
    """

    def __init__(
        self,
        lanes: Sequence[LocalLane],
        group: CompiledLearnerGroup,
        encoder: SpaceEncoder,
        process_steps: Callable[..., tuple[int, int, int]],
        state_type: type,
    ) -> None:
        self._lanes = lanes
        self._group = group
        self._action_offset = encoder.action_offset
        self._read_state = build_state_reader(encoder)
        dtypes = (state_type, state_type, float, bool, bool)
        arrays: list[Any] = [np.zeros(len(lanes), dtype) for dtype in dtypes]
        self._buffers: list[Any] = [array.data for array in arrays]
        # Read-only, as a `Step`'s arrays are, so that the kernel is not compiled again.
        arguments = [np.zeros(0, np.uint32), np.zeros(0, np.int32), *arrays, np.zeros(0)]
        self._arguments = (group.kernel_state, *(make_read_only(a) for a in arguments), 0)
        self._process_steps = specialize_kernel(process_steps, *self._arguments)
        if group.masks:
            self._keeps_mask = group.needs_selection_mask
            # The kernel's masks of each lane: of the step's next state, and of its current state.
            self._staged_masks = [
                (final_mask.data, mask.data)
                for final_mask, mask in group.kernel_state.masks.view(np.uint8).swapaxes(0, 1)
            ]
            self._recorded_masks: list[dict[int, bytes]] = [{} for _ in lanes]
            """By lane and state: the latest mask that was added to `group.masks.observed`."""
            self._current_states = group.kernel_state.learners.run_state["state"]

    def run_round_trip(self) -> int:
        group = self._group
        states, final_states, rewards, terminated_flags, truncated_flags = self._buffers
        actions = group.kernel_state.actions.data
        action_offset = self._action_offset
        read_state = self._read_state
        process_steps = self._process_steps
        arguments = self._arguments
        has_masks = group.masks is not None
        active_lanes = [
            (index, self._lanes[index]) for index in np.flatnonzero(group.active).tolist()
        ]
        for index in np.flatnonzero(~group.active).tolist():
            terminated_flags[index] = False
            truncated_flags[index] = False
        unrecorded_lanes = []
        total_count = 0
        read_clock = time.perf_counter
        deadline = read_clock() + BATCH_SECONDS
        while True:
            final_count = 0
            for index, lane in active_lanes:
                action = actions[index] + action_offset
                try:
                    rewards[index], terminated, truncated, _ = lane.step(
                        action, pack_action(action)
                    )
                    final_observation = lane.observation
                    mask = lane.legal_actions
                    final_mask = mask
                    if terminated or truncated:
                        lane.reset(None)
                        mask = lane.legal_actions
                except Exception as error:
                    raise create_environment_error(error) from error
                terminated_flags[index] = terminated
                truncated_flags[index] = truncated
                next_state = read_state(final_observation)
                state = next_state
                if terminated or truncated:
                    final_states[final_count] = next_state
                    final_count += 1
                    state = read_state(lane.observation)
                states[index] = state
                if has_masks:
                    # These are the rules of `CompiledLearnerGroup._stage_masks`.
                    if terminated or (
                        self._keeps_mask and next_state == self._current_states[index]
                    ):
                        final_mask = bytes(len(final_mask))
                    staged_final_mask, staged_mask = self._staged_masks[index]
                    staged_final_mask[:] = final_mask
                    staged_mask[:] = mask
                    if self._recorded_masks[index].get(state) != mask:
                        unrecorded_lanes.append(index)
            step_count, active_count, failed_lane = process_steps(*arguments)
            if failed_lane >= 0:
                raise group.create_error(failed_lane)
            total_count += step_count
            while unrecorded_lanes:
                self._record_mask(unrecorded_lanes.pop())
            if active_count != len(active_lanes):
                group.mark_diverged(group.kernel_state.learners.run_state["fault"] == DIVERGED)
                return total_count
            if read_clock() >= deadline:
                return total_count

    def _record_mask(self, index: int) -> None:
        """Add the current mask of lane `index` to the legal actions that its state has had."""
        masks = self._group.masks
        assert masks
        state = self._buffers[0][index]
        mask = self._lanes[index].legal_actions
        if self._group.active[index] and masks.observed.shape[1] > 1:
            self._recorded_masks[index][state] = mask
            masks.observed[index, state] |= np.frombuffer(mask, bool)
