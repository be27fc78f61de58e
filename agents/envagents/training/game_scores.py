"""The exact scores of a run on a finite game."""

import numpy as np

from envagents.core.arrays import Arrays, Table
from envagents.core.games.group import get_player_prefix
from envagents.core.learners import LearnerGroup
from envagents.planning.best_response import (
    build_uniform_profile,
    compute_best_response,
    compute_exploitability,
    compute_profile_values,
    count_sweeps,
    is_zero_sum,
)
from envagents.planning.equilibrium import solve_game
from envagents.training.game_factory import GameFactory
from envagents.training.game_players import extract_policies
from envproto.game import FiniteGame


def compute_game_scores(factory: GameFactory, learners: LearnerGroup, *, greedy: bool) -> Arrays:
    """Compute the scores that the players' policies define, with NaN for a diverged run.

    Returns:
        Some of `exact_value`, the main player's return against its opponents;
        `best_response_value`, the highest return against them; and `exploitability`.
    """
    game = factory.game
    is_finite = ~learners.diverged
    if game is None or factory.info.table_name != "q" or not is_finite.any():
        return {}
    if factory.info.discount == 1 and factory.spec.continuing:
        return {}
    checkpoint = learners.export_checkpoint()
    main_player = factory.main_player
    profiles = np.tile(build_uniform_profile(game), (int(is_finite.sum()), 1, 1, 1))
    learned_players = set()
    infos = {p: o.factory.info for p, o in factory.opponents.items() if o.is_learning}
    for player, info in {main_player: factory.info, **infos}.items():
        tables = checkpoint.get(get_player_prefix(player, main_player) + "table")
        tables = None if tables is None else tables[is_finite]
        if (policies := extract_policies(game, player, info, tables, greedy=greedy)) is not None:
            profiles[:, player] = policies
            learned_players.add(player)
    if main_player not in learned_players:
        return {}
    scores = {}
    for name, values in _score_profiles(factory, game, profiles, learned_players).items():
        scores[name] = np.full(len(is_finite), np.nan)
        scores[name][is_finite] = values
    return scores


def _score_profiles(
    factory: GameFactory, game: FiniteGame, profiles: Table, learned_players: set[int]
) -> Arrays:
    player = factory.main_player
    limits = factory.info.discount, factory.spec.max_steps
    is_known = bool(factory.opponents)
    for other, opponent in factory.opponents.items():
        if opponent.is_best_response:
            actions = compute_best_response(game, profiles, other, *limits).actions
            profiles[:, other] = actions / np.maximum(actions.sum(axis=2, keepdims=True), 1)
        elif opponent.policy is not None:
            profiles[:, other] = opponent.policy
        elif opponent.saved or (opponent.is_learning and other not in learned_players):
            is_known = False
    scores = {}
    if is_known:
        scores["exact_value"] = compute_profile_values(game, profiles, player, *limits)
        response = compute_best_response(game, profiles, player, *limits)
        scores["best_response_value"] = response.start_values
    if len(learned_players) == 1 and game.player_count == 2 and is_zero_sum(game):
        # One policy's term of NashConv: how far its worst case is below the game's value.
        value = solve_game(game, limits[0], sweeps=count_sweeps(*limits)).start_value
        response = compute_best_response(game, profiles, 1 - player, *limits)
        loss = response.start_values + (-value if player else value)
        scores["exploitability"] = np.maximum(np.round(loss, 12), 0.0) + 0.0
    elif is_known:
        scores["exploitability"] = compute_exploitability(
            game, profiles, *limits, {player: response}
        )
    return scores
