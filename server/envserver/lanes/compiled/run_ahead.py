"""The run-ahead state of one session: the client's policy, the step buffers and their memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envproto.arrays import make_read_only, read_array, read_flat_array
from envproto.codec import Codec
from envproto.errors import BadInput, TooLarge
from envproto.v1 import environment_pb2 as pb
from envserver.lanes.compiled.environment_definition import EnvironmentDefinition
from envserver.lanes.compiled.run_ahead_memory import RunAheadMemory
from envserver.lanes.compiled.stepper import (
    LaneState,
    RequestError,
    RunAheadArrays,
    RunAheadState,
    StepBuffer,
)
from envserver.resource_quotas import ResourceReservation

# Two step buffers, and the request and response: as messages, serialized and in the transport.
_BYTES_PER_STEP = 160
_REPLY_BYTES_PER_STEP = 30
# A kernel cannot be interrupted, so a step among more actions than this counts as several.
_ACTIONS_PER_STEP = 1024

_ERROR_MESSAGES = {
    RequestError.KEEP: "lane {}: keep exceeds the step count of the last run-ahead.",
    RequestError.ROW: "policy_rows[{}] is out of range; expected less than lanes * states.",
    RequestError.WEIGHT: "the weights of policy_rows[{}] must be finite and not negative.",
    RequestError.FIRST_ACTION: "lane {}: first_actions contains an illegal action.",
    RequestError.DRAWS: "the lengths sum to {}; expected the same number of draws.",
}


class RunAheadExecutor:
    """Executes run-ahead requests on `lane_state`. It allocates nothing until the first one.

    Attributes:
        memory: The session's reservation for requests.
        can_rewind: Whether the last call that changed the lanes was a run-ahead.
        last_step_count: The number of steps of the last request, or None before the first.
        reply_bytes_per_step: The size of one step in a response.
    """

    def __init__(
        self,
        definition: EnvironmentDefinition,
        lane_state: LaneState,
        kernel: Callable[..., tuple[RequestError, int]],
        observation_dtype: np.dtype[Any],
        reservation: ResourceReservation,
    ) -> None:
        self._spec = definition.spec
        self._dynamics = definition.dynamics
        self._lane_state = lane_state
        self._lane_count = len(lane_state.lanes)
        self._kernel = kernel
        self._observation_dtype = observation_dtype
        self._reservation = reservation
        self.memory = RunAheadMemory(reservation)
        self._state: RunAheadState | None = None
        empty_buffer = StepBuffer.allocate(0, observation_dtype)
        self._buffers = (empty_buffer, empty_buffer)
        # The buffers hold observations and final observations, and so does each message.
        extra_bytes = 2 * (Codec(self._spec.observation_space, "observation").row_bytes - 4)
        self._bytes_per_step = _BYTES_PER_STEP + 5 * extra_bytes
        self.reply_bytes_per_step = _REPLY_BYTES_PER_STEP + extra_bytes
        self.can_rewind = False
        self.last_step_count: int | None = None

    def execute_request(self, request: pb.RunAheadRequest) -> tuple[StepBuffer, int, int]:
        """Return the buffer of the executed steps, and its counts of steps and final observations.

        Raises:
            BadInput: `request` is malformed. No lane was stepped.
        """
        arrays = self._read_arrays(request)
        step_count = len(arrays.draws)
        if (
            step_count > len(self._buffers[1].actions)
            or arrays.weights.nbytes > self.memory.policy_bytes
        ):
            self._grow_buffers(arrays)
        state = self._state = self._state or self._allocate_state()
        if not self.can_rewind:
            state.step_counts[:] = 0
        previous, buffer = self._buffers
        error, value = self._kernel(
            self._dynamics.rules,
            self._lane_state,
            self._spec.max_steps,
            state,
            arrays,
            previous,
            buffer,
        )
        if error:
            raise BadInput(
                _ERROR_MESSAGES[RequestError(error)].format(value) + " No lane was stepped."
            )
        self._buffers = (buffer, previous)
        self.can_rewind = True
        self.last_step_count = step_count
        return buffer, step_count, value

    def _grow_buffers(self, arrays: RunAheadArrays) -> None:
        step_count = len(arrays.draws)
        previous, buffer = self._buffers
        weight = -(-self._dynamics.actions // _ACTIONS_PER_STEP)
        # Reserve both buffers together, or every session could get one and not the other.
        capacity = self.memory.reserve_steps(
            step_count, weight, self.reply_bytes_per_step, self._bytes_per_step
        )
        if step_count > len(buffer.actions):
            self._buffers = previous, StepBuffer.allocate(capacity, self._observation_dtype)
        self.memory.reserve_policy(arrays.weights.nbytes)

    def _allocate_state(self) -> RunAheadState:
        states = 1 if self._observation_dtype.shape else self._dynamics.states
        actions = self._dynamics.actions
        if self._lane_count * states > 2**32:
            raise TooLarge(
                f"lanes * states is {self._lane_count * states:,}; run-ahead requires at most 2^32."
            )
        self._reservation.reserve_bytes(4 * self._lane_count * states * actions)
        legal = self._spec.legal_actions
        return RunAheadState(
            weights=np.zeros((self._lane_count * states, actions), np.float32),
            legal=make_read_only(np.zeros((states, 0), bool) if legal is None else legal),
            origin=LaneState(self._lane_state.lanes.copy(), self._lane_state.hidden.copy()),
            step_counts=np.zeros(self._lane_count, np.int64),
            enforces_legal_actions=legal is not None and not self._spec.advisory_legal_actions,
        )

    def _read_arrays(self, request: pb.RunAheadRequest) -> RunAheadArrays:
        rows = read_flat_array(request.policy_rows, np.uint32, "policy_rows")
        shape = (len(rows), self._dynamics.actions)
        return RunAheadArrays(
            self.read_lane_array(request.keep, "u4", "keep"),
            rows,
            read_array(request.policy_weights, np.float32, shape, "policy_weights"),
            self.read_lane_array(request.lengths, "u4", "lengths"),
            read_flat_array(request.draws, np.uint32, "draws"),
            self.read_lane_array(request.first_actions, "i4", "first_actions"),
            request.exploring_starts,
        )

    def read_lane_array(self, data: bytes, dtype: str, field_name: str) -> NDArray[Any]:
        return read_array(data, dtype, (self._lane_count if data else 0,), field_name)
