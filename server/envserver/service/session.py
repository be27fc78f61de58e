"""One client's lanes: call sequencing, and validation before any lane is stepped."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Discrete

from envcommon.snapshots import DIGEST_BYTES, compute_snapshot_digest
from envcommon.units import MEGABYTE
from envproto.arrays import read_array, read_flags
from envproto.calls import REQUIRED_CAPABILITIES, SEQUENCED_CALLS
from envproto.errors import BadInput, Busy, OutOfOrder, TooLarge, Unsupported
from envproto.v1 import environment_pb2 as pb
from envserver.lanes.cost import Cost
from envserver.lanes.games.interface import GameLanes
from envserver.lanes.interface import Lanes, Mask
from envserver.lanes.reset_options import validate_reset_options
from envserver.resource_quotas import ResourceReservation
from envserver.service.clients import Stream
from envserver.service.outcome import build_outcome
from envserver.service.player_actions import create_action_reader

MAX_WAITING = 2
_NO_COST = Cost()
_UNSUPPORTED_MESSAGES = {
    "model": "has no model: its transition probabilities are not known",
    "render": "does not support rendering",
    "snapshot": "cannot save and restore its state",
    "run_ahead": "cannot rewind its state, so it cannot run ahead",
    "pull_all": "is not a bandit: its state depends on the actions, so it cannot pull all arms",
}


class Session:
    """Callers hold `lock` around `handle_call`."""

    def __init__(
        self,
        number: int,
        lanes: Lanes,
        request: pb.OpenRequest,
        reservation: ResourceReservation,
        stream: Stream,
    ) -> None:
        self.number = number
        self.lanes = lanes
        self.reservation = reservation
        self.spec = lanes.spec
        self.lane_count = request.lanes or 1
        self.lock = threading.Lock()
        self._waiting: deque[object] = deque(maxlen=MAX_WAITING)
        self.stream = stream
        self.opened_at = self.used_at = time.monotonic()
        self.step_count = 0
        self.is_in_match = request.HasField("match")
        self._is_scalar = not (request.lanes or isinstance(lanes, GameLanes))
        self._include_info = request.include_info
        self._accepts_info_tables = request.include_info and request.accept_info_tables
        self._autoreset = request.autoreset == pb.AUTORESET_SAME_STEP
        self._action_reader = create_action_reader(
            lanes, self.lane_count, unbounded=request.unbounded_actions
        )
        space = self.spec.action_space
        self._first_action = int(space.start) if isinstance(space, Discrete) else 0
        self._ready = np.zeros(self.lane_count, bool)
        self._all_ready = False
        self._sequence = 0
        self._last_request = pb.PlayRequest()
        self._last_response = pb.PlayResponse()

    def attach_stream(self, stream: Stream) -> None:
        # A late request from a stream that has ended must not reattach the session to it.
        if stream.ended_at is None:
            self.stream = stream

    def get_disconnected_at(self) -> float | None:
        """Return the time since which the session has had no stream and no call, or None."""
        ended_at = self.stream.ended_at
        return None if ended_at is None or self.lock.locked() else max(ended_at, self.used_at)

    def get_status(self) -> pb.SessionStatus:
        now = time.monotonic()
        return pb.SessionStatus(
            number=self.number,
            env=self.spec.name,
            lanes=self.lane_count,
            peer=self.stream.peer.address,
            age_seconds=now - self.opened_at,
            idle_seconds=0.0 if self.lock.locked() else max(0.0, now - self.used_at),
            connected=self.stream.ended_at is None,
            memory_mb=self.reservation.held["max_memory_mb"],
        )

    def estimate_cost(self, call: str, request: pb.PlayRequest) -> Cost:
        if call == "step" and self.lane_count == 1:  # The smallest unit of work is never delayed.
            return _NO_COST
        return self.lanes.estimate_cost(call, request, self.lane_count)

    def wait_for_lock(self) -> None:
        """Acquire `lock`. Later calls evict earlier waiters, which have most likely timed out.

        Raises:
            Busy: MAX_WAITING later calls are waiting.
        """
        if self.lock.acquire(False):
            return
        self._waiting.append(waiter := object())
        while not self.lock.acquire(timeout=0.05):
            if waiter not in self._waiting:
                raise Busy(
                    f"the session is processing another call, and {MAX_WAITING} later calls are "
                    "already queued."
                )

    def handle_call(self, call: str, request: pb.PlayRequest) -> pb.PlayResponse:
        message = getattr(request, call)
        sequence = message.sequence if call in SEQUENCED_CALLS else 0
        if sequence:
            if sequence == self._sequence and request == self._last_request:
                return self._last_response
            if sequence != (expected := self._sequence % 0xFFFFFFFF + 1):
                raise OutOfOrder(f"invalid request sequence: expected {expected}, got {sequence}.")
        if capability := REQUIRED_CAPABILITIES.get(call):
            self._require_capability(capability)
        response = pb.PlayResponse()
        out = getattr(response, call)
        out.SetInParent()
        self._HANDLERS[call](self, message, out)
        if sequence:
            self._sequence = sequence
            self._last_request = request
            self._last_response = response
        return response

    def _handle_reset(self, request: pb.ResetRequest, out: pb.ResetResponse) -> None:
        mask = self._read_mask(request.mask)
        if len(request.seeds) not in (0, self.lane_count):
            raise BadInput(
                f"got {len(request.seeds)} seeds for {self.lane_count} lane(s); expected one "
                "per lane or none."
            )
        options_json = validate_reset_options(request.options_json)
        self.lanes.reset(list(request.seeds), mask, out.batch, options_json)
        self._ready |= True if mask is None else mask
        self._all_ready = bool(self._ready.all())
        self._finalize_response(out, self.lane_count)

    def _handle_step(self, request: pb.StepRequest, out: pb.StepResponse) -> None:
        mask = self._read_mask(request.mask)
        if not self._all_ready:
            self._require_ready(mask)
        actions = self._action_reader.read_actions(request, mask)
        batch = out.batch
        self.lanes.step(actions, mask, batch)
        self.step_count += self.lane_count if mask is None else int(np.count_nonzero(mask))
        if not self._autoreset:
            for flags in (batch.terminated, batch.truncated):
                if 1 in flags:
                    self._ready &= ~np.frombuffer(flags, bool)
                    self._all_ready = False
        if self._is_scalar or self._include_info:
            self._finalize_response(out, self.lane_count)

    def _handle_run_ahead(self, request: pb.RunAheadRequest, out: pb.RunAheadResponse) -> None:
        if not self._autoreset:
            raise BadInput("run-ahead requires a session opened with same-step autoreset.")
        if not self._all_ready:
            self._require_ready(None)
        self.lanes.run_ahead(request, out)
        self.step_count += len(out.batch.terminated)

    def _handle_pull_all(self, request: pb.PullAllRequest, out: pb.PullAllResponse) -> None:
        lengths = read_array(request.lengths, np.uint32, (self.lane_count,), "lengths")
        if not self._all_ready:
            self._require_ready(lengths > 0)
        self.step_count += self.lanes.pull_all(lengths, out)

    def _handle_model(self, request: pb.ModelRequest, out: pb.ModelResponse) -> None:
        out.CopyFrom(self.lanes.get_model_page(request.first_state))

    def _handle_render(self, request: pb.RenderRequest, out: pb.RenderResponse) -> None:
        if request.lane >= self.lane_count:
            raise BadInput(
                f"there is no lane {request.lane}; expected an index in [0, {self.lane_count})."
            )
        out.CopyFrom(self.lanes.render(request.lane))

    def _handle_snapshot(self, request: pb.SnapshotRequest, out: pb.SnapshotResponse) -> None:
        body = self._ready.tobytes() + self.lanes.create_snapshot()
        self.reservation.quotas.check_snapshot_size(len(body))
        out.snapshot = compute_snapshot_digest(self.spec, self.lane_count, body) + body

    def _handle_restore(self, request: pb.RestoreRequest, out: pb.RestoreResponse) -> None:
        snapshot = memoryview(request.snapshot)
        lane_count = request.snapshot_lanes or self.lane_count
        selected = slice(request.first_lane, request.first_lane + self.lane_count)
        if selected.stop > lane_count:
            raise BadInput(
                f"first_lane is {selected.start}; expected the session's {self.lane_count} "
                f"lane(s) to lie within the snapshot's {lane_count}."
            )
        digest = snapshot[:DIGEST_BYTES]
        body = snapshot[DIGEST_BYTES:]
        self.reservation.quotas.check_snapshot_size(len(body) * self.lane_count // lane_count)
        if digest != compute_snapshot_digest(self.spec, lane_count, body):
            raise BadInput(
                "the snapshot's checksum does not match: it is damaged, or was created with "
                "another environment, other options or another lane count."
            )
        ready = read_flags(bytes(body[:lane_count]), lane_count, "the snapshot's flags")[selected]
        state = bytes(body[lane_count:])
        if lane_count > self.lane_count:
            state = self.lanes.slice_snapshot(state, lane_count, selected)
        self.lanes.restore(state, ready, out.batch)
        self._ready = ready.copy()
        self._all_ready = bool(ready.all())
        self._finalize_response(out, 0)

    _HANDLERS: ClassVar[dict[str, Callable[[Session, Any, Any], None]]] = {
        "reset": _handle_reset,
        "step": _handle_step,
        "run_ahead": _handle_run_ahead,
        "pull_all": _handle_pull_all,
        "model": _handle_model,
        "render": _handle_render,
        "snapshot": _handle_snapshot,
        "restore": _handle_restore,
    }
    """By call name. A handler takes the call's request and fills in its response."""

    def _require_capability(self, capability: str) -> None:
        if capability not in self.spec.capabilities:
            if self.is_in_match:
                raise Unsupported(
                    f"a player in a match of {self.spec.name} lacks the capability {capability!r}; "
                    "expected a session that holds all players."
                )
            reason = self.spec.no_model_reason if capability == "model" else ""
            problem = f"has no model: {reason}" if reason else _UNSUPPORTED_MESSAGES[capability]
            raise Unsupported(f"{self.spec.name} {problem}.")

    def _require_ready(self, mask: Mask) -> None:
        needs_reset = ~self._ready if mask is None else mask & ~self._ready
        if needs_reset.any():
            raise OutOfOrder(
                f"lane {needs_reset.argmax()} needs a reset: its episode has ended or has not "
                "started. No lane was stepped."
            )

    def _read_mask(self, data: bytes) -> Mask:
        return read_flags(data, self.lane_count, "the mask") if data else None

    def _finalize_response(
        self, out: pb.ResetResponse | pb.StepResponse | pb.RestoreResponse, info_count: int
    ) -> None:
        """Add the empty infos that compiled lanes omit, and the scalar form if it was requested."""
        batch = out.batch
        if batch.players:
            for player_batch in batch.players:
                if self._include_info and not player_batch.infos:
                    _add_empty_infos(player_batch, info_count)
        elif batch.infos:
            self._check_response_size(batch)
        elif self._accepts_info_tables:
            if info_count and not batch.info_tables:
                batch.info_tables.add()
        elif self._include_info:
            _add_empty_infos(batch, info_count)
        if self._is_scalar:
            is_discrete = isinstance(self.spec.observation_space, Discrete)
            out.outcome.CopyFrom(build_outcome(batch, is_discrete, self._first_action))
            if is_discrete and not self._include_info:
                out.ClearField("batch")

    def _check_response_size(self, batch: pb.Batch) -> None:
        """The size of infos is known only after the lanes have stepped, so an error is fatal."""
        info_bytes = sum(info.ByteSize() for info in (*batch.infos, *batch.final_infos))
        response_bytes = info_bytes + self.lane_count * self.spec.bytes_per_lane
        try:
            self.reservation.quotas.check_limit("max_message_mb", response_bytes / MEGABYTE)
        except TooLarge as cause:
            error = TooLarge(
                f"{cause} The infos are {info_bytes:,} bytes of it: use fewer lanes, or no infos."
            )
            error.session_ended = True
            raise error from None


def _add_empty_infos(batch: pb.Batch, info_count: int) -> None:
    empty = pb.Value(dict=pb.Value.Mapping())
    batch.infos.extend([empty] * info_count)
    if batch.final_observations:
        batch.final_infos.extend([empty] * (len(batch.final_observations[0]) // 4))
