"""A run's result depends on its seed and its run index alone."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import envagents
from envagents.registry import get_agent_registry
from envagents.training.strategy_selector import StrategySelector
from relay import Relay

BANDIT_AGENTS = [
    a.name for a in get_agent_registry().list_plugins() if a.summary.startswith("Bandits")
]
TABULAR_AGENTS = sorted(
    set(get_agent_registry().list_names()) - {*BANDIT_AGENTS, "linear-sarsa", "pqn"}
)


def extract_bytes(run, run_count=None):
    arrays = {
        **run.tables,
        **{f"curve {n}": c for n, c in run.curves.items() if n != "x"},
        **run.scores,
    }
    return {name: array[:run_count].tobytes() for name, array in arrays.items()}


@st.composite
def generate_map_options(draw):
    rows = draw(st.integers(1, 4))
    columns = draw(st.integers(2, 5))
    other_cells = st.lists(
        st.sampled_from("....#HCSG"), min_size=rows * columns - 2, max_size=rows * columns - 2
    )
    cells = "".join(draw(st.permutations(["S", "G", *draw(other_cells)])))
    return {
        "map": "\n".join(cells[index : index + columns] for index in range(0, len(cells), columns)),
        "slip": draw(st.sampled_from([0, 0.3])),
        "max_steps": draw(st.integers(1, 40)),
    }


BUDGETS = st.builds(dict, episodes=st.integers(1, 60)) | st.builds(dict, steps=st.integers(1, 1500))
ARMS = st.builds(dict, arms=st.integers(1, 30), drift=st.sampled_from([0, 0.1]))
SEEDS = st.integers(0, 2**64 - 1)


def assert_same_in_lockstep(client, agent, env, **arguments):
    selectors = []

    class ScheduledSelector(StrategySelector):
        """Replaces timing by a schedule: three round trips of run-ahead, then one of lockstep."""

        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.is_speculating = True
            self.round_trip_count = 0
            self.steps_ahead = 0.0

        def record_round_trip(self, was_speculative, steps_per_lane, *_):
            if not self.round_trip_count:
                selectors.append(self)
            self.steps_ahead += steps_per_lane * was_speculative
            self.round_trip_count += 1
            self.is_speculating = self.round_trip_count % 4 != 3

    with (
        mock.patch("envagents.training.loop.StrategySelector", ScheduledSelector),
        mock.patch("envagents.training.trainer.StrategySelector", ScheduledSelector),
    ):
        ahead = envagents.run(agent, env, server=client, **arguments)
        assert selectors and all(selector.steps_ahead > 0 for selector in selectors)
        selectors.clear()
        lockstep = envagents.run(agent, env, server=client, lockstep=True, **arguments)
        assert not selectors
    assert extract_bytes(ahead) == extract_bytes(lockstep)
    assert ahead.summary["steps"] == lockstep.summary["steps"]


@pytest.mark.parametrize("agent", TABULAR_AGENTS)
@settings(max_examples=6)
@given(
    grid=generate_map_options(),
    budget=BUDGETS,
    seed=SEEDS,
    runs=st.integers(1, 4),
    use_softmax=st.booleans(),
)
@example(
    grid={"map": "S.C\n..G", "slip": 0.3},
    budget={"episodes": 60},
    seed=0,
    runs=3,
    use_softmax=False,
)
def test_run_ahead_equals_lockstep_on_random_maps(
    embedded, agent, grid, budget, seed, runs, use_softmax
):
    has_choice = hasattr(get_agent_registry().load(agent), "exploration")
    options = {"temperature": "exp:2,0.05"} if use_softmax and has_choice else {}
    arguments = {"env_options": grid, "seed": seed, "runs": runs, "eval_episodes": 3}
    assert_same_in_lockstep(embedded, agent, "gridworld", **arguments, **budget, **options)


@pytest.mark.parametrize("agent", BANDIT_AGENTS)
@settings(max_examples=4)
@given(steps=st.integers(1, 1200), seed=SEEDS, arms=ARMS)
@example(steps=300, seed=0, arms={"arms": 40})
@example(steps=300, seed=0, arms={"drift": 0.1, "rewards": "bernoulli"})
def test_run_ahead_equals_lockstep_on_bandits(embedded, agent, steps, seed, arms):
    arguments = {"env_options": arms, "steps": steps, "seed": seed, "runs": 3}
    assert_same_in_lockstep(embedded, agent, "bandit", **arguments)


@pytest.mark.parametrize(
    ("agent", "env", "options"),
    [
        ("qlearning", "gambler", {"episodes": 300}),
        ("sarsa", "tictactoe", {"episodes": 300}),
        ("mc", "blackjack", {"episodes": 500, "exploring_starts": True}),
        ("predict-td", "blackjack", {"episodes": 500, "policy": "stick-on-20"}),
        ("actor-critic", "tictactoe", {"episodes": 100}),
        ("sarsa", "gridworld-jumps", {"steps": 3000, "epsilon": "linear:1,0,2000"}),
    ],
)
def test_run_ahead_equals_lockstep_on_games(embedded, agent, env, options):
    assert_same_in_lockstep(embedded, agent, env, seed=1, runs=2, **options)


@pytest.mark.parametrize("env", ["cliff", "tictactoe"])
def test_run_0_is_independent_of_run_count_and_transport(embedded, remote, env):
    results = [
        extract_bytes(
            envagents.run("qlearning", env, episodes=200, seed=5, runs=runs, server=server), 1
        )
        for server in (embedded, remote)
        for runs in (1, 64)
    ]
    assert results[1:] == results[:-1]


@pytest.mark.slow
def test_doom_run_0_is_independent_of_run_count(embedded, remote):
    arguments = {"episodes": 20, "eval_episodes": 5, "seed": 5}
    alone = envagents.run("qlearning", "doom-basic", server=embedded, **arguments)
    among = envagents.run("qlearning", "doom-basic", server=remote, runs=3, **arguments)
    assert extract_bytes(alone) == extract_bytes(among, 1)


def test_memory_limited_groups_equal_a_single_group(embedded, monkeypatch):
    arguments = {"episodes": 50, "runs": 10, "seed": 5, "server": embedded}
    together = envagents.run("qlearning", "tictactoe", **arguments)
    monkeypatch.setenv("ENVSERVER_AGENT_MEMORY_MB", "1")
    grouped = envagents.run("qlearning", "tictactoe", **arguments)
    assert grouped.config.group_size < 4
    assert extract_bytes(grouped) == extract_bytes(together)


def test_concurrent_groups_equal_a_single_group(remote):
    arguments = {"episodes": 20, "eval_episodes": 2, "seed": 5, "server": remote}
    many = envagents.run("qlearning", "gridworld", runs=2048, **arguments)
    fewer = envagents.run("qlearning", "gridworld", runs=500, **arguments)
    assert len(many.config.list_groups()) > len(fewer.config.list_groups()) == 1
    assert extract_bytes(many, 500) == extract_bytes(fewer)


def test_adjacent_seeds_produce_distinct_runs(embedded):
    runs = [
        envagents.run("sarsa", "cliff", episodes=5, runs=50, seed=s, server=embedded)
        for s in (0, 1)
    ]
    tables = np.concatenate([run.tables["q"] for run in runs])
    assert len({table.tobytes() for table in tables}) == 100


@pytest.mark.parametrize("lockstep", [False, True])
def test_repeated_disconnections_do_not_change_results(server, remote, lockstep):
    arguments = {"steps": 400 if lockstep else 10_000, "runs": 2, "seed": 3, "eval_episodes": 0}
    arguments["lockstep"] = lockstep
    with Relay(server.port, drop_probability=0.02, seed=1) as relay:
        disturbed = envagents.run("sarsa", "cliff", server=relay.address, **arguments)
    assert relay.drop_counts["request"] and relay.drop_counts["reply"]
    assert extract_bytes(disturbed) == extract_bytes(
        envagents.run("sarsa", "cliff", server=remote, **arguments)
    )


def test_single_qlearning_run_averages_40_steps_per_round_trip(remote):
    arguments = {"episodes": 5000, "alpha": 0.5, "epsilon": 0.1, "seed": 0}
    summary = envagents.run("qlearning", "cliff", server=remote, **arguments).summary
    assert summary["steps"] >= 40 * summary["round_trips"]


@pytest.mark.parametrize("agent", ["ucb", "thompson"])
def test_pull_all_averages_40_steps_per_round_trip_with_equal_arms(remote, agent):
    arguments = {"env_options": {"means": "1,1,1"}, "steps": 20_000, "seed": 0}
    summary = envagents.run(agent, "bandit", server=remote, **arguments).summary
    assert summary["steps"] >= 40 * summary["round_trips"]
