"""A run that diverges on an episode's last step does not affect the other runs of its group."""

import numpy as np

import envagents
from envagents.training import resolution


def test_runs_in_one_group_equal_runs_in_separate_groups(embedded, monkeypatch):
    # Offline updates apply at an episode's end, and this time limit ends all lanes at once.
    settings = {
        "env_options": {"states": 101, "max_steps": 50},
        "alpha": 1,
        "gamma": 0.5,
        "initial_value": 1,
        "lambda_": 1,
        "offline": True,
        "episodes": 60,
        "runs": 20,
        "seed": 0,
        "lockstep": True,
        "server": embedded,
    }
    together = envagents.run("predict-td-lambda", "random-walk", **settings)
    monkeypatch.setattr(resolution, "compute_group_size", lambda *_: 1)
    separate = envagents.run("predict-td-lambda", "random-walk", **settings)
    assert separate.config.group_size == 1
    assert 0 < separate.summary["diverged"] < 20
    np.testing.assert_array_equal(together.tables["v"], separate.tables["v"])
