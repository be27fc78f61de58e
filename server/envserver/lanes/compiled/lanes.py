"""The lanes of a `Dynamics`, as arrays for the stepper."""

import os
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from envcommon.numerics.specialization import specialize_kernel
from envcommon.units import MEGABYTE
from envproto.arrays import make_read_only, read_array
from envproto.errors import BadInput, quote_value
from envproto.model_pages import encode_page
from envproto.narrowing import MIN_NARROW_ROWS, BatchNarrower
from envproto.spaces import Space
from envproto.v1 import environment_pb2 as pb
from envserver.lanes.compiled.environment_definition import EnvironmentDefinition
from envserver.lanes.compiled.rendering import render_state
from envserver.lanes.compiled.run_ahead import RunAheadExecutor
from envserver.lanes.compiled.stepper import (
    LaneState,
    StepBuffer,
    build_kernels,
    build_pull_all_kernel,
)
from envserver.lanes.cost import Cost
from envserver.lanes.interface import Lanes, Mask
from envserver.resource_quotas import ResourceReservation

_ALL_LANES = make_read_only(np.zeros(0, bool))
# A reward and a regret: as arrays, as a message, serialized, and in the last reply.
_BYTES_PER_PULL = 64
_MAX_INLINE_WORK = 1 << 18
_SECONDS_PER_WORK_UNIT = 4e-9
_MAX_MODEL_PAGE_BYTES = 4 * MEGABYTE
# The state, its copy for rewinding, and a snapshot in a message, serialized and in the transport.
_STATE_COPIES = 6


def estimate_lane_bytes(definition: EnvironmentDefinition) -> int:
    """Estimate the memory of one lane: its state, the copies and its part of the responses."""
    dynamics = definition.dynamics
    state = dynamics.lane_type.dtype.itemsize + 8 * dynamics.hidden_size
    return _STATE_COPIES * state + 4 * definition.spec.bytes_per_lane


def get_row_dtype(space: Space) -> np.dtype[Any]:
    """Return the dtype of one lane's value in a kernel: a Box's array, or else an index."""
    is_box = isinstance(space, spaces.Box)
    return np.dtype((space.dtype, space.shape) if is_box else np.int32)


class CompiledLanes(Lanes):
    def __init__(
        self,
        definition: EnvironmentDefinition,
        lane_count: int,
        autoreset: bool,
        reservation: ResourceReservation,
        *,
        narrow_arrays: bool = False,
    ) -> None:
        # Sessions with the same options share a definition while any of them references it.
        self._definition = definition
        self.spec = definition.spec
        self._dynamics = dynamics = definition.dynamics
        self._lane_count = lane_count
        self._reservation = reservation
        scanned_count = dynamics.actions + dynamics.max_outcomes
        self._work_per_step = 1 + dynamics.hidden_size + scanned_count // 4 + dynamics.extra_work
        reservation.reserve_bytes(
            lane_count * estimate_lane_bytes(definition) + definition.shared_bytes
        )
        self._kernels = build_kernels(dynamics.begin, dynamics.advance, dynamics.observe)
        self._state = self._allocate_seeded_state()
        space = self.spec.observation_space
        self._narrower = BatchNarrower(space) if narrow_arrays else None
        self._observation_dtype = get_row_dtype(space)
        self._action_dtype = get_row_dtype(self.spec.action_space)
        self._tuple_leaves = _tabulate_leaves(space) if isinstance(space, spaces.Tuple) else None
        self._buffer = StepBuffer.allocate(lane_count, self._observation_dtype)
        self._no_lanes = make_read_only(np.zeros(lane_count, bool))
        self._step_arguments = (
            dynamics.rules,
            self._state,
            self.spec.max_steps,
            autoreset,
            self._buffer,
        )
        self._run_ahead = RunAheadExecutor(
            definition, self._state, self._kernels.run_ahead, self._observation_dtype, reservation
        )
        self._max_pull_count = 0
        # Compile here, not on the event loop that serves every client's inline calls.
        actions = np.frombuffer(bytes(self._action_dtype.itemsize * lane_count), self._action_dtype)
        self._step_kernel = specialize_kernel(
            self._kernels.step, *self._step_arguments, actions, self._no_lanes
        )
        self._reset_lanes(dynamics.rules, [], self._no_lanes)

    def estimate_cost(self, call: str, request: pb.PlayRequest, lane_count: int) -> Cost:
        step_count = lane_count
        match call:
            case "run_ahead":
                ahead = request.run_ahead
                draw_count = len(ahead.draws) // 4
                step_count += draw_count + (
                    (self._run_ahead.last_step_count or 0) if ahead.keep else 0
                )
                size = draw_count * self._run_ahead.reply_bytes_per_step + len(ahead.policy_weights)
            case "pull_all":
                lengths = request.pull_all.lengths
                step_count += int(np.frombuffer(lengths, np.uint32, len(lengths) // 4).sum())
                size = (
                    step_count
                    * self._dynamics.actions
                    * (16 if self._dynamics.regrets_drift else 8)
                )
            case "snapshot" | "restore":
                size = sum(array.nbytes for array in self._state)
            case "model" | "render":
                return Cost(0.0, min(self._definition.shared_bytes, _MAX_MODEL_PAGE_BYTES))
            case _:
                size = lane_count * self.spec.bytes_per_lane
        # A request above the limit is rejected, and costs no more than one at the limit.
        limits = self._reservation.quotas.limits
        step_count = min(step_count, lane_count + 2 * limits.max_run_ahead)
        size = min(size, limits.max_message_mb * MEGABYTE)
        return Cost(step_count * self._work_per_step * _SECONDS_PER_WORK_UNIT, size)

    def can_run_inline(self, request: pb.PlayRequest) -> bool:
        step_count = self._lane_count
        if request.HasField("run_ahead"):
            if (rewind_count := self._run_ahead.last_step_count) is None:
                return False  # The first call compiles the kernel.
            step_count += len(request.run_ahead.draws) // 4 + rewind_count
        elif request.HasField("pull_all"):
            if (
                not self._max_pull_count
                or len(lengths := request.pull_all.lengths) != 4 * step_count
            ):
                return False
            step_count += int(np.frombuffer(lengths, np.uint32).sum())
        return step_count * self._work_per_step <= _MAX_INLINE_WORK

    def reset(
        self, seeds: Sequence[int], mask: Mask, out: pb.Batch, options_json: str = ""
    ) -> None:
        if options_json:
            raise BadInput(
                f"{self.spec.name} accepts no reset options, but got {quote_value(options_json)}. "
                "No lane was reset."
            )
        self._reset_lanes(self._dynamics.rules, seeds, mask)
        self._write_states(out)

    def step(self, actions: Sequence[bytes], mask: Mask, out: pb.Batch) -> None:
        final_count = self._step_lanes(actions, mask)
        self._write_steps(self._buffer, self._lane_count, final_count, out)
        if self.spec.legal_actions is not None:
            out.legal_actions = self.spec.legal_actions.take(self._buffer.observations, 0).tobytes()

    def get_states(self) -> NDArray[np.int32]:
        return self._state.lanes["state"]

    def run_ahead(self, request: pb.RunAheadRequest, out: pb.RunAheadResponse) -> None:
        buffer, step_count, final_count = self._run_ahead.execute_request(request)
        out.actions = buffer.actions[:step_count].tobytes()
        self._write_steps(buffer, step_count, final_count, out.batch)

    def pull_all(self, lengths: NDArray[np.uint32], out: pb.PullAllResponse) -> int:
        dynamics = self._dynamics
        step_count = int(lengths.sum())
        quotas = self._reservation.quotas
        regrets_per_step = dynamics.regrets_drift
        arm_count = dynamics.actions
        if (pull_count := max(step_count, self._lane_count) * arm_count) > self._max_pull_count:
            quotas.check_limit("max_run_ahead", pull_count)
            quotas.check_limit("max_message_mb", 16 * pull_count / MEGABYTE)
            self._reservation.reserve_bytes((pull_count - self._max_pull_count) * _BYTES_PER_PULL)
        self._run_ahead.can_rewind = False
        rewards = np.empty((step_count, arm_count))
        regrets = (
            np.empty_like(rewards) if regrets_per_step else np.zeros((self._lane_count, arm_count))
        )
        build_pull_all_kernel(dynamics.pull_all)(
            dynamics.rules, self._state, lengths, rewards, regrets, regrets_per_step
        )
        self._max_pull_count = max(self._max_pull_count, pull_count)
        out.rewards = rewards.tobytes()
        setattr(out, "step_regrets" if regrets_per_step else "lane_regrets", regrets.tobytes())
        return step_count

    def get_model_page(self, first_state: int) -> pb.ModelResponse:
        assert self._dynamics.model
        return encode_page(self._dynamics.model, first_state)

    def render(self, lane: int) -> pb.RenderResponse:
        self._run_ahead.can_rewind = False
        return render_state(self.spec, int(self.get_states()[lane]))

    def create_snapshot(self) -> bytes:
        size = self._lane_count + sum(array.nbytes for array in self._state)
        self._reservation.quotas.check_snapshot_size(size)
        self._run_ahead.can_rewind = False
        return b"".join(array.tobytes() for array in self._state)

    def restore(self, snapshot: bytes, ready: NDArray[np.bool_], out: pb.Batch) -> None:
        state = self._read_snapshot(snapshot, self._lane_count)
        self._validate_state(state, ready)
        self._load_state(state)
        self._write_states(out)

    def slice_snapshot(self, snapshot: bytes, lane_count: int, selected: slice) -> bytes:
        state = self._read_snapshot(snapshot, lane_count)
        return b"".join(array[selected].tobytes() for array in state)

    def _reset_lanes(self, rules: tuple[Any, ...], seeds: Sequence[int], mask: Mask) -> None:
        """Reset the lanes of `mask`, and store every lane's observation in the step buffer."""
        self._run_ahead.can_rewind = False
        if len(seeds):
            selected = slice(None) if mask is None else mask
            self._dynamics.lane_type.seed_lanes(
                self._state.lanes, selected, np.array(seeds, np.uint64)[selected]
            )
        self._kernels.reset(
            rules, self._state, _ALL_LANES if mask is None else mask, self._buffer.observations
        )

    def _step_lanes(self, actions: Sequence[bytes], mask: Mask) -> int:
        """Step into the step buffer, and return the number of final observations."""
        self._run_ahead.can_rewind = False
        return self._step_kernel(
            *self._step_arguments,
            np.frombuffer(actions[0], self._action_dtype),
            _ALL_LANES if mask is None else mask,
        )

    def _validate_state(self, state: LaneState, ready: NDArray[np.bool_]) -> None:
        if not self._is_valid_state(state, ready):
            raise BadInput("the snapshot is damaged: it contains an invalid lane state.")

    def _is_valid_state(self, state: LaneState, ready: NDArray[np.bool_]) -> bool:
        lanes, hidden = state
        states = lanes["state"]
        model = self._dynamics.model
        return bool(
            ((states >= 0) & (states < self._dynamics.states) & (lanes["elapsed"] >= 0)).all()
            and hidden.shape[1] == self._dynamics.hidden_size
            and np.isfinite(hidden).all()
            and not (model and (model.terminal_states[states] & ready).any())
        )

    def _load_state(self, state: LaneState) -> None:
        self._state.lanes[:] = state.lanes
        self._state.hidden[:] = state.hidden
        self._reset_lanes(self._dynamics.rules, [], self._no_lanes)

    def _read_snapshot(self, snapshot: bytes, lane_count: int) -> LaneState:
        dtype = self._dynamics.lane_type.dtype
        split = lane_count * dtype.itemsize
        shape = (lane_count, self._dynamics.hidden_size)
        return LaneState(
            read_array(snapshot[:split], dtype, (lane_count,), "the snapshot's lanes"),
            read_array(snapshot[split:], float, shape, "the snapshot's hidden state"),
        )

    def _allocate_seeded_state(self) -> LaneState:
        hidden = np.zeros((self._lane_count, self._dynamics.hidden_size))
        state = LaneState(np.zeros(self._lane_count, self._dynamics.lane_type.dtype), hidden)
        entropy = np.frombuffer(os.urandom(8 * self._lane_count), np.uint64)
        self._dynamics.lane_type.seed_lanes(state.lanes, slice(None), entropy)
        return state

    def _write_states(self, out: pb.Batch) -> None:
        self._write_observations(self._buffer.observations, out.observations)
        if self.spec.legal_actions is not None:
            out.legal_actions = self.spec.legal_actions[self.get_states()].tobytes()

    def _write_observations(self, observations: NDArray[Any], leaves: Any) -> None:
        """Append an array per leaf of the observation space to the repeated field `leaves`."""
        if self._tuple_leaves is None:
            leaves.append(observations.tobytes())
        else:
            leaves.extend([values.take(observations).tobytes() for values in self._tuple_leaves])

    def _write_steps(
        self, buffer: StepBuffer, row_count: int, final_count: int, out: pb.Batch
    ) -> None:
        narrower = self._narrower if row_count >= MIN_NARROW_ROWS else None
        if narrower and narrower.observation_dtype:
            narrower.write_observations(buffer.observations[:row_count], out)
        else:
            self._write_observations(buffer.observations[:row_count], out.observations)
        if narrower:
            narrower.write_rewards(buffer.rewards[:row_count], out)
        else:
            out.rewards = buffer.rewards[:row_count].tobytes()
        out.terminated = buffer.terminated[:row_count].tobytes()
        out.truncated = buffer.truncated[:row_count].tobytes()
        if final_count:
            self._write_observations(
                buffer.final_observations[:final_count], out.final_observations
            )
        if self._dynamics.pull_all:
            out.regrets = buffer.regrets[:row_count].tobytes()


def _tabulate_leaves(space: spaces.Tuple[Any]) -> NDArray[np.int32]:
    """Return [leaf, state]: the values of the Discrete leaves of `space` in each state."""
    sizes = [int(cast(spaces.Discrete[Any], leaf).n) for leaf in space]
    return np.indices(sizes, np.int32).reshape(len(sizes), -1)
