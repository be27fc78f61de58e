"""The base classes of compiled algorithms, and the options that their families share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from envagents.core.agent_info import AgentFamily
from envagents.core.schedules import check_probability, check_step_size, parse_schedule
from envagents.core.task import ModelLoader, Task, TaskProfile
from envagents.runtimes.compiled import exploration
from envagents.runtimes.compiled.learner import FIXED_POLICY, GREEDY, SOFTMAX, Learner, Transition
from envproto.errors import Unsupported
from envproto.options import Option, OptionValue

Alpha = Annotated[
    str | None, Option("Step size: a schedule, 1/n or K/(C+n).", check=check_step_size)
]
Epsilon = Annotated[
    str | None, Option("Probability of a random action: a schedule.", check=check_probability)
]
Temperature = Annotated[
    str | None, Option("Softmax temperature: a schedule.", check=parse_schedule)
]
InitialValue = Annotated[float, Option("Initial table value. Terminal states are 0.", -1e9, 1e9)]
Gamma = Annotated[float | None, Option("Discount. By default the environment's.", 0, 1)]
Lambda = Annotated[float, Option("Trace decay per step, in addition to γ.", 0, 1)]
TraceType = Annotated[
    Literal["accumulating", "replacing"], Option("How a revisit updates a trace.")
]
Visit = Annotated[Literal["first", "every"], Option("Which of an episode's visits count.")]
Offline = Annotated[bool, Option("Accumulate an episode's updates, and apply them at its end.")]
Bounds = Annotated[str | None, Option("Ranges for discretizing a Box: LOW:HIGH,LOW:HIGH,...")]


class KernelSettings(NamedTuple):
    """The options that the runtime implements. A default applies if an algorithm has no value."""

    alpha: str = "0"
    epsilon: str = "0"
    temperature: str = "1"
    initial_value: float = 0.0
    gamma: float | None = None
    exploring_starts: bool = False
    bins: int | None = None
    bounds: str | None = None


class NoMemory(NamedTuple):
    unused: NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True)
class Algorithm(ABC):
    """Subclasses add options as fields, and a static, jitable `learn_transition`."""

    select_action = staticmethod(exploration.choose_action)
    """Selects the first action of an episode, and every action in evaluation."""
    family: ClassVar[AgentFamily] = "control"
    table_name: ClassVar[str] = "q"
    table_holds: ClassVar[str] = "values"
    """Or "preferences", which only rank the actions, or "nothing"."""
    counts_visits: ClassVar[bool] = False
    requires_episodes: ClassVar[bool] = False
    ignores_observations: ClassVar[bool] = False
    """Whether it accepts any observation space, as its actions do not depend on the state."""

    @property
    def unvisited_value(self) -> float | None:
        """The value that marks an entry of the table as never updated, if there is one."""
        return None

    @staticmethod
    @abstractmethod
    def learn_transition(learner: Learner, step: Transition) -> int:
        """Learn from `step`, and return the next action, which is ignored if `step.ended`."""

    def get_behavior(self) -> int:
        return GREEDY

    def get_defaults(self, task: Task) -> dict[str, OptionValue]:
        """Return values for the options that are None. Never use the environment's name."""
        return {}

    def get_model_defaults(self, task: Task, load_model: ModelLoader) -> dict[str, OptionValue]:
        """Return values for the options that are None and depend on the model, if there is one."""
        return {}

    def validate_task(self, task: Task) -> None:
        """Raise Unsupported if the algorithm cannot handle the task."""
        if self.requires_episodes and task.spec.continuing:
            raise Unsupported(
                f"this agent learns at the end of each episode, and {task.spec.name} is a "
                "continuing task with none. Use a TD method."
            )

    def get_kernel_settings(self) -> KernelSettings:
        """Collect the options that the runtime implements, from those that the class declares."""
        declared = {name: getattr(self, name, None) for name in KernelSettings._fields}
        return KernelSettings(
            **{name: value for name, value in declared.items() if value is not None}
        )

    def get_bin_count(self) -> int | None:
        return self.get_kernel_settings().bins

    def get_table_shape(self, task: Task) -> tuple[int, int]:
        return task.states, task.actions

    def get_initial_value(self) -> float:
        return self.get_kernel_settings().initial_value

    def get_initial_row(self, task: Task) -> float | NDArray[np.float64]:
        """Return the initial value of each row of the table: a scalar, or one value per column."""
        return float(self.get_initial_value())

    def get_update_gamma(self) -> float:
        """Return the discount that updates use, which becomes `learner.gamma`."""
        return self.get_kernel_settings().gamma or 0.0

    def upgrade_checkpoint(self, saved: Mapping[str, NDArray[Any]]) -> Mapping[str, NDArray[Any]]:
        """Convert a checkpoint's arrays from an earlier layout of `learner.memory`."""
        return saved

    def create_memory(self, task: Task, lane_count: int) -> tuple[Any, ...]:
        """Create `learner.memory`: a named tuple of arrays with a leading axis of lanes.

        Arrays that are valid for one episode only belong in a nested tuple named `episode`.
        """
        return NoMemory(np.zeros(1, bool))


@dataclass(frozen=True, kw_only=True)
class Tabular(Algorithm):
    gamma: Gamma = None
    initial_value: InitialValue = 0.0
    bins: Annotated[int | None, Option("Bins per dimension of a Box.", 1, 10**6)] = None
    bounds: Bounds = None

    def get_defaults(self, task: Task) -> dict[str, OptionValue]:
        return {"gamma": task.spec.discount}


@dataclass(frozen=True, kw_only=True)
class TabularControl(Tabular):
    """A control method, whose defaults are tuned to a `TaskProfile`."""

    exploring_starts: Annotated[
        bool | None, Option("Start each training episode in a random state, with a random action.")
    ] = None
    update_gamma: Annotated[
        float | None, Option("Discount in updates only. Scores keep --gamma.", 0, 1)
    ] = None

    learning_options: ClassVar[tuple[str, ...]] = ("exploring_starts", "update_gamma")
    """If any of these is given, the others get the book's behavior and the spec's schedules."""

    def get_update_gamma(self) -> float:
        return super().get_update_gamma() if self.update_gamma is None else self.update_gamma

    def get_defaults(self, task: Task) -> dict[str, OptionValue]:
        return super().get_defaults(task) | {"exploring_starts": False}

    def accepts_tuned_defaults(self) -> bool:
        return all(getattr(self, name) is None for name in self.learning_options)

    def get_episode_count(self, profile: TaskProfile) -> int:
        """Return the episodes that the method needs. A larger suggested budget takes precedence."""
        if profile.has_noisy_maximum:
            return 4 * profile.scale_budget(2000)
        if profile.is_hard_and_noisy:
            # Where steps have a cost, the noise must fall below it, or a loop can become greedy.
            return profile.scale_budget(1000, 50_000 if profile.has_free_loops else 200_000)
        if profile.is_hard:
            return profile.scale_budget(200)
        if profile.has_short_episodes and profile.is_stochastic:
            return min(profile.scale_budget(500), 100_000)
        return 0

    def get_tuned_defaults(self, task: Task, profile: TaskProfile) -> dict[str, OptionValue]:
        """Return overrides of `get_defaults`. The default budget is the one `task` suggests."""
        return {
            "exploring_starts": profile.is_hard and profile.allows_exploring_starts,
            "update_gamma": self.choose_update_gamma(profile) if self.gamma is None else None,
        }

    def choose_update_gamma(self, profile: TaskProfile) -> float | None:
        """At γ = 1, bootstrapping through zero-reward steps sustains overestimated values."""
        is_needed = profile.has_free_loops or profile.has_noisy_maximum
        return profile.get_update_gamma() if is_needed else None


@dataclass(frozen=True, kw_only=True)
class Exploring(TabularControl):
    exploration: Annotated[
        Literal["epsilon-greedy", "softmax"] | None,
        Option("How to explore. By default ε-greedy, or softmax if a temperature is given."),
    ] = None
    epsilon: Epsilon = None
    temperature: Temperature = None

    learning_options = (*TabularControl.learning_options, "exploration", "epsilon", "temperature")

    def get_behavior(self) -> int:
        return SOFTMAX if self.exploration == "softmax" else GREEDY

    def get_defaults(self, task: Task) -> dict[str, OptionValue]:
        if self.exploration == "softmax" or (self.temperature and not self.exploration):
            exploration_defaults = {
                "exploration": "softmax",
                "temperature": build_decay_schedule(task, 1, 4),
                "epsilon": "0",
            }
        elif self.temperature:
            raise Unsupported("--temperature has no effect with --exploration epsilon-greedy.")
        else:
            exploration_defaults = {
                "exploration": "epsilon-greedy",
                "epsilon": self.get_default_epsilon(task),
            }
        return super().get_defaults(task) | exploration_defaults

    def get_default_epsilon(self, task: Task) -> str:
        return build_decay_schedule(task, 1, 5)


@dataclass(frozen=True, kw_only=True)
class Control(Exploring):
    alpha: Alpha = None

    learning_options = (*Exploring.learning_options, "alpha")
    is_off_policy: ClassVar[bool] = False
    """Its targets are the greedy policy's, so exploration does not bias its values."""

    def get_defaults(self, task: Task) -> dict[str, OptionValue]:
        return super().get_defaults(task) | {"alpha": self.get_default_alpha(task)}

    def get_default_alpha(self, task: Task) -> str:
        return build_harmonic_schedule(task, 20 * self.get_alpha_duration())

    def get_alpha_duration(self) -> int:
        """Return how many times longer than Q-learning's the default step size lasts."""
        return 1

    def get_tuned_alpha_duration(self) -> float:
        """Return the same ratio for the step sizes that are tuned to a profile."""
        return self.get_alpha_duration()

    def get_tuned_defaults(self, task: Task, profile: TaskProfile) -> dict[str, OptionValue]:
        tuned = super().get_tuned_defaults(task, profile)
        duration = self.get_tuned_alpha_duration()
        if profile.has_small_margin:
            duration = max(duration, 1) / 3
        if profile.has_noisy_maximum:
            tuned["alpha"] = build_harmonic_schedule(task, math.ceil(10 * duration))
        elif task.spec.players and self.is_off_policy:
            # The opponent's exploration makes targets noisy, and only it leads to the states that
            # a best response would choose. So steps are small, and ε stays high.
            numerator = math.ceil(20 * duration)
            tuned["alpha"] = f"{numerator}/({4 * numerator}+n)"
            tuned["epsilon"] = build_decay_schedule(task, 1, 1.2)
        elif profile.is_noisy and tuned["exploring_starts"] and not self.is_off_policy:
            # A path without risk can be hundreds of steps long, and is optimal only at a tiny ε.
            numerator = math.ceil(300 * duration)
            tuned["alpha"] = f"{numerator}/({5 * numerator}+n)"
            tuned["epsilon"] = build_decay_schedule(task, 0.05, 8)
        elif profile.is_hard:
            # A bias decays as n^(−K/T) over a horizon of T steps, so K must be of the order of T.
            numerator = math.ceil(100 * duration)
            tuned["alpha"] = (
                f"{numerator}/({4 * numerator if profile.is_stochastic else numerator}+n)"
            )
            tuned["epsilon"] = (
                build_decay_schedule(task, 1, 3)
                if self.is_off_policy
                else build_decay_schedule(task, 0.2, 5)
            )
        elif profile.has_short_episodes and profile.is_stochastic:
            numerator = math.ceil(5 * duration)
            tuned["alpha"] = f"{numerator}/({numerator}+n)"
        elif self.is_off_policy and profile.is_large_and_deterministic:
            # The targets have no noise, and a value that lags on a long path leaves a greedy loop.
            tuned["alpha"] = build_harmonic_schedule(task, math.ceil(60 * duration))
        return tuned


@dataclass(frozen=True, kw_only=True)
class Prediction(Tabular):
    alpha: Alpha = "3/n"
    policy: Annotated[
        str,
        Option(
            "The policy to evaluate: random, one that the environment names, or a run directory."
        ),
    ] = "random"

    family: ClassVar[AgentFamily] = "prediction"
    table_name: ClassVar[str] = "v"

    def get_behavior(self) -> int:
        return FIXED_POLICY

    def get_table_shape(self, task: Task) -> tuple[int, int]:
        return task.states, 1


@dataclass(frozen=True, kw_only=True)
class BanditAlgorithm(Algorithm):
    initial_value: InitialValue = 0.0

    family: ClassVar[AgentFamily] = "bandit"

    def validate_task(self, task: Task) -> None:
        if task.states != 1:
            raise Unsupported(
                f"this agent is for bandits, which have one state, and {task.spec.name} has "
                f"{task.states:,}. Try qlearning."
            )


def count_episodes_for_returns(profile: TaskProfile) -> int:
    """Return the episodes needed where sampled returns must rank close actions."""
    return 3 * profile.scale_budget(1500, 70_000) if profile.is_hard_and_noisy else 0


def build_harmonic_schedule(task: Task, updates: int) -> str:
    """Return a step size that is steady for about `updates` updates, then decays as 1/n.

    Reward noise causes overestimation. A discount below 1 makes such errors decay, but at γ = 1
    bootstrapping sustains them. So an undiscounted task starts with a smaller step size if it is
    noisy, as a high suggested budget per state indicates. That slows the propagation of values,
    so the reduction is limited by the number of actions in the maximum.
    """
    spec = task.spec
    initial_alpha = 1.0
    if not (spec.continuing or spec.discount < 1):
        inverse_noise = 10 * task.states / max(1, spec.suggested_budget)
        initial_alpha = min(1.0, max(inverse_noise, 1 / max(4, task.actions)))
    return f"{updates}/({round(updates / initial_alpha)}+n)"


def build_decay_schedule(task: Task, start: float, e_folds: float) -> str:
    """Return a schedule that decays by e^`e_folds` over the environment's suggested budget."""
    return f"exp:{start:g},{e_folds / max(1, task.spec.suggested_budget):.3g}"
