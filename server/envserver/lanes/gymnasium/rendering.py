"""Compiled lanes whose renderings come from Gymnasium's own class, in a worker."""

from envproto.errors import OutOfOrder
from envproto.v1 import environment_pb2 as pb
from envserver.environments.gymnasium.compiled.saved_state import encode_state_option
from envserver.lanes.compiled.environment_definition import EnvironmentDefinition
from envserver.lanes.gymnasium.lanes import GymLanes
from envserver.lanes.workers.lanes import WorkerLanes
from envserver.lanes.workers.pool import WorkerPool
from envserver.resource_quotas import ResourceReservation


class RenderedGymLanes(GymLanes):
    """One instance serves all lanes: it receives a lane's state before each rendering."""

    def __init__(
        self,
        definition: EnvironmentDefinition,
        request: pb.OpenRequest,
        reservation: ResourceReservation,
        pool: WorkerPool,
    ) -> None:
        super().__init__(definition, request, reservation)
        renderer_request = pb.OpenRequest(
            env=request.env, options=request.options, lanes=1, render=True
        )
        self._renderer = WorkerLanes(pool, renderer_request, 0, reservation)

    def can_run_inline(self, request: pb.PlayRequest) -> bool:
        return not request.HasField("render") and super().can_run_inline(request)

    def render(self, lane: int) -> pb.RenderResponse:
        if not self._has_started[lane]:
            raise OutOfOrder("the lane needs a reset before it can be rendered.")
        self._run_ahead.can_rewind = False
        hidden = self._state.hidden[lane]
        self._gym_dynamics.update_for_rendering(hidden)
        options_json = encode_state_option(self._state.lanes[lane], hidden)
        self._renderer.reset([], None, pb.Batch(), options_json)
        return self._renderer.render(0)

    def close(self, *, graceful: bool) -> None:
        self._renderer.close(graceful=graceful)
