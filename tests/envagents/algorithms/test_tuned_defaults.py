"""Defaults derived from the model, on tasks where the spec's schedules do not learn."""

import numpy as np
import pytest

import envagents
from envagents.planning.methods import evaluate_policy
from envagents.planning.scoring import greedy_values
from envagents.storage.config import RunConfig
from envagents.training.resolution import resolve_run

GOAL_ONLY = {"step_reward": 0, "goal_reward": 1}
SPARSE_LAKE = GOAL_ONLY | {
    "map": "S..H....\n.H....H.\n...H....\nH....H..\n..H....H\n....H...\n.H....H.\n...H...G"
}
SLIPPERY_LAKE = GOAL_ONLY | {"map": "S....\n...H.\n.H...\n.....\n..H.G", "slip": 0.5}
# On both maps the safest path is slow: it pushes against a wall until a slip moves the agent.
COSTLY_HOLES = {"map": "S..H.\n.#...\n...H.\nH.H..\n....G", "slip": 0.2, "hole_reward": -100}
NARROW_LAKE = GOAL_ONLY | {"map": "S....\n.H...\n...H.\nH....\n....G", "slip": 0.2}
SLIPPERY_MAZE = GOAL_ONLY | {
    "map": "S..#.#..\n.#.#.#..\n.#......\n#......#\n##......\n##..###.\n#.#...##\n..#....G",
    "slip": 0.5,
}
WALLED_MAZE = GOAL_ONLY | {"map": "S.#...\n..#.#.\n....#.\n.##.#.\n....#G"}


def compute_score(client, agent, env, env_options=None, run_count=4):
    """Return the mean value, normalized to 0 for the random policy and 1 for the optimum."""
    run = envagents.run(
        agent,
        env,
        env_options=env_options or {},
        runs=run_count,
        seed=0,
        eval_episodes=0,
        server=client,
    )
    exact, model = run.summary["exact"], client.model(env, env_options)
    equal_values = np.zeros((1, *model.counts.shape))
    random_value = greedy_values(model, equal_values, exact["gamma"], run.spec.max_steps)[0]
    return (exact["mean_value"] - random_value) / (exact["optimum"] - random_value)


def resolve_config(client, agent, env="gridworld", **settings):
    return resolve_run(client, RunConfig(agent=agent, env=env, seed=0, **settings)).config


@pytest.mark.parametrize("agent", ["qlearning", "sarsa", "mc", "actor-critic", "mc-off-policy"])
@pytest.mark.parametrize("env_options", [SPARSE_LAKE, WALLED_MAZE], ids=["lake", "maze"])
def test_agent_is_near_optimal_with_sparse_rewards(embedded, agent, env_options):
    assert compute_score(embedded, agent, "gridworld", env_options) >= 0.9


@pytest.mark.parametrize(
    "agent",
    [
        "sarsa",
        *(
            pytest.param(agent, marks=pytest.mark.slow)
            for agent in ("expected-sarsa", "double-qlearning", "mc", "actor-critic", "dyna-q")
        ),
        "prioritized-sweeping",
    ],
)
def test_agent_is_near_optimal_with_stochastic_transitions(embedded, agent):
    assert compute_score(embedded, agent, "gridworld", SLIPPERY_LAKE, run_count=2) >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("env_options", [COSTLY_HOLES, SLIPPERY_MAZE], ids=["holes", "maze"])
def test_off_policy_monte_carlo_does_not_end_on_a_loop(embedded, env_options):
    assert compute_score(embedded, "mc-off-policy", "gridworld", env_options, run_count=2) >= 0.8


@pytest.mark.slow
def test_exploring_starts_do_not_bias_the_critic(embedded):
    assert compute_score(embedded, "actor-critic", "gridworld", NARROW_LAKE, run_count=2) >= 0.9


@pytest.mark.parametrize("agent", ["reinforce", "mc-off-policy"])
@pytest.mark.parametrize("env", ["cliff", "windy", "maze"])
def test_episodic_method_learns_a_grid_with_long_episodes(embedded, agent, env):
    assert compute_score(embedded, agent, env) >= 0.8


@pytest.mark.parametrize("agent", ["dyna-q", "prioritized-sweeping"])
def test_planner_learns_blackjack(embedded, agent):
    assert compute_score(embedded, agent, "blackjack", run_count=1) >= 0.9


@pytest.mark.slow
def test_qlearning_learns_gymnasiums_blackjack(embedded):
    run = envagents.run("qlearning", "gym:Blackjack-v1", seed=0, eval_episodes=0, server=embedded)
    q = run.tables["q"][0].reshape(32, 11, 2, 2)  # Total, dealer's card, usable ace, action.
    hard, soft = (q[12:22, 1:, ace].reshape(100, 2) for ace in (0, 1))
    actions = np.concatenate([hard, soft, q[21, 1:, 1], [[1, 0]]]).argmax(axis=1)
    actual = evaluate_policy(embedded.model("blackjack"), np.eye(2)[actions], gamma=1).start_value
    assert actual > -0.0431 - 0.015


@pytest.mark.parametrize(
    ("agent", "options"),
    [
        ("qlearning", {"alpha": 0.5}),
        ("sarsa", {"epsilon": 0.1}),
        ("mc-off-policy", {"epsilon": 0.3}),
        ("reinforce", {"alpha": 0.01}),
    ],
)
def test_learning_flag_disables_all_tuned_options(embedded, agent, options):
    tuned_names = ("exploring_starts", "update_gamma", "recency", "bootstrap_truncated")
    tuned = resolve_config(embedded, agent, env_options=SPARSE_LAKE).options
    assert tuned["exploring_starts"] and tuned["update_gamma"] < tuned["gamma"] == 1
    config = resolve_config(embedded, agent, env_options=SPARSE_LAKE, options=options)
    assert not any(config.options.get(name) for name in (*tuned_names, "natural_gradient"))
    assert config.episodes == embedded.spec("gridworld", SPARSE_LAKE).suggested_budget


def test_defaults_do_not_depend_on_the_server_run_count_or_budget(embedded, remote):
    expected = resolve_config(embedded, "sarsa", env_options=SLIPPERY_LAKE)
    actual = resolve_config(remote, "sarsa", env_options=SLIPPERY_LAKE, runs=900, episodes=7)
    assert actual.options == expected.options


def test_stored_options_resolve_to_themselves(embedded):
    stored = resolve_config(embedded, "reinforce", env_options=SLIPPERY_LAKE)
    assert resolve_run(embedded, stored).config == stored


def test_update_gamma_keeps_the_optimal_policy(embedded):
    # With a favorable coin, small stakes are optimal, and a discount of 0.99 prefers large ones.
    config = resolve_config(embedded, "qlearning", "gambler", env_options={"heads": "0.55"})
    assert (config.options["update_gamma"] or 1) > 0.99


def test_easy_environment_keeps_its_suggested_budget(embedded):
    config = resolve_config(embedded, "qlearning", "cliff")
    assert config.episodes == 500
    assert not config.options["exploring_starts"]


def test_qlearning_finds_the_shortest_path_on_a_large_deterministic_map(embedded):
    rows = """
        S........C#C
        ###.#..#.##.
        .##.......#.
        #...#.......
        ....#C##...#
        ...CC.#.....
        ...#.#...#..
        .#.#..C.....
        ............
        ..#C.###....
        C#..........
        ##.....#..#G
    """
    run = envagents.run(
        "qlearning",
        "gridworld",
        env_options={"map": rows},
        runs=30,
        seed=0,
        eval_episodes=0,
        server=embedded,
    )
    manhattan_distance = 22
    assert run.scores["exact_value"].tolist() == [-manhattan_distance] * 30
