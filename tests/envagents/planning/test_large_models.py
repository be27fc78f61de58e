"""Models large enough that sweeps replace factorizations, or the reverse."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import envclient
from envagents.planning.methods import (
    evaluate_policy,
    policy_iteration,
    random_policy,
    value_iteration,
)


def load_model(env, **options):
    with envclient.connect("embedded") as client:
        return client.model(env, options)


def compute_backup(model, values, gamma):
    """Return [state, action]: the Bellman backup, with -inf for illegal actions."""
    pairs = np.repeat(np.arange(model.counts.size), model.counts.ravel())
    transitions = csr_array(
        (model.probabilities * ~model.terminals, (pairs, model.next_states)),
        (model.counts.size, model.states),
    )
    rewards = np.bincount(pairs, model.probabilities * model.rewards, model.counts.size)
    q = (rewards + gamma * transitions @ values).reshape(model.counts.shape)
    return np.where(model.legal, q, -np.inf)


def assert_bellman_optimal(model, values, gamma):
    is_active = model.legal.any(axis=1)
    expected = compute_backup(model, values, gamma).max(axis=1)
    np.testing.assert_allclose(values[is_active], expected[is_active], rtol=0, atol=1e-10)


@pytest.fixture(scope="module")
def random_model():
    """20,000 states with random successors, whose LU factors would be dense."""
    rng = np.random.default_rng(0)
    rows = (
        f"s{state},a{action},s{rng.integers(20_000)},0.5,{rng.normal():.3f}\n"
        for state in range(20_000)
        for action in (0, 0, 1, 1)
    )
    return load_model("mdp", table="state,action,next_state,probability,reward\n" + "".join(rows))


@pytest.mark.parametrize("solve", [value_iteration, policy_iteration])
def test_random_graph_satisfies_the_optimality_equation(random_model, solve):
    assert_bellman_optimal(random_model, solve(random_model, 0.9).values, 0.9)


def test_random_graph_satisfies_the_expectation_equation(random_model):
    values = evaluate_policy(random_model, random_policy(random_model), 0.9).values
    expected = compute_backup(random_model, values, 0.9).mean(axis=1)
    np.testing.assert_allclose(values, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("gamma", [0.99, 1])
def test_policy_iteration_solves_a_large_slippery_grid(gamma):
    rows = ["S" + "." * 179, *["." * 180] * 178, "." * 179 + "G"]
    model = load_model("gridworld", map="\n".join(rows), slip=0.2)
    solution = policy_iteration(model, gamma)
    assert_bellman_optimal(model, solution.values, gamma)
    assert solution.start_value == pytest.approx(value_iteration(model, gamma).start_value)


def test_value_iteration_sweep_count_does_not_grow_with_a_corridor():
    sweep_counts = []
    for length in (2000, 20_000):
        rows = ["S" + "." * (length - 1), "." * (length - 1) + "G"]
        model = load_model("gridworld", map="\n".join(rows), slip=0.2)
        solution = value_iteration(model, 1)
        assert_bellman_optimal(model, solution.values, 1)
        sweep_counts.append(solution.sweeps)
    assert sweep_counts[1] <= sweep_counts[0]
