"""A group of compiled learners, which passes each step to the kernels."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envagents.core.action_masks import ActionMasks, Masks
from envagents.core.arrays import Arrays, Checkpoint
from envagents.core.direct_stepping import find_direct_lanes
from envagents.core.encoder import SpaceEncoder
from envagents.core.interface import PredictionTarget
from envagents.core.learners import (
    LearnerGroup,
    copy_checkpoint_array,
    iterate_named_arrays,
)
from envagents.core.progress import Progress
from envagents.core.schedules import parse_schedule
from envagents.core.strategy import StepStrategy
from envagents.runtimes.compiled import exploration
from envagents.runtimes.compiled.algorithm import Algorithm
from envagents.runtimes.compiled.allocation import create_run_states
from envagents.runtimes.compiled.components.episodes import STEP, trim_unused_steps
from envagents.runtimes.compiled.direct_stepping import DirectStepping
from envagents.runtimes.compiled.kernels import KernelState, build_kernels
from envagents.runtimes.compiled.learner import (
    DIVERGED,
    GREEDY,
    REWARD_OUTSIDE_0_1,
    SOFTMAX,
    Learner,
)
from envagents.runtimes.compiled.pull_all import PullAll
from envagents.runtimes.compiled.run_ahead import RunAhead
from envclient import Busy, Session, Step, TooLarge
from envclient.calls import Pulls
from envcommon.numerics.dispatch import cache_dispatch
from envcommon.numerics.random_streams import RandomStream, derive_run_seeds
from envcommon.shell import format_command
from envproto.arrays import make_read_only
from envproto.errors import BackendFailed, Error, Unsupported

_NO_LENGTHS = make_read_only(np.zeros(0, np.uint32))
_NO_ACTIONS = make_read_only(np.zeros(0, np.int32))
_NO_FLOATS = make_read_only(np.zeros(0))


def describe_types(arrays: Any) -> str:
    """Describe the array types, with each tuple's module. Numba's cache fails if one moves."""
    if isinstance(arrays, np.ndarray):
        return f"{arrays.dtype}{arrays.ndim}"
    return f"{type(arrays)}{arrays._fields}{list(map(describe_types, arrays))}"


class CompiledLearnerGroup(LearnerGroup):
    def __init__(
        self,
        algorithm: Algorithm,
        encoder: SpaceEncoder,
        target: PredictionTarget,
        learner: Learner,
        runs: range,
        progress: Progress,
    ) -> None:
        super().__init__(runs, progress)
        self._encoder = encoder
        self.algorithm = algorithm
        self._target = target
        self.opponent_actions = getattr(learner.memory, "opponent_actions", None)
        self.action_count = encoder.task.actions
        self.is_learning = bool(learner.settings["is_learning"][0])
        true_values = np.array(
            target.true_values
            if target.has_error_curve(encoder.task.spec) and self.is_learning
            else []
        )
        lane_count = len(runs)
        actions = np.zeros(lane_count, np.int32)
        processed_counts = np.zeros(lane_count, np.uint32)
        if encoder.has_step_masks:
            # The rows of a table of weights are features, so it gets only the current mask.
            row_count = 1 if algorithm.table_name == "weights" else encoder.task.states
            self.masks = ActionMasks(lane_count, row_count, self.action_count)
            learner = learner._replace(legal_actions=self.masks.latest)
        step_masks = np.zeros((2, lane_count if self.masks else 0, self.action_count), bool)
        self.kernel_state = KernelState(
            learner, progress, actions, self.active, processed_counts, true_values, step_masks
        )
        if learner.explained_updates.size:
            self.explained_updates = learner.explained_updates[0, :0]
        self._state_type = np.int64 if algorithm.table_name == "weights" else np.int32
        self._no_states = make_read_only(np.zeros(0, self._state_type))
        self._kernels = build_kernels(
            algorithm.select_action, algorithm.learn_transition, describe_types(self.kernel_state)
        )
        self._process_steps = cache_dispatch(self._kernels.process_steps)
        if encoder.task.spec.players:
            return  # A game between compiled agents has a kernel of its own.
        # Compile now, so that the training time excludes it.
        self._kernels.select_first_actions(self.kernel_state, self._no_states)
        self.process_pulls(
            Pulls(_NO_FLOATS, _NO_FLOATS), make_read_only(np.zeros(lane_count, np.uint32))
        )

    def select_first_actions(self, observations: Any, legal_actions: Masks | None = None) -> None:
        states = self._encode_states(observations, len(self.runs))
        if self.masks:
            self.kernel_state.masks[1] = self.masks.validate_masks(legal_actions)
        if (lane := self._kernels.select_first_actions(self.kernel_state, states)) >= 0:
            raise self.create_error(lane)
        if self.masks:
            self.masks.record_visits(self.active, states, self.kernel_state.masks[1])

    def start_lanes(self, observations: Any, legal_actions: Masks | None, lanes: Masks) -> None:
        arrays = [self.kernel_state.actions, self.kernel_state.learners.run_state]
        saved_rows = [array[~lanes] for array in arrays]
        was_active = self.active.copy()
        self.active &= lanes
        self.select_first_actions(observations, legal_actions)
        self.active[:] = was_active
        for array, rows in zip(arrays, saved_rows, strict=True):
            array[~lanes] = rows

    def replace_tables(self, lanes: NDArray[np.intp], tables: NDArray[np.float64]) -> None:
        learner = self.kernel_state.learners
        if learner.settings["tracks_changes"][0]:
            for lane, table in zip(lanes, tables, strict=True):
                learner.is_changed[lane] |= (learner.q[lane] != table).any(axis=1)
                states = np.flatnonzero(learner.is_changed[lane])
                learner.changed_states[lane, : len(states)] = states
                learner.run_state["changes"][lane] = len(states)
        learner.q[lanes] = tables

    def get_actions(self) -> Any:
        offset = self._encoder.action_offset
        return self.kernel_state.actions + offset if offset else self.kernel_state.actions

    def process_step(
        self,
        step: Step,
        lengths: NDArray[np.uint32] = _NO_LENGTHS,
        executed_actions: Any = _NO_ACTIONS,
    ) -> int:
        row_count = len(step.rewards)
        final_observations = step.ended_observations
        regrets = step.regrets
        states = self._encode_states(step.observations, row_count)
        if self.masks:
            self._stage_masks(self.masks, step, states)
        step_count = self._process_batch(
            lengths,
            executed_actions,
            states,
            self._no_states
            if final_observations is None
            else self._encode_states(final_observations, row_count),
            step.rewards,
            step.terminated,
            step.truncated,
            _NO_FLOATS if regrets is None else regrets,
            0,
        )
        if self.masks:
            # The kernel has validated these states.
            states = self.kernel_state.learners.run_state["state"]
            self.masks.record_visits(self.active, states, self.kernel_state.masks[1])
        return step_count

    def create_strategies(self, session: Session, max_run_ahead: int) -> list[StepStrategy]:
        if lanes := find_direct_lanes(session, self._encoder):
            kernel = self._kernels.process_steps
            return [DirectStepping(lanes, self, self._encoder, kernel, self._state_type)]
        strategies = super().create_strategies(session, max_run_ahead)
        for strategy_class in (PullAll, RunAhead):
            if strategy_class.is_applicable(session, self, max_run_ahead):
                with contextlib.suppress(Busy, TooLarge):
                    return [*strategies, strategy_class(session, self, max_run_ahead)]
        return strategies

    def _stage_masks(self, masks: ActionMasks, step: Step, states: NDArray[Any]) -> None:
        """Fill `kernel_state.masks`. A next state's mask of all 0 is stored after the update."""
        staged = self.kernel_state.masks
        staged[0], staged[1] = masks.read_step(step)
        # Nothing bootstraps from a terminal observation, which may equal a non-terminal one.
        staged[0, step.terminated] = False
        if self.needs_selection_mask:
            if step.ended_observations is not None:
                states = self._encode_states(step.final_observations, len(states))
            staged[0, states == self.kernel_state.learners.run_state["state"]] = False

    def process_pulls(self, pulls: Pulls, lengths: NDArray[np.uint32]) -> int:
        row_count = len(pulls.rewards)
        states = make_read_only(np.zeros(row_count, self._state_type))
        no_flags = make_read_only(np.zeros(row_count, bool))
        rewards = pulls.rewards.ravel()
        regrets = pulls.regrets.ravel()
        return self._process_batch(
            lengths,
            _NO_ACTIONS,
            states,
            self._no_states,
            rewards,
            no_flags,
            no_flags,
            regrets,
            self.action_count,
        )

    def _process_batch(self, *steps: Any) -> int:
        step_count, active_count, lane = self._process_steps(self.kernel_state, *steps)
        if lane >= 0:
            raise self.create_error(lane)
        if active_count != self.active_count:
            self.mark_diverged(self.kernel_state.learners.run_state["fault"] == DIVERGED)
        return step_count

    @property
    def is_always_exploring(self) -> bool:
        epsilon = self.kernel_state.learners.settings["epsilon"][0]
        return bool(epsilon["start"] == 1 and epsilon["decay"] == 0)

    @property
    def has_table_policy(self) -> bool:
        """Whether an action depends only on a row of the table and a random draw."""
        return self.algorithm.select_action is exploration.choose_action

    @property
    def needs_selection_mask(self) -> bool:
        """Whether an update uses the action's probability, under the mask it was selected with.

        That mask must then outlast a step to the same state with another mask.
        """
        return self.algorithm.requires_episodes or self.algorithm.table_holds == "preferences"

    @property
    def is_policy_changing(self) -> bool:
        return self.is_learning and self._target.policy is None and not self.is_always_exploring

    def track_changes(self) -> None:
        """Start recording the rows in which the server's copy of the policy may be stale."""
        learner = self.kernel_state.learners
        lane_count, state_count = learner.q.shape[:2]
        is_changed = np.zeros((lane_count, state_count), bool)
        changed_states = np.zeros((lane_count, state_count), np.int32)
        learner.settings["tracks_changes"] = True
        learner.run_state["changes"] = 0
        # The server's copy is initially uniform, as is a new learner's policy.
        is_uniform = self.is_policy_changing and self.algorithm.family != "baseline"
        if not is_uniform or self.progress.counters["steps"].any():
            is_changed[:] = True
            changed_states[:] = np.arange(state_count)
            learner.run_state["changes"] = state_count
        learner = learner._replace(is_changed=is_changed, changed_states=changed_states)
        self.kernel_state = self.kernel_state._replace(learners=learner)

    def create_evaluator(
        self, seed: int, progress: Progress, *, greedy: bool = False
    ) -> LearnerGroup:
        learner = self.kernel_state.learners
        settings = learner.settings.copy()
        for flag in ("is_learning", "has_schedules", "exploring_starts", "tracks_changes"):
            settings[flag] = False
        if self.algorithm.family != "prediction":
            is_softmax = self.algorithm.table_holds == "preferences" and not greedy
            settings["behavior"] = SOFTMAX if is_softmax else GREEDY
            settings["epsilon"] = parse_schedule("0")
        run_state = create_run_states(
            settings, derive_run_seeds(seed, self.runs, RandomStream.EVALUATION_CHOICES)
        )
        learner = learner._replace(
            settings=settings,
            run_state=run_state,
            explained_updates=learner.explained_updates[:, :0].copy(),
        )
        return CompiledLearnerGroup(
            self.algorithm, self._encoder, self._target, learner, self.runs, progress
        )

    def restart_explanation(self) -> None:
        learner = self.kernel_state.learners
        learner.run_state["to_explain"][0] = learner.explained_updates.size

    def _export_state(self) -> Arrays:
        learner = self.kernel_state.learners
        if self.explained_updates is not None:
            self.explained_updates = learner.explained_updates[
                0, : learner.explained_updates.size - learner.run_state["to_explain"][0]
            ]
        return self._collect_arrays(trim_unused_steps(learner.memory))

    def _collect_arrays(self, memory: Any) -> Arrays:
        learner = self.kernel_state.learners
        arrays = {"table": learner.q, "visits": learner.visits, "now": learner.run_state}
        if self._target.policy is None:
            arrays["policy"] = learner.policy
        return arrays | {
            "actions": self.kernel_state.actions,
            **dict(iterate_named_arrays(memory, "memory")),
        }

    def _restore_state(self, checkpoint: Checkpoint, observations: Any) -> None:
        checkpoint = self.algorithm.upgrade_checkpoint(checkpoint)
        for name, array in self._collect_arrays(self.kernel_state.learners.memory).items():
            if observations is not None or not name.startswith("memory.episode."):
                source = checkpoint[name]
                is_prefix = array.dtype == STEP or name == "memory.masks"
                copy_checkpoint_array(
                    source, array[:, : source.shape[1]] if is_prefix else array, name
                )
        self.kernel_state.learners.run_state["to_explain"] = 0
        self.kernel_state.learners.run_state["changes"] = 0

    def _encode_states(self, observations: Any, row_count: int) -> NDArray[Any]:
        if self._encoder.is_identity:
            return observations  # type: ignore[no-any-return]
        discretizer = self._encoder.discretizer
        states = discretizer.compute_states(observations) if discretizer else np.zeros(row_count)
        return make_read_only(states.astype(self._state_type, copy=False))

    def create_error(self, lane: int) -> Error:
        error_code = self.kernel_state.learners.run_state["fault"][lane]
        run = self.runs[lane]
        if error_code == REWARD_OUTSIDE_0_1:
            return Unsupported(
                f"run {run} received a reward outside [0, 1], and --posterior beta needs rewards "
                "from 0 to 1. Use --posterior normal."
            )
        command = format_command("envserver", "check", self._encoder.task.spec.name)
        return BackendFailed(
            f"run {run}: the environment returned an observation outside its space, or exceeded "
            f"max_steps. Run `{command}`."
        )
