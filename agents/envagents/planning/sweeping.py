"""Sweeps of an MDP or a Markov chain. Sutton and Barto, sections 4.1, 4.4 and 4.5."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from envagents.planning.sparse_mdp import EPSILON, Floats, SparseMdp
from envcommon.numerics.lazy_kernels import compile_lazily, prepare_kernel_input

_MAX_SWEEPS = 5000
# The fixed cost of a sweep, in transitions.
_SWEEP_OVERHEAD = 2000
# Accepted error, relative to the largest value, where rounding keeps it above the tolerance.
_RELATIVE_TOLERANCE = 1e-9


class SweepResult(NamedTuple):
    values: Floats
    error: float | None
    """Upper bound on the absolute error of each value, or None if the sweeps did not converge."""
    sweep_count: int
    rounding_error: float = 0.0
    """Upper bound on the further error that rounding adds to the largest values."""


class _MdpArrays(NamedTuple):
    choice_offsets: NDArray[np.uint32]
    rewards: Floats
    transition_offsets: NDArray[np.uint32]
    next_nodes: NDArray[np.uint32]
    probabilities: Floats


def sweep_until_convergence(
    mdp: SparseMdp,
    gamma: float,
    tolerance: float,
    max_work: float,
    initial_values: Floats | None = None,
) -> SweepResult:
    """Sweep in place until the error is within `tolerance`, or `max_work` transitions are visited.

    The error may be as large as a sweep's change times the expected number of remaining steps. If
    that number has no bound, the result has no `error`.
    """
    arrays = _get_arrays(mdp)
    cost, bonus = _compute_reward_bounds(mdp) if gamma == 1 else (0.0, 0.0)
    max_sweeps = min(_MAX_SWEEPS, max_work / (mdp.transitions.nnz + _SWEEP_OVERHEAD))
    if initial_values is None:
        values = np.zeros(mdp.node_count)
        _initialize_values(arrays, gamma, values)
    else:
        values = initial_values.copy()
    sweep_count = int(initial_values is None)
    while sweep_count < max_sweeps:
        change, scale = _sweep_values(arrays, gamma, values, values)
        sweep_count += 1
        undiscounted_steps = (bonus + scale) / cost if cost > 0 else math.inf
        steps = 1 / (1 - gamma) if gamma < 1 else undiscounted_steps
        if math.isinf(steps):
            if change <= tolerance * scale:
                break
        elif change * steps <= tolerance or change <= 8 * EPSILON * scale:
            rounding_error = EPSILON * scale * steps
            if rounding_error <= max(tolerance, _RELATIVE_TOLERANCE * scale):
                return SweepResult(values, change * steps, sweep_count, rounding_error)
            break
    return SweepResult(values, None, sweep_count)


def sweep_in_place(mdp: SparseMdp, gamma: float, values: Floats, sweep_count: int) -> Floats:
    """Return a copy of `values` after `sweep_count` in-place sweeps."""
    arrays = _get_arrays(mdp)
    values = values.copy()
    for _ in range(sweep_count):
        _sweep_values(arrays, gamma, values, values)
    return values


def iterate_synchronous_sweeps(mdp: SparseMdp, gamma: float) -> Iterator[tuple[Floats, float]]:
    """Yield the values after each sweep from zero, and that sweep's largest change."""
    arrays = _get_arrays(mdp)
    values = np.zeros(mdp.node_count)
    while True:
        previous, values = values, np.empty(mdp.node_count)
        change, _ = _sweep_values(arrays, gamma, previous, values)
        yield values, change


def _get_arrays(mdp: SparseMdp) -> _MdpArrays:
    return _MdpArrays(
        prepare_kernel_input(mdp.choice_offsets, np.uint32),
        prepare_kernel_input(mdp.rewards, np.float64),
        prepare_kernel_input(mdp.transitions.indptr, np.uint32),
        prepare_kernel_input(mdp.transitions.indices, np.uint32),
        prepare_kernel_input(mdp.transitions.data, np.float64),
    )


def _compute_reward_bounds(mdp: SparseMdp) -> tuple[float, float]:
    """Return `cost, bonus` such that every reward is at most `bonus * P(termination) - cost`.

    The expected episode length of a policy with value v is then at most `(bonus - v) / cost`.
    """
    if mdp.can_terminate.all():
        return 0.0, 0.0
    cost = -float(mdp.rewards[~mdp.can_terminate].max())
    termination_probabilities = mdp.compute_termination_probabilities()[mdp.can_terminate]
    return cost, float(
        ((mdp.rewards[mdp.can_terminate] + cost) / termination_probabilities).max(initial=0)
    )


@compile_lazily
def _sweep_values(
    mdp: _MdpArrays, gamma: float, values: Floats, new_values: Floats
) -> tuple[float, float]:
    """Apply v(s) ← max r + γ Σ p(s′) v(s′). Return the largest change and the largest |v|.

    The sweep is in place if `new_values` is `values`. A node without choices has value 0.
    """
    change = 0.0
    scale = 0.0
    for node in range(len(values)):
        best = -np.inf if mdp.choice_offsets[node] < mdp.choice_offsets[node + 1] else 0.0
        for choice in range(mdp.choice_offsets[node], mdp.choice_offsets[node + 1]):
            next_value = 0.0
            for transition in range(
                mdp.transition_offsets[choice], mdp.transition_offsets[choice + 1]
            ):
                next_value += mdp.probabilities[transition] * values[mdp.next_nodes[transition]]
            best = max(best, mdp.rewards[choice] + gamma * next_value)
        change = max(change, abs(best - values[node]))
        scale = max(scale, abs(best))
        new_values[node] = best
    return change, scale


@compile_lazily
def _initialize_values(mdp: _MdpArrays, gamma: float, values: Floats) -> None:
    """Run a first sweep that assigns the current node's value to each node not yet swept.

    From a zero initialization, a value of -2000 would take 2,000 sweeps to reach.
    """
    for node in range(len(values)):
        best = -np.inf
        for choice in range(mdp.choice_offsets[node], mdp.choice_offsets[node + 1]):
            next_value = 0.0
            unswept_probability = 0.0
            for transition in range(
                mdp.transition_offsets[choice], mdp.transition_offsets[choice + 1]
            ):
                if mdp.next_nodes[transition] < node:
                    next_value += mdp.probabilities[transition] * values[mdp.next_nodes[transition]]
                else:
                    unswept_probability += mdp.probabilities[transition]
            if gamma * unswept_probability < 1 - 1e-9:
                best = max(
                    best,
                    (mdp.rewards[choice] + gamma * next_value) / (1 - gamma * unswept_probability),
                )
        values[node] = best if best > -np.inf else 0.0
