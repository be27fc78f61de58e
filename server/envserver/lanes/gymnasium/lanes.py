"""Compiled lanes with the infos, action masks and reset options of a Gymnasium class."""

import json
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from envcommon.numerics.pcg64 import has_full_period
from envproto.errors import BadInput
from envproto.v1 import environment_pb2 as pb
from envserver.environments.gymnasium.compiled.interface import GymDynamics
from envserver.lanes.compiled.environment_definition import EnvironmentDefinition
from envserver.lanes.compiled.lanes import CompiledLanes
from envserver.lanes.compiled.stepper import LaneState
from envserver.lanes.gymnasium.infos import InfoEncoder, InfoRows
from envserver.lanes.gymnasium.snapshots import GymSnapshot, is_compiled_snapshot, replay_episodes
from envserver.lanes.interface import Mask
from envserver.lanes.workers.episode import read_episodes, slice_episodes
from envserver.resource_quotas import ResourceReservation

# An info as a `Value`: in a message, serialized, in the transport and in the last reply.
_BYTES_PER_INFO = 1024
_WORK_PER_INFO = 500


class GymLanes(CompiledLanes):
    """Responds with the same values as a worker that steps Gymnasium's class."""

    def __init__(
        self,
        definition: EnvironmentDefinition,
        request: pb.OpenRequest,
        reservation: ResourceReservation,
    ) -> None:
        lane_count = request.lanes or 1
        autoreset = request.autoreset == pb.AUTORESET_SAME_STEP
        super().__init__(
            definition,
            lane_count,
            autoreset,
            reservation,
            narrow_arrays=request.accept_narrow_arrays,
        )
        self._gym_dynamics = cast(GymDynamics, definition.dynamics)
        self._has_started = np.zeros(lane_count, bool)
        self._all_started = False
        self._all_lanes = np.arange(lane_count, dtype=np.uint32)
        self._info_encoder = None
        if request.include_info:
            uses_tables = request.accept_info_tables and lane_count > 1
            self._info_encoder = InfoEncoder(self.spec.legal_actions, uses_tables=uses_tables)
            if not uses_tables:
                reservation.reserve_bytes(lane_count * _BYTES_PER_INFO)
                self._work_per_step += _WORK_PER_INFO

    def can_run_inline(self, request: pb.PlayRequest) -> bool:
        # A restore may replay whole episodes.
        return not request.HasField("restore") and super().can_run_inline(request)

    def reset(
        self, seeds: Sequence[int], mask: Mask, out: pb.Batch, options_json: str = ""
    ) -> None:
        dynamics = self._gym_dynamics
        rules = dynamics.rules
        if options_json:
            rules = dynamics.apply_reset_options(rules, json.loads(options_json))
        self._reset_lanes(rules, seeds, mask)
        self._has_started |= True if mask is None else mask
        self._all_started = bool(self._has_started.all())
        self._write_states(out)
        if self._info_encoder:
            has_infos = dynamics.start_probability is not None
            groups = [self._get_start_rows(self._list_lanes(mask))] if has_infos else []
            self._info_encoder.write_infos(groups, self._lane_count, out)

    def step(self, actions: Sequence[bytes], mask: Mask, out: pb.Batch) -> None:
        final_count = self._step_lanes(actions, mask)
        self._clear_unstarted_observations()
        self._write_steps(self._buffer, self._lane_count, final_count, out)
        if (legal := self.spec.legal_actions) is not None:
            self._write_legal_actions(legal, out)
            if final_count:
                final_states = self._buffer.final_observations[:final_count]
                out.final_legal_actions = legal.take(final_states, 0).tobytes()
        if self._info_encoder:
            self._write_step_infos(self._info_encoder, mask, final_count, out)

    def render(self, lane: int) -> pb.RenderResponse:
        raise BadInput("rendering this environment requires a session opened with render set.")

    def create_snapshot(self) -> bytes:
        self._run_ahead.can_rewind = False
        return GymSnapshot(self._has_started, *self._state).serialize()

    def restore(self, snapshot: bytes, ready: NDArray[np.bool_], out: pb.Batch) -> None:
        if is_compiled_snapshot(snapshot):
            saved = GymSnapshot.parse_bytes(snapshot, self._lane_count)
        else:
            saved = self._replay_snapshot(snapshot, ready)
        state = LaneState(saved.lanes, saved.hidden)
        self._validate_state(state, ready)
        if (invalid := np.flatnonzero(ready & ~saved.has_started)).size:
            raise BadInput(f"the snapshot is damaged: lane {invalid[0]} is ready, but not reset.")
        self._load_state(state)
        self._has_started[:] = saved.has_started
        self._all_started = bool(saved.has_started.all())
        self._write_states(out)

    def slice_snapshot(self, snapshot: bytes, lane_count: int, selected: slice) -> bytes:
        if is_compiled_snapshot(snapshot):
            return GymSnapshot.parse_bytes(snapshot, lane_count).serialize(selected)
        return slice_episodes(snapshot, self.spec, lane_count, selected)

    def _replay_snapshot(self, snapshot: bytes, ready: NDArray[np.bool_]) -> GymSnapshot:
        """Convert a snapshot that workers wrote, without changing the session's lanes."""
        episodes = read_episodes(snapshot, self.spec, ready)
        state = self._allocate_seeded_state()
        has_terminated = replay_episodes(
            self._gym_dynamics,
            episodes,
            state,
            self._action_dtype,
            lambda lanes: self._validate_state(lanes, np.ones(1, bool)),
        )
        if (invalid := np.flatnonzero(has_terminated & ready)).size:
            raise BadInput(f"the snapshot is damaged: lane {invalid[0]} is ready, but terminated.")
        return GymSnapshot(np.array([episode is not None for episode in episodes]), *state)

    def _is_valid_state(self, state: LaneState, ready: NDArray[np.bool_]) -> bool:
        return (
            super()._is_valid_state(state, ready)
            and has_full_period(state.lanes)
            and bool(self._gym_dynamics.check_states(state.lanes["state"], state.hidden).all())
        )

    def _clear_unstarted_observations(self) -> None:
        if not self._all_started:
            self._buffer.observations[~self._has_started] = 0

    def _write_states(self, out: pb.Batch) -> None:
        self._clear_unstarted_observations()
        self._write_observations(self._buffer.observations, out.observations)
        if self.spec.legal_actions is not None:
            self._write_legal_actions(self.spec.legal_actions, out)

    def _write_observations(self, observations: NDArray[Any], leaves: Any) -> None:
        if complete_observations := self._gym_dynamics.complete_observations:
            complete_observations(observations)
        super()._write_observations(observations, leaves)

    def _write_legal_actions(self, table: NDArray[np.bool_], out: pb.Batch) -> None:
        masks = table.take(self._buffer.observations, 0)
        if not self._all_started:
            masks[~self._has_started] = True
        out.legal_actions = masks.tobytes()

    def _write_step_infos(
        self, encoder: InfoEncoder, mask: Mask, final_count: int, out: pb.Batch
    ) -> None:
        buffer = self._buffer
        probabilities = buffer.regrets
        groups: list[InfoRows] = []
        final_rows = None
        if self._gym_dynamics.start_probability is not None:
            if final_count:
                ended = buffer.terminated | buffer.truncated
                lanes = np.flatnonzero(ended)
                final_rows = lanes, probabilities[lanes], buffer.final_observations[:final_count]
                groups.append(self._get_start_rows(lanes))
                mask = ~ended if mask is None else mask & ~ended
            lanes = self._list_lanes(mask)
            groups.append((lanes, probabilities.take(lanes), buffer.observations.take(lanes)))
        encoder.write_infos(groups, self._lane_count, out)
        if final_count:
            encoder.write_final_infos(final_rows, final_count, out)

    def _get_start_rows(self, lanes: NDArray[Any]) -> InfoRows:
        probabilities = np.full(len(lanes), self._gym_dynamics.start_probability)
        return lanes, probabilities, self._buffer.observations.take(lanes)

    def _list_lanes(self, mask: Mask) -> NDArray[Any]:
        return self._all_lanes if mask is None else np.flatnonzero(mask)
