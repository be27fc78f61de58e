"""Policy iteration on a reduced MDP. Sutton and Barto, section 4.3."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from envagents.planning.chains import Estimate, IllConditionedError, solve_chain
from envagents.planning.graph import find_nodes_reaching
from envagents.planning.sparse_mdp import Floats, Indices, SparseMdp
from envagents.planning.sweeping import sweep_in_place

_RELATIVE_ROUNDING_ERROR = 1e-14
_NEARLY_ONE = 1 - 1e-7
_MIN_LOOKAHEAD_NODES = 10_000
_LOOKAHEAD_SWEEPS = 4


def iterate_policies(
    mdp: SparseMdp, gamma: float, initial_values: Floats | None = None
) -> Iterator[Estimate]:
    """Yield the values of successively improved policies. The last one is optimal.

    The first policy is greedy for `initial_values`, or uniformly random if that is None.
    """
    try:
        if initial_values is None:
            random_estimate = solve_chain(
                mdp.build_stochastic_chain(1 / np.diff(mdp.choice_offsets)[mdp.choice_nodes]), gamma
            )
            yield random_estimate
            initial_values = random_estimate.values
        policy, estimate = _evaluate_greedy_policy(mdp, gamma, initial_values)
    except IllConditionedError:
        # A poor policy may have far longer episodes than a good one. A discount just below 1
        # makes every policy's system solvable, so policy iteration can reach a good one.
        initial_values = get_last_estimate(iterate_policies(mdp, _NEARLY_ONE)).values
        policy, estimate = _evaluate_greedy_policy(mdp, gamma, initial_values)
    while True:
        yield estimate
        q = mdp.compute_backup(_compute_lookahead_values(mdp, gamma, estimate.values), gamma)
        best = mdp.find_first_argmax(q)
        # A tied action never replaces the current one, so ties cannot make this cycle.
        margin = (
            _RELATIVE_ROUNDING_ERROR * mdp.compute_backup_magnitudes(estimate.values, gamma)[policy]
        )
        is_better = q[best] > q[policy] + margin
        if not is_better.any():
            return
        improved = np.where(is_better, best, policy)
        policy = _ensure_termination(mdp, improved, policy) if gamma == 1 else improved
        previous = estimate
        estimate = solve_chain(mdp.build_deterministic_chain(policy), gamma, previous.values)
        if (estimate.values - previous.values).max() <= estimate.error + previous.error:
            yield estimate
            return


def get_last_estimate(estimates: Iterator[Estimate]) -> Estimate:
    return deque(estimates, maxlen=1)[0]


def _compute_lookahead_values(mdp: SparseMdp, gamma: float, values: Floats) -> Floats:
    """Return the values that the next policy is greedy for: on a large MDP, after a few sweeps.

    Far from a reward, discounted action values differ by less than rounding error, so one-step
    improvement needs dozens of policies. The sweeps only raise a policy's values, so the next
    policy is still an improvement. At γ 1 it might not terminate, so there are no sweeps.
    """
    if gamma == 1 or mdp.node_count < _MIN_LOOKAHEAD_NODES:
        return values
    return sweep_in_place(mdp, gamma, values, _LOOKAHEAD_SWEEPS)


def _evaluate_greedy_policy(
    mdp: SparseMdp, gamma: float, values: Floats
) -> tuple[Indices, Estimate]:
    values = _compute_lookahead_values(mdp, gamma, values)
    policy = mdp.find_first_argmax(mdp.compute_backup(values, gamma))
    if gamma == 1:
        policy = _ensure_termination(mdp, policy)
    return policy, solve_chain(mdp.build_deterministic_chain(policy), gamma, values)


def _ensure_termination(
    mdp: SparseMdp, policy: Indices, fallback: Indices | None = None
) -> Indices:
    """Return `policy` with a terminating choice at each node from which it never terminates."""
    chain = mdp.build_deterministic_chain(policy)
    can_reach_terminal = find_nodes_reaching(chain, chain.can_terminate)
    if can_reach_terminal.all():
        return policy
    return np.where(
        can_reach_terminal, policy, _build_terminating_policy(mdp) if fallback is None else fallback
    )


def _build_terminating_policy(mdp: SparseMdp) -> Indices:
    """Return the policy most likely to terminate or move to a lower node index (nearer an end)."""
    transitions = mdp.transitions
    choices = np.repeat(
        np.arange(len(mdp.choice_nodes), dtype=np.int32), np.diff(transitions.indptr)
    )
    is_nearer = transitions.indices < mdp.choice_nodes[choices]
    progress = np.bincount(choices[is_nearer], transitions.data[is_nearer], len(mdp.choice_nodes))
    return mdp.find_first_argmax(mdp.compute_termination_probabilities() + progress)
