"""The turn order of a match: which lanes advance, and which results each player receives.

A lane advances only when every player has called, so no result depends on the order of the calls.
Nothing here blocks or is thread-safe: `service.matches` adds both.
"""

import functools
import operator
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from envproto.codec import Codec
from envproto.spec import Spec
from envproto.v1 import environment_pb2 as pb
from envserver.lanes.games.interface import GameLanes

type Flags = NDArray[np.bool_]


class MatchPlayer:
    """One player's calls and undelivered results. Every array has a row per lane."""

    def __init__(self, spec: Spec, lane_count: int) -> None:
        def allocate_rows(codec: Codec) -> list[NDArray[np.uint8]]:
            return [np.zeros((lane_count, leaf.row_bytes), np.uint8) for leaf in codec.leaves]

        self.autoreset = False
        self.awaits_turn = np.zeros(lane_count, bool)
        self.requests_reset = np.zeros(lane_count, bool)
        """Takes effect once `awaits_turn` is clear, and discards the result awaited until then."""
        self.has_result = np.zeros(lane_count, bool)
        self.has_acted = np.zeros(lane_count, bool)
        """In an episode that is still running for this player."""
        self.is_finished = np.ones(lane_count, bool)
        self.has_seed = np.zeros(lane_count, bool)
        self.seeds = np.zeros(lane_count, np.uint64)
        self.actions = allocate_rows(Codec(spec.action_space, "action"))
        self.accumulated_rewards = np.zeros(lane_count)
        self.rewards = np.zeros(lane_count)
        self.terminated = np.zeros(lane_count, bool)
        self.truncated = np.zeros(lane_count, bool)
        self.final_observations = allocate_rows(Codec(spec.observation_space, "observation"))
        self.final_legal_actions = np.zeros(
            (lane_count, spec.actions * spec.advisory_legal_actions), bool
        )
        self.infos: dict[int, pb.Value] = {}
        self.final_infos: dict[int, pb.Value] = {}
        self.latest = pb.Batch(observations=[rows.tobytes() for rows in self.final_observations])
        """This player's part of the game's last reply."""

    @property
    def is_pending(self) -> Flags:
        """The lanes in which this player has called, and has no result yet."""
        return self.awaits_turn | self.requests_reset

    @property
    def is_resetting(self) -> Flags:
        return self.requests_reset & ~self.awaits_turn

    def submit_reset(self, seeds: Sequence[int], lanes: Flags) -> None:
        self.requests_reset |= lanes
        self.has_result &= ~lanes
        self.has_seed[lanes] = len(seeds) > 0
        if len(seeds):
            self.seeds[lanes] = np.array(seeds, np.uint64)[lanes]

    def submit_actions(self, actions: Sequence[bytes], lanes: Flags) -> None:
        for rows, data in zip(self.actions, actions, strict=True):
            rows[lanes] = np.frombuffer(data, np.uint8).reshape(rows.shape)[lanes]
        self.awaits_turn |= lanes
        self.has_acted |= lanes

    def accept_reset(self, lanes: Flags) -> None:
        """Turn the reset requests of `lanes` into a wait for the player's first turn."""
        self.requests_reset &= ~lanes
        self.awaits_turn |= lanes
        self._clear_results(lanes)

    def store_batch(self, batch: pb.Batch, lanes: Flags) -> None:
        self.latest = batch
        if batch.infos:
            for lane in np.flatnonzero(lanes).tolist():
                self.infos[lane] = _copy_info(batch.infos[lane])

    def finish_episodes(self, terminated: Flags, truncated: Flags) -> None:
        ended = terminated | truncated
        if not ended.any():
            return
        lanes = ended & self.has_acted
        self.rewards[lanes] = self.accumulated_rewards[lanes]
        self.terminated[lanes] = terminated[lanes]
        self.truncated[lanes] = truncated[lanes]
        self.accumulated_rewards[ended] = 0
        self.has_acted &= ~ended
        self.is_finished |= ended
        if not self.autoreset:
            self.complete_results(lanes)
            return
        for rows, data in zip(self.final_observations, self.latest.observations, strict=True):
            rows[lanes] = np.frombuffer(data, np.uint8).reshape(rows.shape)[lanes]
        if (legal := self.final_legal_actions).size:
            legal[lanes] = np.frombuffer(self.latest.legal_actions, bool).reshape(legal.shape)[
                lanes
            ]
        if self.infos:
            self.final_infos |= {lane: self.infos[lane] for lane in np.flatnonzero(lanes).tolist()}

    def start_turns(self, lanes: Flags) -> None:
        """The rewards that precede an episode's first action are reported after that action."""
        continued = lanes & self.has_acted
        self.rewards[continued] = self.accumulated_rewards[continued]
        self.accumulated_rewards[continued] = 0
        self.complete_results(lanes)

    def complete_results(self, lanes: Flags) -> None:
        lanes = lanes & self.awaits_turn
        self.awaits_turn &= ~lanes
        self.has_result |= lanes & ~self.requests_reset

    def write_reply(self, out: pb.Batch, lanes: Flags, *, is_step: bool, has_info: bool) -> None:
        """Deliver the results of `lanes` that are complete."""
        lanes = lanes & self.has_result
        self.has_result &= ~lanes
        out.observations.extend(self.latest.observations)
        out.legal_actions = self.latest.legal_actions
        if (waiting := self.is_pending | self.has_result).any():
            out.waiting = waiting.tobytes()
        if has_info and self.infos:
            empty = pb.Value(dict=pb.Value.Mapping())
            out.infos.extend(self.infos[i] if flag else empty for i, flag in enumerate(lanes))
        if not is_step:
            return
        out.rewards = np.where(lanes, self.rewards, 0).tobytes()
        out.terminated = (self.terminated & lanes).tobytes()
        out.truncated = (self.truncated & lanes).tobytes()
        if self.autoreset and (ended := (self.terminated | self.truncated) & lanes).any():
            out.final_observations.extend(rows[ended].tobytes() for rows in self.final_observations)
            out.final_legal_actions = self.final_legal_actions[ended].tobytes()
            if has_info and self.infos:
                out.final_infos.extend(self.final_infos[i] for i in np.flatnonzero(ended).tolist())
        self._clear_results(lanes)

    def _clear_results(self, lanes: Flags) -> None:
        self.rewards[lanes] = 0
        self.terminated &= ~lanes
        self.truncated &= ~lanes


class MatchState:
    """Steps `game`, which has no autoreset, as its players' calls allow."""

    def __init__(self, game: GameLanes) -> None:
        self._game = game
        self._no_lanes = np.zeros(len(game.acting), bool)
        self.players = [
            MatchPlayer(game.spec.select_player(index), len(game.acting))
            for index in range(len(game.spec.players))
        ]

    def advance_lanes(self) -> bool:
        """Advance until every lane needs a call. Return whether the game was stepped or reset."""
        players = self.players
        has_advanced = False
        while (lanes := _intersect_masks(player.is_pending for player in players)).any():
            is_over = _intersect_masks(player.is_finished for player in players)
            if (lanes & is_over).any():
                self._restart_lanes(lanes & is_over)
                has_advanced = True
            elif not self._resolve_resets(lanes):
                self._step_lanes(lanes)
                has_advanced = True
        return has_advanced

    def _resolve_resets(self, lanes: Flags) -> bool:
        """Handle the requests to reset running episodes. Return whether there were any."""
        if not any(player.requests_reset.any() for player in self.players):
            return False
        requests = [lanes & player.is_resetting & ~player.is_finished for player in self.players]
        if not np.any(requests):
            return False
        abandoned = lanes & _intersect_masks(player.is_resetting for player in self.players)
        for player, request in zip(self.players, requests, strict=True):
            abandoned |= request & player.has_acted
        for player, request, acting in zip(
            self.players, requests, self._game.acting.T, strict=True
        ):
            player.finish_episodes(self._no_lanes, abandoned)
            player.accept_reset(request & ~abandoned)
            player.start_turns(request & ~abandoned & acting)
        return True

    def _restart_lanes(self, lanes: Flags) -> None:
        players = self.players
        seeded = lanes & _intersect_masks(p.is_resetting & p.has_seed for p in players)
        seeds = np.sum([player.seeds for player in players], axis=0, dtype=np.uint64)
        for mask, lane_seeds in ((seeded, seeds.tolist()), (lanes & ~seeded, [])):
            if mask.any():
                batch = pb.Batch()
                self._game.reset(lane_seeds, mask, batch)
                for player, part in zip(players, batch.players, strict=True):
                    player.store_batch(part, mask)
        for player in players:
            player.accept_reset(lanes & player.is_resetting)
            player.is_finished &= ~lanes
        self._start_turns(lanes)

    def _step_lanes(self, lanes: Flags) -> None:
        batch = pb.Batch()
        actions = [rows.tobytes() for player in self.players for rows in player.actions]
        self._game.step(actions, lanes, batch)
        for player, part in zip(self.players, batch.players, strict=True):
            player.store_batch(part, lanes)
            player.accumulated_rewards += np.frombuffer(part.rewards)
            player.finish_episodes(
                np.frombuffer(part.terminated, bool), np.frombuffer(part.truncated, bool)
            )
        self._start_turns(lanes)

    def _start_turns(self, lanes: Flags) -> None:
        for player, acting in zip(self.players, self._game.acting.T, strict=True):
            player.start_turns(lanes & acting)


def _intersect_masks(masks: Iterable[Flags]) -> Flags:
    """Several times as fast as `np.all` on a few short masks."""
    return functools.reduce(operator.and_, masks)


def _copy_info(info: pb.Value) -> pb.Value:
    """A part of a message would keep the whole reply in memory."""
    copy = pb.Value()
    copy.CopyFrom(info)
    return copy
