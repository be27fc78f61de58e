"""Best responses and exploitability. With the other players' policies fixed, a game is an MDP.

A profile holds every player's policy for several runs: [run, player, state, action]. The row of a
player that does not act is ignored.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from envagents.planning.methods import evaluate_policy, value_iteration
from envagents.planning.sparse_mdp import Floats, Mask
from envproto.game import FiniteGame
from envproto.model import FiniteMdp

_MAX_OUTCOMES_PER_BATCH = 1 << 18
_EFFECTIVE_HORIZON_FACTOR = 30
"""γ to the power 30 / (1 - γ) is below 1e-13."""
_MAX_SWEEPS = 100_000


class BestResponse(NamedTuple):
    start_values: Floats
    """[run]"""
    actions: Mask
    """[run, state, action]: the optimal actions, including ties."""


def count_sweeps(gamma: float, horizon: int) -> int:
    """Return how many steps contribute to a return. A `horizon` of 0 is no time limit."""
    sweep_count = horizon or _MAX_SWEEPS
    if gamma < 1:
        return min(sweep_count, int(_EFFECTIVE_HORIZON_FACTOR / (1 - gamma)))
    return sweep_count


def compute_best_response(
    game: FiniteGame, profiles: Floats, player: int, gamma: float, horizon: int
) -> BestResponse:
    """Compute the best response of `player` to the other players' policies in each profile."""
    start_values = []
    actions = []
    for batch in _split_profiles(game, profiles):
        mdp = build_player_mdp(game, batch, player)
        solution = value_iteration(mdp, gamma, sweeps=count_sweeps(gamma, horizon))
        start_values.append(_average_over_start(game, solution.values))
        actions.append(solution.best.reshape(len(batch), game.states, -1))
    return BestResponse(np.concatenate(start_values), np.concatenate(actions))


def compute_profile_values(
    game: FiniteGame, profiles: Floats, player: int, gamma: float, horizon: int
) -> Floats:
    """Compute the expected return of `player` under each profile."""
    start_values = []
    for batch in _split_profiles(game, profiles):
        mdp = build_player_mdp(game, batch, player)
        policy = _complete_policies(game, batch, player).reshape(mdp.counts.shape)
        solution = evaluate_policy(mdp, policy, gamma, sweeps=count_sweeps(gamma, horizon))
        start_values.append(_average_over_start(game, solution.values))
    return np.concatenate(start_values)


def compute_exploitability(
    game: FiniteGame,
    profiles: Floats,
    gamma: float,
    horizon: int,
    responses: Mapping[int, BestResponse] | None = None,
) -> Floats:
    """Compute each profile's mean, over the players, of what a best response gains.

    `responses` has the best responses that the caller has already computed, by player.
    """
    nash_conv = np.zeros(len(profiles))
    needs_values = not is_zero_sum(game)  # Otherwise they cancel.
    for player in range(game.player_count):
        response = (responses or {}).get(player) or compute_best_response(
            game, profiles, player, gamma, horizon
        )
        nash_conv += response.start_values
        if needs_values:
            nash_conv -= compute_profile_values(game, profiles, player, gamma, horizon)
    return np.maximum(np.round(nash_conv / game.player_count, 12), 0.0) + 0.0


def is_zero_sum(game: FiniteGame) -> bool:
    return not find_nonzero_sums(game).size


def find_nonzero_sums(game: FiniteGame) -> np.ndarray:
    """Return the indices of the outcomes whose rewards do not sum to 0, up to rounding."""
    rewards = game.player_rewards
    return np.flatnonzero(np.abs(rewards.sum(axis=1)) > 1e-12 * np.abs(rewards).sum(axis=1))


def build_uniform_profile(game: FiniteGame) -> Floats:
    """Return [player, state, action], uniform over each player's legal actions."""
    legal = game.player_legal
    return np.asarray(legal / np.maximum(legal.sum(axis=2, keepdims=True), 1))


def build_player_mdp(game: FiniteGame, profiles: Floats, player: int) -> FiniteMdp:
    """Build the MDP of `player`, with a disjoint copy of the states for each profile.

    Where `player` does not act, its only action is 0.
    """
    action_count = game.player_actions
    pairs = np.repeat(np.arange(game.counts.size), game.counts.ravel())
    states, *actions = np.unravel_index(pairs, (game.states, *[action_count] * game.player_count))
    probabilities = np.tile(game.probabilities, (len(profiles), 1))
    for other in range(game.player_count):
        if other != player:
            probabilities *= _complete_policies(game, profiles, other)[:, states, actions[other]]
    own_pairs = states * action_count + actions[player]
    order = np.argsort(own_pairs, kind="stable")
    runs, columns = np.nonzero(probabilities[:, order])
    outcomes = order[columns]
    pair_count = game.states * action_count
    counts = np.bincount(runs * pair_count + own_pairs[outcomes], None, len(profiles) * pair_count)
    return FiniteMdp(
        counts=counts.reshape(-1, action_count).astype(np.uint32),
        probabilities=probabilities[runs, outcomes],
        next_states=(runs * game.states + game.next_states[outcomes]).astype(np.int32),
        rewards=game.player_rewards[outcomes, player],
        terminals=game.terminals[outcomes],
        start=np.tile(game.start / len(profiles), len(profiles)),
    )


def _complete_policies(game: FiniteGame, profiles: Floats, player: int) -> Floats:
    """Return the policies of `player`, with action 0 where it does not act."""
    first_action = np.arange(game.player_actions) == 0
    return np.where(game.acting[:, player, np.newaxis], profiles[:, player], first_action)


def _split_profiles(game: FiniteGame, profiles: Floats) -> Iterator[Floats]:
    size = max(1, _MAX_OUTCOMES_PER_BATCH // len(game.rewards))
    return (profiles[start : start + size] for start in range(0, len(profiles), size))


def _average_over_start(game: FiniteGame, values: Floats) -> Floats:
    # `sum` adds one row in another order than several, so the bits would depend on batching.
    return np.cumsum(values.reshape(-1, game.states) * game.start, axis=1)[:, -1] + 0.0
