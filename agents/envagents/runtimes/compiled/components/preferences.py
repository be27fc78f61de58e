"""Softmax policies over action preferences, which the learner stores in `q`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, override

import numpy as np
from numpy.typing import NDArray

from envagents.core.schedules import parse_schedule
from envagents.core.task import Task, TaskProfile
from envagents.runtimes.compiled.algorithm import TabularControl, build_decay_schedule
from envagents.runtimes.compiled.exploration import compute_probabilities, get_max_value
from envagents.runtimes.compiled.learner import (
    SOFTMAX,
    Learner,
    Record,
    Table,
    Transition,
    create_record_dtype,
    record_update,
    store_value,
)
from envcommon.numerics.jit import jitable
from envproto.errors import BadInput, quote_value
from envproto.options import Option, OptionValue, parse_number

PreferenceAlpha = Annotated[
    str | None, Option("Step size of the preferences: a schedule.", check=parse_schedule)
]
CRITIC = create_record_dtype(mean_square="f8", updates="i8")
_CRITIC_ALPHA = 0.1
_MIN_DIVISOR = 0.02
"""Bounds 1 / π(a|s), and so the variance of a natural gradient step."""
_MAX_PREFERENCE_GAP = 9.0
"""An action keeps about e^-9 of the best one's probability, so that it can recover."""


@jitable
def update_preferences(learner: Learner, state: int, action: int, scale: float) -> None:
    """Apply H(s,b) ← H(s,b) + scale · (1[b = action] − π(b|s)), or scale · ∇ln π(action|s)."""
    compute_probabilities(learner, state)
    policy = learner.action_weights
    for other_action in range(len(policy)):
        gradient = (1.0 if other_action == action else 0.0) - policy[other_action]
        store_value(learner, state, other_action, learner.q[state, other_action] + scale * gradient)


@jitable
def update_policy(learner: Learner, state: int, action: int, scale: float) -> None:
    """Apply `update_preferences`, or the natural gradient step H(s,a) ← H(s,a) + scale / π(a|s).

    Unlike the natural gradient, the ordinary one vanishes for an improbable action of any value.
    """
    if not learner.options.natural_gradient:
        update_preferences(learner, state, action, scale)
        return
    compute_probabilities(learner, state)
    learner.q[state, action] += scale / max(learner.action_weights[action], _MIN_DIVISOR)
    max_preference = get_max_value(learner, state)
    for other_action in range(len(learner.action_weights)):
        store_value(
            learner,
            state,
            other_action,
            max(learner.q[state, other_action] - max_preference, -_MAX_PREFERENCE_GAP),
        )


@jitable
def update_critic(
    learner: Learner, v: Table, critics: Record, step: Transition, target: float, is_first: bool
) -> float:
    """Apply δ = target − V(s); V(s) ← V(s) + β δ.

    Args:
        learner: Supplies β and the `normalize` option.
        v: The state values.
        critics: The running mean square of δ: one record for all states, or one per state.
        step: The transition from s.
        target: The new estimate of V(s).
        is_first: Whether `step` begins an episode. An exploring start's action is not the
            policy's, so it leaves V unchanged.

    Returns:
        δ, divided by its running root mean square if `normalize` is set.
    """
    old_value = v[step.state]
    td_error: float = target - old_value
    if not (is_first and learner.settings.exploring_starts):
        v[step.state] += learner.options.critic_alpha * td_error
    record_update(learner, step, target, old_value, v[step.state])
    if learner.options.normalize:
        critic = critics[step.state if learner.options.natural_gradient else 0]
        critic.updates += 1
        critic.mean_square += (td_error * td_error - critic.mean_square) / min(critic.updates, 1000)
        return td_error / math.sqrt(critic.mean_square) if critic.mean_square else 0.0
    return td_error


def parse_initial_policy(text: str) -> NDArray[np.float64]:
    """Parse positive, comma-separated probabilities that add up to 1."""
    probabilities = np.array([parse_number(field) for field in text.split(",")])
    if probabilities.min() <= 0 or abs(probabilities.sum() - 1) > 1e-3:
        raise BadInput(
            f"got {quote_value(text)}; expected positive probabilities that add up to 1."
        )
    return probabilities


@dataclass(frozen=True, kw_only=True)
class PolicyGradient(TabularControl):
    alpha: PreferenceAlpha = None
    critic_alpha: Annotated[
        float | None, Option("Step size of V. 0 keeps the baseline fixed.", 0, 1)
    ] = None
    normalize: Annotated[
        bool | None, Option("Divide δ by its running root mean square. On unless --alpha is given.")
    ] = None
    natural_gradient: Annotated[
        bool | None, Option("Step H(s,a) by α δ / π(a|s), and normalize δ in each state.")
    ] = None
    initial_policy: Annotated[
        str | None,
        Option("Initial probability of each action, such as 0.9,0.1.", check=parse_initial_policy),
    ] = None

    table_holds: ClassVar[str] = "preferences"
    learning_options = (
        *TabularControl.learning_options,
        "alpha",
        "critic_alpha",
        "normalize",
        "natural_gradient",
    )

    @override
    def get_behavior(self) -> int:
        return SOFTMAX

    @override
    def validate_task(self, task: Task) -> None:
        super().validate_task(task)
        if self.initial_policy and len(parse_initial_policy(self.initial_policy)) != task.actions:
            raise BadInput(
                f"initial_policy is {quote_value(self.initial_policy)}; expected {task.actions} "
                "probabilities, one per action."
            )

    @override
    def get_initial_row(self, task: Task) -> float | NDArray[np.float64]:
        if self.initial_policy is None:
            return super().get_initial_row(task)
        return np.log(parse_initial_policy(self.initial_policy))

    @override
    def get_defaults(self, task: Task) -> dict[str, OptionValue]:
        # Without normalization, no single step size suits both rewards of 1 and of 1,000.
        return super().get_defaults(task) | {
            "alpha": "0.05",
            "critic_alpha": _CRITIC_ALPHA,
            "normalize": self.alpha is None,
            "natural_gradient": False,
        }

    @override
    def get_episode_count(self, profile: TaskProfile) -> int:
        min_count = 0 if profile.has_short_episodes else profile.scale_budget(100)
        if profile.is_hard_and_noisy:
            min_count = profile.scale_budget(1500, 100_000)
        return max(super().get_episode_count(profile), min_count)

    @override
    def get_tuned_defaults(self, task: Task, profile: TaskProfile) -> dict[str, OptionValue]:
        tuned = super().get_tuned_defaults(task, profile)
        if profile.has_noisy_maximum:
            tuned |= {"alpha": "0.02", "critic_alpha": 0.02}
        elif profile.is_hard:
            start, e_folds = (0.1, 3) if profile.is_noisy else (0.04, 2)
            tuned |= {"alpha": build_decay_schedule(task, start, e_folds), "natural_gradient": True}
        return tuned

    @override
    def upgrade_checkpoint(self, arrays: Mapping[str, NDArray[Any]]) -> Mapping[str, NDArray[Any]]:
        """Add the state axis to a checkpoint that has one mean square per run."""
        critics = arrays["memory.critic"]
        return {**arrays, "memory.critic": critics.reshape(len(critics), -1)}

    def allocate_critic(self, task: Task, lane_count: int) -> tuple[Table, Record]:
        critics = np.zeros((lane_count, task.states if self.natural_gradient else 1), CRITIC)
        return np.full((lane_count, task.states), self.initial_value), critics
