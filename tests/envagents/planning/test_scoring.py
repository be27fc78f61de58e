import subprocess
import sys

import numpy as np
import pytest

from envagents.planning import scoring
from envagents.planning.methods import random_policy
from envagents.planning.scoring import greedy_values, optimal_value, policy_values
from envproto.errors import BadInput
from envserver.environments.gridworld import build_cliff, build_gridworld
from envserver.environments.jumps import build_gridworld_jumps


def build_one_hot_table(actions):
    return np.eye(4)[actions]


@pytest.mark.parametrize("horizon", [1000, 10**12])
def test_cyclic_policy_accumulates_rewards_until_time_limit(horizon):
    edge = build_one_hot_table([1] * 35 + [2] + [0] * 12)
    q = np.stack([edge, build_one_hot_table([3] * 48), build_one_hot_table([1] * 48), edge])
    assert greedy_values(build_cliff(), q, 1, horizon).tolist() == [
        -13,
        -horizon,
        -100 * horizon,
        -13,
    ]


def test_partial_cycle_is_truncated_at_time_limit():
    model = build_gridworld("S......C\nG#######")
    cycle_count, remainder = divmod(1_000_003, 7)
    assert greedy_values(model, build_one_hot_table([1] * 16)[None], 1, 1_000_003) == [
        -106 * cycle_count - remainder
    ]


def test_zero_table_has_value_of_random_policy():
    expected = -(4 * 14 + 6 * 20 + 2 * 22 + 2 * 18) / 14
    assert greedy_values(build_gridworld(), np.zeros((3, 16, 4)), 1, 1000) == pytest.approx(
        [expected] * 3
    )


def test_score_is_bit_identical_individually_and_batched():
    q = np.random.default_rng(0).integers(2, size=(20, 48, 4)).astype(float)
    individual_scores = [greedy_values(build_cliff(), table[None], 1, 1000)[0] for table in q]
    assert greedy_values(build_cliff(), q, 1, 1000).tolist() == individual_scores


def test_horizon_shorter_than_optimal_path_changes_optimum():
    assert [optimal_value(build_cliff(), 1, horizon) for horizon in (5, 13, 10**9)] == [
        -5,
        -13,
        -13,
    ]


def test_unreachable_states_do_not_prevent_convergence():
    assert optimal_value(build_gridworld("S.G#.."), 1, 10**12) == -2


def test_continuing_task_has_no_undiscounted_score():
    model = build_gridworld_jumps()
    assert greedy_values(model, np.zeros((1, 25, 4)), 1, 0) is None
    assert optimal_value(model, 1, 0) is None
    assert policy_values(model, random_policy(model), 1) is None


def test_exceeding_work_limit_returns_none(monkeypatch):
    monkeypatch.setattr(scoring, "_MAX_PROPAGATION_WORK", 1000)
    monkeypatch.setattr(scoring, "_MAX_SWEEP_WORK", 1000)
    assert greedy_values(build_cliff(), np.zeros((1, 48, 4)), 1, 1000) is None
    assert optimal_value(build_cliff(), 1, 1000) is None


def test_nan_table_returns_none():
    assert greedy_values(build_cliff(), np.full((1, 48, 4), np.nan), 1, 1000) is None


def test_table_shape_mismatch_is_rejected():
    with pytest.raises(BadInput, match="shape"):
        greedy_values(build_cliff(), np.zeros((1, 16, 4)), 1, 1000)


def test_run_command_does_not_import_sparse_solvers():
    script = "import sys, envagents.cli.run, envagents.cli.training; print('scipy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_scoring_small_model_does_not_import_sparse_solvers():
    script = (
        "import sys; from envagents.planning.scoring import *;"
        "from envserver.environments.gridworld import build_cliff; model = build_cliff();"
        "greedy_values(model, model.legal[None] * 0.0, 1, 1000); optimal_value(model, 1, 1000);"
        "assert policy_values(model, model.legal / 4, 1) is not None;"
        "assert 'envagents.planning.methods' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
