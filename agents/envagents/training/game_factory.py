"""The agents of all players of a game, which training uses as one agent."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from envagents.core.agent_info import AgentInfo
from envagents.core.arrays import Table
from envagents.core.encoder import SpaceEncoder
from envagents.core.games.group import Lineup
from envagents.core.interface import AgentFactory, PredictionTarget
from envagents.core.learners import LearnerGroup
from envagents.core.progress import Progress
from envagents.registry import create_game_group
from envagents.training.game_players import derive_player_seed, extract_policies
from envagents.training.saved_players import SavedPlayers
from envcommon.user_code import compute_user_digest
from envproto.errors import Unsupported
from envproto.game import FiniteGame
from envproto.spec import Spec


@dataclass(frozen=True, eq=False)
class Opponent:
    """How one of the other players acts."""

    factory: AgentFactory
    is_learning: bool = False
    policy: Table | None = None
    """[state, action]: a saved run's policy, if it is a table."""
    saved: SavedPlayers | None = None
    """A saved run that has no such table."""
    is_best_response: bool = False
    agent_class: type | None = None
    """The agent of a learner other than `self`, or of `saved`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class GameFactory:
    """The `AgentFactory` of a run on a game. Its properties are the main player's."""

    spec: Spec
    main: AgentFactory
    main_player: int
    opponents: Mapping[int, Opponent] = field(default_factory=dict)
    """By player. Empty in a match, whose other players are other processes."""
    game: FiniteGame | None
    default_budget: int

    @cached_property
    def info(self) -> AgentInfo:
        factories = [opponent.factory for opponent in self.opponents.values()]
        return replace(
            self.main.info,
            supports_run_ahead=bool(factories)
            and all(factory.info.supports_run_ahead for factory in (self.main, *factories)),
            uses_info=any(factory.info.uses_info for factory in (self.main, *factories)),
        )

    @cached_property
    def encoder(self) -> SpaceEncoder:
        spec = self.spec.select_player(self.main_player)
        if not self.opponents:
            spec = replace(spec, capabilities=spec.capabilities - {"snapshot", "run_ahead"})
        encoder = self.main.encoder
        return replace(encoder, task=replace(encoder.task, spec=spec))

    @property
    def arguments(self) -> Mapping[str, Any]:
        return self.main.arguments

    @property
    def frozen_policies(self) -> Table | None:
        """[player, state, action]: a saved opponent's tables, which the run directory keeps."""
        policies = {p: o.policy for p, o in self.opponents.items() if o.policy is not None}
        if not policies or self.game is None:
            return None
        unused = np.zeros(self.game.player_legal.shape[1:])
        return np.array([policies.get(player, unused) for player in range(len(self.spec.players))])

    def compute_opponent_revisions(self) -> dict[str, str]:
        """Compute digests of the opponent's inputs that the run directory does not store."""
        revisions = {}
        # All other players have the same opponent.
        opponent = next(iter(self.opponents.values()), None)
        if opponent and opponent.agent_class:
            revisions["opponent"] = compute_user_digest(opponent.agent_class)
        if opponent and opponent.saved:
            revisions["opponent_policy"] = opponent.saved.compute_checkpoint_digest()
        return revisions

    def estimate_run_bytes(self) -> int:
        lanes_per_run = self.info.lanes_per_run
        return self.main.estimate_run_bytes() + sum(
            opponent.factory.estimate_run_bytes() * (1 if opponent.is_learning else lanes_per_run)
            for opponent in self.opponents.values()
        )

    def create_learners(
        self,
        runs: range,
        seed: int,
        progress: Progress,
        *,
        target: PredictionTarget,
        explain: int = 0,
    ) -> LearnerGroup:
        main_seed = derive_player_seed(seed, self.main_player)
        main = self.main.create_learners(
            runs, main_seed, progress, target=PredictionTarget(), explain=explain
        )
        if not self.opponents:
            return main
        lanes_per_run = self.info.lanes_per_run
        lanes = range(runs.start * lanes_per_run, runs.stop * lanes_per_run)
        groups = {self.main_player: main}
        for player, opponent in self.opponents.items():
            if not opponent.is_learning:
                groups[player] = self._create_fixed_group(player, lanes, seed)
                continue
            own_progress = Progress.create(self.spec, len(runs))
            if lanes_per_run > 1:
                # Such an agent selects the lanes to step by its budget, and all must agree.
                own_progress = own_progress._replace(budget=progress.budget)
            groups[player] = opponent.factory.create_learners(
                runs, derive_player_seed(seed, player), own_progress, target=PredictionTarget()
            )
        return self._combine_groups(groups, lanes_per_run, greedy=False)

    def _create_evaluator(
        self, lineup: Lineup, seed: int, progress: Progress, greedy: bool
    ) -> LearnerGroup:
        runs = lineup.groups[self.main_player].runs
        groups = {}
        for player, group in enumerate(lineup.groups):
            if player in lineup.fixed_players:
                groups[player] = self._create_fixed_group(player, runs, seed)
                continue
            is_main = player == self.main_player
            groups[player] = group.create_evaluator(
                derive_player_seed(seed, player),
                progress if is_main else Progress.create(self.spec, len(runs)),
                greedy=greedy,
            )
        return self._combine_groups(groups, 1, greedy=greedy, trained=lineup)

    def _create_fixed_group(self, player: int, runs: range, seed: int) -> LearnerGroup:
        opponent = self.opponents[player]
        seed = derive_player_seed(seed, player)
        progress = Progress.create(self.spec, len(runs))
        if opponent.saved:
            return opponent.saved.restore_learners(player, 0, runs).create_evaluator(seed, progress)
        target = PredictionTarget(opponent.policy)
        return opponent.factory.create_learners(runs, seed, progress, target=target)

    def _combine_groups(
        self,
        groups: Mapping[int, LearnerGroup],
        lanes_per_run: int,
        *,
        greedy: bool,
        trained: Lineup | None = None,
    ) -> LearnerGroup:
        """Build the group of training, or with `trained` that of its evaluation."""
        opponents = self.opponents.items()
        responder = next((p for p, opponent in opponents if opponent.is_best_response), None)
        compute_response = None
        if responder is not None:
            compute_response = partial(self._compute_response, responder, greedy)
            if trained:
                main = trained.groups[self.main_player]
                tables = self._require_table(main.export_checkpoint())
                lanes = np.flatnonzero(~main.diverged)
                if lanes.size:
                    groups[responder].replace_tables(lanes, compute_response(tables[lanes]))
                compute_response = None
            else:
                self._require_table(groups[self.main_player].export_checkpoint())
        lineup = Lineup(
            spec=self.spec,
            groups=[groups[player] for player in range(len(groups))],
            main_player=self.main_player,
            lanes_per_run=lanes_per_run,
            fixed_players=frozenset(p for p, opponent in opponents if not opponent.is_learning),
            stateless_players=frozenset(
                player
                for player, opponent in opponents
                if opponent.saved and opponent.factory.info.table_name == "weights"
            ),
            compute_response=compute_response,
            create_evaluator=self._create_evaluator,
        )
        return create_game_group(lineup)

    def _require_table(self, checkpoint: Mapping[str, Any]) -> Table:
        if "table" not in checkpoint or self.info.table_name != "q":
            raise Unsupported(
                "--opponent best-response needs the agent's policy as a table q[state, action], "
                "and this agent has none."
            )
        return np.asarray(checkpoint["table"])

    def _compute_response(self, responder: int, greedy: bool, tables: Table) -> Table:
        from envagents.planning.best_response import compute_best_response  # It imports SciPy.

        game = self.game
        assert game is not None
        policies = extract_policies(game, self.main_player, self.info, tables, greedy=greedy)
        assert policies is not None
        profiles = np.stack([policies, policies], axis=1)
        response = compute_best_response(
            game, profiles, responder, self.info.discount, self.spec.max_steps
        )
        return response.actions.astype(float)
