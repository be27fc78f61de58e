"""Policy evaluation, policy iteration and value iteration. Sutton and Barto, chapter 4.

Time limits are ignored. At γ 1, `Unsupported` is raised if a state that can be reached from a
start state has no finite value; an unreachable state with no finite value is NaN.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from envagents.planning.chains import Estimate, compute_chain_values, estimate_factorization_work
from envagents.planning.improvement import get_last_estimate, iterate_policies
from envagents.planning.outcomes import find_reachable_states
from envagents.planning.reduction import Reduction, reduce_mdp
from envagents.planning.solution import Iteration, Solution, compute_action_values
from envagents.planning.sparse_mdp import Floats, Mask, SparseMdp
from envagents.planning.sweeping import iterate_synchronous_sweeps, sweep_until_convergence
from envproto.errors import BadInput, Unsupported
from envproto.model import FiniteMdp

TOLERANCE = 1e-10

# Value iteration sweeps for this many transitions, plus the cost of evaluating this many
# policies. If it has not converged by then, policy iteration finishes.
_MIN_SWEEP_WORK = 1e7
_FINAL_POLICY_COUNT = 5
_MAX_HISTORY = 1000
_MAX_HISTORY_VALUES = 2_000_000
_ADVICE = "Use a discount below 1, such as --gamma 0.99."


def evaluate_policy(
    model: FiniteMdp,
    policy: Floats,
    gamma: float,
    *,
    sweeps: int | None = None,
    tolerance: float = TOLERANCE,
    history: bool = False,
) -> Solution:
    """Compute the values of a policy.

    Args:
        model: The environment's model.
        policy: [states, actions]: action probabilities.
        gamma: Discount factor, in [0, 1].
        sweeps: Number of synchronous sweeps from zero, or None for the exact values.
        tolerance: The history ends at the first sweep whose largest change is at most this.
        history: Whether to record the values and greedy actions after each sweep.

    Raises:
        BadInput: `gamma` is outside [0, 1], or `policy` is not a distribution over legal actions.
        Unsupported: A reachable state's value is not finite or exceeds double precision.
    """
    solver = _Solver(model, gamma, history)
    chain = solver.full_mdp.build_stochastic_chain(model.normalize_policy(policy)[model.legal])
    if sweeps is not None:
        return solver.run_sweeps(chain, sweeps)
    estimate = compute_chain_values(chain, gamma)
    solver.validate_finite(
        np.isnan(estimate.values),
        policy > 0,
        "from {} the policy may never terminate, and its reward sum diverges",
    )
    return solver.build_solution(
        estimate, solver.record_history(solver.iterate_sweeps(chain, tolerance))
    )


def value_iteration(
    model: FiniteMdp,
    gamma: float,
    *,
    sweeps: int | None = None,
    tolerance: float = TOLERANCE,
    history: bool = False,
) -> Solution:
    """Compute the optimal values by value iteration.

    Args:
        model: The environment's model.
        gamma: Discount factor, in [0, 1].
        sweeps: Number of synchronous sweeps from zero, or None to run until convergence.
        tolerance: Maximum absolute error of the converged values.
        history: Whether to record the values and greedy actions after each synchronous sweep.

    Raises:
        BadInput: `gamma` is outside [0, 1].
        Unsupported: A reachable state's value is not finite or exceeds double precision.
    """
    solver = _Solver(model, gamma, history)
    if sweeps is not None:
        return solver.run_sweeps(solver.full_mdp, sweeps)
    reduction = solver.build_reduction()
    max_work = _MIN_SWEEP_WORK + _FINAL_POLICY_COUNT * sum(
        estimate_factorization_work(reduction.mdp)
    )
    values, error, sweep_count, _ = sweep_until_convergence(
        reduction.mdp, solver.gamma, tolerance, max_work
    )
    if error is None:
        values, error = get_last_estimate(iterate_policies(reduction.mdp, solver.gamma, values))
    estimate = Estimate(reduction.expand_values(values), error)
    del reduction  # It is as large as the model.
    return solver.build_solution(
        estimate,
        solver.record_history(solver.iterate_sweeps(solver.full_mdp, tolerance)) or sweep_count,
    )


def policy_iteration(model: FiniteMdp, gamma: float, *, history: bool = False) -> Solution:
    """Compute the optimal values by policy iteration, starting from the random policy.

    Args:
        model: The environment's model.
        gamma: Discount factor, in [0, 1].
        history: Whether to record the values and greedy actions of each iteration.

    Returns:
        A solution whose `sweeps` is the number of exact policy evaluations.

    Raises:
        BadInput: `gamma` is outside [0, 1].
        Unsupported: A reachable state's value is not finite or exceeds double precision.
    """
    solver = _Solver(model, gamma, history)
    reduction = solver.build_reduction()
    sweep_count = 0
    for values, error in iterate_policies(reduction.mdp, gamma):
        estimate = Estimate(reduction.expand_values(values), error)
        solver.record_history([estimate])
        sweep_count += 1
    return solver.build_solution(estimate, sweep_count)


def random_policy(model: FiniteMdp) -> Floats:
    """Return the [states, actions] policy that is uniform over each state's legal actions."""
    return np.asarray(model.legal / np.maximum(model.legal.sum(axis=1, keepdims=True), 1))


def load_kernels() -> None:
    """Compile or load the solvers' kernels, so that a later timing excludes that cost."""
    episodic_model = FiniteMdp.from_rules(
        1, 1, lambda *_: [(0.5, 0, -1, True), (0.5, 0, -1, False)], start=0
    )
    value_iteration(episodic_model, 1)


class _Solver:
    """Shared by the three methods: finiteness checks, the history and the final Q values."""

    def __init__(self, model: FiniteMdp, gamma: float, history: bool) -> None:
        if not 0 <= gamma <= 1:
            raise BadInput(f"gamma must be from 0 to 1, got {gamma}.")
        self.model = model
        self.gamma = float(gamma)
        self.full_mdp = SparseMdp.from_model(model)
        self._history: list[Iteration] = []
        self._history_capacity = (
            min(_MAX_HISTORY, max(1, _MAX_HISTORY_VALUES // model.states)) * history
        )

    def build_reduction(self) -> Reduction:
        reduction = reduce_mdp(self.full_mdp, self.gamma)
        legal = self.model.legal
        self.validate_finite(
            reduction.is_unbounded, legal, "from {} a cycle with positive mean reward is reachable"
        )
        self.validate_finite(
            reduction.is_infinite,
            legal,
            "from {} no policy terminates with probability 1, and the reward sum diverges",
        )
        return reduction

    def validate_finite(self, is_infinite: Mask, allowed_actions: Mask, cause: str) -> None:
        """Raise Unsupported if a state in `is_infinite` is reachable by `allowed_actions`."""
        if not is_infinite.any():
            return
        is_reached = is_infinite & find_reachable_states(self.model, allowed_actions)
        if not is_reached.any():
            return
        if self.model.traits.continuing:
            cause = "this is a continuing task, so its reward sum diverges"
        state_description = self.model.describe_state(
            int(np.argmax(is_reached * (1 + self.model.start)))
        )
        raise Unsupported(
            f"no finite value at gamma 1: {cause.format(state_description)}. {_ADVICE}"
        )

    def iterate_sweeps(self, mdp: SparseMdp, tolerance: float) -> Iterator[Estimate]:
        """Yield synchronous sweeps from zero, until the largest change is at most `tolerance`."""
        for values, change in iterate_synchronous_sweeps(mdp, self.gamma):
            yield Estimate(values, 0)
            if change <= tolerance:
                return

    def run_sweeps(self, mdp: SparseMdp, sweeps: int) -> Solution:
        values = np.zeros(self.model.states)
        for values, change in islice(iterate_synchronous_sweeps(mdp, self.gamma), sweeps):
            if not self.record_history([Estimate(values, 0)]) and change == 0:
                break
        return self.build_solution(Estimate(values, 0), sweeps)

    def record_history(self, estimates: Iterable[Estimate]) -> int:
        """Append `estimates` to the history, up to its capacity. Return the number appended."""
        previous_length = len(self._history)
        for estimate in islice(estimates, self._history_capacity - previous_length):
            _, best = compute_action_values(self.model, self.full_mdp, estimate, self.gamma)
            self._history.append(Iteration(estimate.values, best))
        return len(self._history) - previous_length

    def build_solution(self, estimate: Estimate, sweeps: int) -> Solution:
        q, best = compute_action_values(self.model, self.full_mdp, estimate, self.gamma)
        values = estimate.values + 0.0  # Adding 0 turns -0 into 0.
        is_start = self.model.start > 0
        start_value = float(np.average(values[is_start], weights=self.model.start[is_start]))
        is_history_full = 0 < self._history_capacity == len(self._history)
        return Solution(values, q, best, start_value, sweeps, self._history, is_history_full)
