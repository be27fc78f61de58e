"""The description of an environment that an agent receives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from envproto.model import FiniteMdp
    from envproto.spec import Spec

type ModelLoader = Callable[[], FiniteMdp | None]


@dataclass(slots=True)
class RunClock:
    """The position of one Python agent in its run. The runtime advances it."""

    episodes: int = 0
    steps: int = 0
    is_evaluating: bool = False


@dataclass(frozen=True)
class Task:
    """An environment's spec, and the ranges of its state and action indices."""

    spec: Spec
    states: int
    """The number of state indices, or 0 if states are the raw observations."""
    actions: int
    """The number of action indices, or 0 if actions are values of `spec.action_space`."""
    digits: tuple[int, ...] = ()
    """The size of each dimension of an observation. `states` is their product."""
    is_binned: bool = False
    """Whether every dimension is a discretized Box dimension."""

    _gamma: float | None = field(default=None, kw_only=True, repr=False)
    clock: RunClock = field(default_factory=RunClock, kw_only=True, repr=False, compare=False)

    @property
    def gamma(self) -> float:
        """A Python agent's discount: `--gamma`, or by default the environment's."""
        return self.spec.discount if self._gamma is None else self._gamma

    @property
    def episode(self) -> int:
        """The index of a Python agent's current training episode, from 0."""
        return self.clock.episodes

    def legal_actions(self, state: int) -> NDArray[np.intp]:
        """Return the indices of the actions that are legal in `state`."""
        table = self.spec.legal_actions
        return np.arange(self.actions) if table is None else np.flatnonzero(table[state])


@dataclass(frozen=True, kw_only=True)
class TaskProfile:
    """The properties of a task's dynamics that tuned defaults are derived from."""

    state_count: int
    """States in which the agent acts."""
    max_episodes: int = 200_000
    """The largest budget that `scale_budget` returns."""
    is_stochastic: bool
    has_short_episodes: bool
    """No policy's episodes are more than a few steps long on average."""
    is_noisy: bool = False
    """The variation of returns is comparable to the optimum's margin over random actions."""
    has_small_margin: bool = False
    """The task is noisy, and that margin is a small fraction of the variation."""
    has_rare_reward: bool = False
    """The random policy seldom reaches the best reward."""
    has_free_loops: bool = False
    """At γ = 1 a policy can loop at no cost, so a step towards the reward has no advantage."""
    min_gamma: float | None = None
    """At γ = 1, the lowest of a few discounts whose optimal policy is nearly optimal too."""
    has_many_actions: bool = False
    allows_exploring_starts: bool = False
    reward_scale: float = 1.0
    """The largest absolute reward."""

    @property
    def is_hard(self) -> bool:
        """Whether ε-greedy exploration from the start states settles on a poor policy."""
        is_sensitive = self.is_noisy and not (self.has_short_episodes or self.has_many_actions)
        return self.has_rare_reward or is_sensitive

    @property
    def is_hard_and_noisy(self) -> bool:
        return self.is_hard and self.is_noisy

    @property
    def is_large_and_deterministic(self) -> bool:
        """Large means more states than the book's grids have."""
        return not self.is_stochastic and self.state_count > 70

    @property
    def has_noisy_maximum(self) -> bool:
        """Whether the best of a state's many estimates is determined mostly by noise."""
        return self.is_noisy and self.has_many_actions and not self.has_short_episodes

    @property
    def has_long_optimal_path(self) -> bool:
        """Whether even a discount of 0.998 changes the optimal policy."""
        return self.min_gamma is not None and self.min_gamma > 0.998

    def get_update_gamma(self, lower_bound: float = 0.99) -> float | None:
        return None if self.min_gamma is None else max(lower_bound, self.min_gamma)

    def scale_budget(self, episodes_per_state: int, minimum: int = 0) -> int:
        if self.has_small_margin:
            return self.max_episodes
        return min(max(minimum, episodes_per_state * self.state_count), self.max_episodes)


def has_uniform_start(spec: Spec) -> bool:
    """Whether the environment takes `start=uniform`. A plugin may have a `start` of its own."""
    return any(option.name == "start" and "uniform" in option.help for option in spec.options)
