"""Run-ahead in a finite game, where each player has its own policy and its own draws."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from envcommon.numerics.action_sampling import EXPLORE, sample_by_weight
from envcommon.numerics.jit import compile_kernel, jitable
from envproto.arrays import read_array, read_flat_array
from envproto.errors import BadInput, TooLarge
from envproto.game import FiniteGame
from envproto.v1 import environment_pb2 as pb
from envserver.environments.dynamics import MdpRules, sample_outcome, sample_start_state
from envserver.lanes.compiled.lanes import CompiledLanes
from envserver.lanes.compiled.stepper import LaneState, RequestError, RunAheadArrays

# The buffers, and the request and response: as messages, serialized and in the transport.
_BYTES_PER_PLAYER_STEP = 160
_REPLY_BYTES_PER_PLAYER_STEP = 20
_MAX_INLINE_DRAWS = 1 << 14
# A kernel cannot be interrupted, so a step among more actions than this counts as several.
_ACTIONS_PER_STEP = 1024

_ERROR_MESSAGES = {
    RequestError.KEEP: "lane {}: keep exceeds the step count of the last run-ahead.",
    RequestError.ROW: "policy_rows[{}] is too large; expected less than lanes * players * states.",
    RequestError.WEIGHT: "the weights of policy_rows[{}] must be finite and not negative.",
    RequestError.FIRST_ACTION: "lane {}: first_actions contains an illegal action.",
    RequestError.DRAWS: "the lengths sum to {}; expected that many draws for each player.",
}


class _Tables(NamedTuple):
    """The game, the client's policies, and the step counts of the last run-ahead."""

    legal: NDArray[np.bool_]
    acting: NDArray[np.bool_]
    rewards: NDArray[np.float64]
    weights: NDArray[np.float32]
    step_counts: NDArray[np.int64]
    action_counts: NDArray[np.int64]
    """[players]: scratch space for the number of draws that each player has used."""


class _Steps(NamedTuple):
    """One row per step. `origins` is the lane before the step, and serves to rewind."""

    origins: NDArray[np.void]
    actions: NDArray[np.int32]
    states: NDArray[np.int32]
    rewards: NDArray[np.float64]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    final_states: NDArray[np.int32]


@jitable
def _find_request_error(
    lanes: Any, tables: _Tables, request: RunAheadArrays, origins: Any
) -> tuple[RequestError, int]:
    player_count, _, action_count = tables.legal.shape
    for index in range(len(request.policy_rows)):
        if request.policy_rows[index] >= len(tables.weights):
            return RequestError.ROW, index
        for action in range(action_count):
            if not 0.0 <= request.weights[index, action] < np.inf:
                return RequestError.WEIGHT, index
    row = 0
    step_count = 0
    for index in range(len(lanes)):
        keep = np.int64(request.keep[index]) if len(request.keep) else tables.step_counts[index]
        if keep > tables.step_counts[index]:
            return RequestError.KEEP, index
        state = (
            origins[row + keep].state if keep < tables.step_counts[index] else lanes[index].state
        )
        row += tables.step_counts[index]
        length = np.int64(request.lengths[index]) if len(request.lengths) else 0
        step_count += int(length)
        for player in range(player_count if length and len(request.first_actions) else 0):
            action = request.first_actions[index, player]
            is_used = action >= 0 and tables.acting[state, player]
            if is_used and not (action < action_count and tables.legal[player, state, action]):
                return RequestError.FIRST_ACTION, index
    if step_count != len(request.draws):
        return RequestError.DRAWS, step_count
    return RequestError.NONE, 0


def _run_ahead(
    rules: MdpRules,
    lane_state: LaneState,
    max_steps: int,
    tables: _Tables,
    request: RunAheadArrays,
    previous_origins: Any,
    out: _Steps,
) -> tuple[RequestError, int]:
    """Return an error and its index, or NONE and the count of final states."""
    lanes: Any = lane_state.lanes
    error, error_index = _find_request_error(lanes, tables, request, previous_origins)
    if error != RequestError.NONE:
        return error, error_index
    player_count, state_count, action_count = tables.legal.shape
    for index in range(len(request.policy_rows)):
        for action in range(action_count):
            tables.weights[request.policy_rows[index], action] = request.weights[index, action]
    # `out.origins` may be `previous_origins`, so every lane is rewound before any is stepped.
    row = 0
    for index in range(len(request.keep)):
        if request.keep[index] < tables.step_counts[index]:
            lanes[index] = previous_origins[row + request.keep[index]]
        row += tables.step_counts[index]
    row = 0
    final_count = 0
    for index in range(len(lanes)):
        lane = lanes[index]
        hidden = lane_state.hidden[index]
        first_row = row
        tables.step_counts[index] = request.lengths[index] if len(request.lengths) else 0
        for player in range(player_count):
            tables.action_counts[player] = 0
        for _ in range(tables.step_counts[index]):
            out.origins[row] = lane
            is_exploring = request.exploring_starts and lane.elapsed == 0 < max_steps
            joint_action = 0
            for player in range(player_count):
                action = -1
                if tables.acting[lane.state, player]:
                    if row == first_row and len(request.first_actions):
                        action = request.first_actions[index, player]
                    if action < 0:
                        draw = request.draws[first_row + tables.action_counts[player], player]
                        action = sample_by_weight(
                            tables.weights[
                                (index * player_count + player) * state_count + lane.state
                            ],
                            tables.legal[player, lane.state],
                            draw | (EXPLORE if is_exploring else 0),
                        )
                    tables.action_counts[player] += 1
                out.actions[row, player] = action
                joint_action = joint_action * action_count + max(action, 0)
            state, outcome_number, terminated, _ = sample_outcome(rules, lane, hidden, joint_action)
            for player in range(player_count):
                out.rewards[row, player] = tables.rewards[int(outcome_number) - 1, player]
            lane.elapsed += max_steps > 0
            out.terminated[row] = terminated
            out.truncated[row] = 0 < max_steps <= lane.elapsed
            if terminated or out.truncated[row]:
                out.final_states[final_count] = state
                final_count += 1
                state = sample_start_state(rules, lane, hidden)
                lane.elapsed = 0
            lane.state = state
            out.states[row] = state
            row += 1
    return RequestError.NONE, final_count


@functools.cache
def _compile_run_ahead() -> Callable[..., tuple[RequestError, int]]:
    return compile_kernel(_run_ahead)


class JointActionLanes(CompiledLanes):
    """The lanes of a game's MDP over joint actions, whose rewards number the outcomes from 1."""

    _tables: _Tables | None = None
    _steps: _Steps | None = None

    def can_run_inline(self, request: pb.PlayRequest) -> bool:
        if not request.HasField("run_ahead"):
            return super().can_run_inline(request)
        ahead = request.run_ahead
        work = (self._lane_count + len(ahead.draws) // 4) * (
            1 + self._get_game().player_actions // 8
        )
        is_compiled = self._run_ahead.last_step_count is not None
        return is_compiled and work + len(ahead.policy_rows) // 4 <= _MAX_INLINE_DRAWS

    def run_ahead(self, request: pb.RunAheadRequest, out: pb.RunAheadResponse) -> None:
        arrays = self._read_request(request)
        step_count = len(arrays.draws)
        tables = self._tables or self._allocate_tables()
        previous = steps = self._steps or self._allocate_steps(0)
        if step_count > len(previous.states):
            steps = self._allocate_steps(step_count)
        self._run_ahead.memory.reserve_policy(arrays.weights.nbytes)
        if not self._run_ahead.can_rewind:
            tables.step_counts[:] = 0
        error, value = _compile_run_ahead()(
            self._dynamics.rules,
            self._state,
            self.spec.max_steps,
            tables,
            arrays,
            previous.origins,
            steps,
        )
        if error:
            message = _ERROR_MESSAGES[RequestError(error)].format(value)
            raise BadInput(f"{message} No lane was stepped.")
        self._steps = steps
        self._run_ahead.can_rewind = True
        self._run_ahead.last_step_count = step_count
        out.actions = steps.actions[:step_count].tobytes()
        batch = out.batch
        batch.observations.append(steps.states[:step_count].tobytes())
        batch.rewards = steps.rewards[:step_count].tobytes()
        batch.terminated = steps.terminated[:step_count].tobytes()
        batch.truncated = steps.truncated[:step_count].tobytes()
        if value:
            batch.final_observations.append(steps.final_states[:value].tobytes())

    def _get_game(self) -> FiniteGame:
        return cast(FiniteGame, self._dynamics.model)

    def _read_request(self, request: pb.RunAheadRequest) -> RunAheadArrays:
        game = self._get_game()
        rows = read_flat_array(request.policy_rows, np.uint32, "policy_rows")
        weights_shape = len(rows), game.player_actions
        draws_shape = len(request.draws) // (4 * game.player_count), game.player_count
        first_shape = self._lane_count if request.first_actions else 0, game.player_count
        return RunAheadArrays(
            self._run_ahead.read_lane_array(request.keep, "u4", "keep"),
            rows,
            read_array(request.policy_weights, np.float32, weights_shape, "policy_weights"),
            self._run_ahead.read_lane_array(request.lengths, "u4", "lengths"),
            read_array(request.draws, np.uint32, draws_shape, "draws"),
            read_array(request.first_actions, np.int32, first_shape, "first_actions"),
            request.exploring_starts,
        )

    def _allocate_tables(self) -> _Tables:
        game = self._get_game()
        row_count = self._lane_count * game.player_count * game.states
        if row_count > 2**32:
            raise TooLarge(
                f"lanes * players * states is {row_count:,}; run-ahead requires at most 2^32."
            )
        self._reservation.reserve_bytes(4 * row_count * game.player_actions)
        self._tables = _Tables(
            game.player_legal,
            game.acting,
            np.require(game.player_rewards, requirements=("C", "W")),
            np.zeros((row_count, game.player_actions), np.float32),
            np.zeros(self._lane_count, np.int64),
            np.zeros(game.player_count, np.int64),
        )
        return self._tables

    def _allocate_steps(self, step_count: int) -> _Steps:
        game = self._get_game()
        capacity = self._run_ahead.memory.reserve_steps(
            step_count,
            weight=-(-game.player_count * game.player_actions // _ACTIONS_PER_STEP),
            reply_bytes=game.player_count * _REPLY_BYTES_PER_PLAYER_STEP,
            step_bytes=game.player_count * _BYTES_PER_PLAYER_STEP,
        )
        per_player = (game.player_count,)
        dtypes = (
            self._state.lanes.dtype,
            ("i4", per_player),
            "i4",
            ("f8", per_player),
            "?",
            "?",
            "i4",
        )
        return _Steps(*(np.zeros(capacity, dtype) for dtype in dtypes))
