"""The values of a Markov chain, by solving v = r + γ P v."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import eye_array
from scipy.sparse.linalg import splu

from envagents.planning.graph import find_nodes_reaching
from envagents.planning.sparse_mdp import EPSILON, Floats, SparseMdp
from envagents.planning.sweeping import sweep_until_convergence
from envproto.errors import Unsupported

# The solve loses about as many digits as this number has, which leaves four.
_MAX_STEPS = 1e12
# The measured cost of a factorization, in transitions swept.
_WORK_PER_NODE = 200
_WORK_PER_CUBED_BANDWIDTH = 10
# Below this cost of fill-in, a factorization is always used.
_MIN_FILL_WORK = 1e7


class IllConditionedError(Unsupported):
    """The values are finite, but the linear system is too ill-conditioned to solve."""

    def __init__(self) -> None:
        super().__init__(
            f"the expected episode length exceeds {_MAX_STEPS:.0e} steps, so the values cannot be "
            "computed in double precision. Use a smaller --gamma, such as 0.99."
        )


class Estimate(NamedTuple):
    values: Floats
    error: float
    """Upper bound on the absolute error of each value."""


def compute_chain_values(chain: SparseMdp, gamma: float) -> Estimate:
    """Compute each node's value. At γ 1, it is NaN if nonzero rewards may recur indefinitely."""
    can_reach_reward = find_nodes_reaching(chain, chain.rewards != 0)
    is_divergent = np.zeros(chain.node_count, bool)
    if gamma == 1:
        is_divergent = find_nodes_reaching(
            chain, ~find_nodes_reaching(chain, chain.can_terminate | ~can_reach_reward)
        )
    values, error = solve_chain(chain.make_terminal(is_divergent | ~can_reach_reward), gamma)
    values[is_divergent] = np.nan
    return Estimate(values, error)


def estimate_factorization_work(mdp: SparseMdp) -> tuple[float, float]:
    """Estimate the linear and the fill-in cost of factorizing a policy's chain, in transitions.

    The fill-in forms a dense block about as wide as the mean bandwidth.
    """
    transitions = mdp.transitions
    nodes = np.repeat(mdp.choice_nodes, np.diff(transitions.indptr))
    distances = np.abs(transitions.indices - nodes)
    bandwidth = float(distances.sum() / max(1, np.count_nonzero(distances)))
    return _WORK_PER_NODE * mdp.node_count, _WORK_PER_CUBED_BANDWIDTH * bandwidth**3


def solve_chain(chain: SparseMdp, gamma: float, initial_values: Floats | None = None) -> Estimate:
    """Solve for the values of a chain. At γ 1, the chain must terminate with probability 1.

    Where a factorization is expensive, sweeps from `initial_values` are tried first, for as long
    as it would take. Either method is accurate to rounding error.

    Raises:
        IllConditionedError: A node's expected discounted episode length exceeds `_MAX_STEPS`.
    """
    linear_work, fill_work = estimate_factorization_work(chain)
    if fill_work >= _MIN_FILL_WORK:
        values, error, _, rounding_error = sweep_until_convergence(
            chain, gamma, 0.0, linear_work + fill_work, initial_values
        )
        if error is not None:
            return Estimate(values, error + 4 * rounding_error)
    return _solve_by_factorization(chain, gamma)


def _solve_by_factorization(chain: SparseMdp, gamma: float) -> Estimate:
    system = (eye_array(chain.node_count, format="csr") - gamma * chain.transitions).tocsc()
    try:
        # The matrix is diagonally dominant, so pivoting would only add fill-in. Wider panels
        # only use more memory.
        factors = splu(
            system,
            "MMD_AT_PLUS_A",
            diag_pivot_thresh=0,
            panel_size=4,
            options={"SymmetricMode": True},
        )
    except RuntimeError:
        raise IllConditionedError from None
    expected_steps = factors.solve(np.ones(chain.node_count))
    if not ((expected_steps > 0.5) & (expected_steps < _MAX_STEPS)).all():
        raise IllConditionedError
    values = factors.solve(chain.rewards)
    return Estimate(values, 4 * EPSILON * float(expected_steps.max() * np.abs(values).max()))
