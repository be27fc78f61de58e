"""Training every group of a run, with checkpoints, until it finishes or is stopped."""

import collections
import contextlib
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from envagents.core.arrays import Arrays, Checkpoint
from envagents.core.learners import Diverged, describe_unsaved
from envagents.core.progress import Progress
from envagents.storage.config import CHECKPOINT_SECONDS
from envagents.storage.result import Run
from envagents.storage.run_directory import format_resume_command
from envagents.storage.store import MemoryRunStore
from envagents.training.group_runner import GroupRunner, is_group_complete
from envagents.training.resolution import ResolvedRun
from envagents.training.sessions import SessionCache
from envagents.training.signals import StopRequest
from envagents.training.splitting import compute_lane_limit, fit_to_server, split_stored_group
from envagents.training.stopwatch import Stopwatch
from envagents.training.strategy_selector import StrategySelector
from envagents.training.summary import build_run_result
from envclient import Busy, Client, Error, TooLarge, Unsupported

# The checkpoint interval grows for large tables, to keep saving within this fraction of the time.
_MAX_CHECKPOINT_FRACTION = 0.05
log = logging.getLogger(__name__)


class Interrupted(KeyboardInterrupt):
    """Raised for SIGINT, SIGTERM or SIGHUP, after the partial results have been saved as `run`."""

    def __init__(self, run: Run | None) -> None:
        super().__init__()
        self.run = run


class Trainer:
    """Coordinates the threads, signals, checkpoints and results of a run.

    Args:
        client: The connection to the environment's server.
        resolved: The run's settings.
        store: Holds the checkpoints and the results.
        on_progress: Called with the fraction of training that is done.
        on_slice: Called with a group's runs and its counters, after each time slice of training.
        explain: The number of updates of run 0 to record.
        checkpoint_seconds: The minimum interval between checkpoints.
    """

    def __init__(
        self,
        client: Client,
        resolved: ResolvedRun,
        store: MemoryRunStore,
        *,
        on_progress: Callable[[float], None] = lambda fraction: None,
        on_slice: Callable[[range, Progress], None] = lambda runs, progress: None,
        explain: int = 0,
        checkpoint_seconds: float = CHECKPOINT_SECONDS,
    ) -> None:
        self._client = client
        self._resolved = resolved
        self._store = store
        self._on_progress = on_progress
        self._on_slice = on_slice
        self._explain = explain
        self._checkpoint_seconds = checkpoint_seconds
        self._pending: collections.deque[range] = collections.deque()
        self._lane_limit = compute_lane_limit(client, resolved)
        self._completed_runs: dict[int, float] = {}
        """For each group's first run: the group's size times its fraction of training done."""
        self._stop = StopRequest()
        self._stopwatch = Stopwatch()
        self._selector = StrategySelector(resolved.group_concurrency)
        self._has_saved = False
        self._has_warned_of_snapshot = False
        self._explained_updates: NDArray[np.void] | None = None
        self._unsaved: set[str] = set()

    def train_runs(self) -> Run:
        """Train and score every run, and return the results.

        After a failure, the store holds the training done so far. If there was none, the store is
        unchanged.

        Raises:
            Interrupted: A signal stopped the training.
            Diverged: Every run diverged, so no results are stored.
        """
        with self._store.acquire_lock(), self._stop.handle_signals():
            try:
                self._pending.extend(self._store.list_groups(self._resolved.config))
                if self._resolved.group_concurrency > 1:
                    self._train_concurrently()
                self._train_pending_groups(is_concurrent=False)
            except Error as error:
                has_results = self._has_saved and not isinstance(error, Diverged)
                can_publish = has_results and not self._stop.is_forced
                run = self._publish_results("failed") if can_publish else None
                if run and run.path and not self._unsaved:
                    command = format_resume_command(run.path)
                    error.add_note(f"The training so far is saved. To resume: {command}")
                raise
            finally:
                self._store.discard_if_empty()
            run = self._publish_results("interrupted" if self._stop.is_set() else "finished")
            if self._stop.is_set() or run is None:
                raise Interrupted(run)
            return run

    def _train_concurrently(self) -> None:
        """A thread for which the server has no capacity ends, and leaves its group pending."""
        extra_thread_count = self._resolved.group_concurrency - 1
        with ThreadPoolExecutor(extra_thread_count) as threads:
            futures = [
                threads.submit(self._train_pending_groups, is_concurrent=True)
                for _ in range(extra_thread_count)
            ]
            self._train_pending_groups(is_concurrent=True)
            for future in futures:
                future.result()

    def _train_pending_groups(self, *, is_concurrent: bool) -> None:
        try:
            with contextlib.closing(
                SessionCache(
                    self._client,
                    self._resolved.config.env,
                    info=self._resolved.info.uses_info,
                    config=self._resolved.config,
                )
            ) as sessions:
                while not self._stop.is_set() and (runs := self._pop_pending_group()):
                    try:
                        if self._is_complete(runs):
                            self._report_progress(runs, 1.0)
                            continue
                        runs = self._split_group(runs, sessions, is_concurrent=is_concurrent)
                        self._run_group(runs, sessions)
                    except Busy:
                        if not is_concurrent:
                            raise
                        self._pending.appendleft(runs)
                        return
        except BaseException:
            self._stop.set()
            raise

    def _pop_pending_group(self) -> range | None:
        try:
            return self._pending.popleft()
        except IndexError:
            return None

    def _is_complete(self, runs: range) -> bool:
        checkpoint = self._store.load_latest_state(runs)
        return checkpoint is not None and is_group_complete(self._resolved, checkpoint)

    def _split_group(self, runs: range, sessions: SessionCache, *, is_concurrent: bool) -> range:
        """Return the first part of `runs` that fits the server, and leave the rest pending."""
        options = self._resolved.training_options
        parts = fit_to_server(
            runs,
            sessions,
            options,
            lane_limit=self._lane_limit,
            needs_snapshot="snapshot" in self._resolved.spec.capabilities,
            has_sibling_sessions=is_concurrent,
            lanes_per_run=self._resolved.info.lanes_per_run,
        )
        if len(parts) > 1:
            split_stored_group(
                self._store, runs, parts, sessions, options, self._resolved.info.lanes_per_run
            )
            self._pending.extendleft(reversed(parts[1:]))
        return parts[0]

    def _run_group(self, runs: range, sessions: SessionCache) -> None:
        explain = 0 if runs.start else self._explain
        group = GroupRunner(self._resolved, runs, sessions, self._stop.is_set, explain)
        if cause := group.start_group(self._store.load_checkpoint(runs), self._selector):
            self._store.stage_warning(
                f"{self._resolved.config.env} cannot restore its state ({cause}): training "
                "continued in new episodes, so the result differs from an uninterrupted run's."
            )
        self._store.commit_changes()
        next_checkpoint_time = time.monotonic() + self._checkpoint_seconds

        def handle_slice_end() -> None:
            nonlocal next_checkpoint_time
            self._report_progress(runs, group.learners.progress.get_fraction_done())
            self._on_slice(runs, group.learners.progress)
            if (start_time := time.monotonic()) >= next_checkpoint_time:
                self._save_checkpoint(runs, *self._capture_state(group))
                duration = time.monotonic() - start_time
                next_checkpoint_time = time.monotonic() + max(
                    self._checkpoint_seconds, duration / _MAX_CHECKPOINT_FRACTION
                )

        try:
            group.train_group(self._stopwatch, handle_slice_end)
            state, resumable = self._capture_state(group)
        except Diverged:
            raise
        except Exception:
            if not self._stop.is_forced:  # A forced stop can leave a step half applied.
                # This state has no environment snapshot. If the environment supports snapshots,
                # pass resumable=False so that the previous checkpoint is not overwritten.
                has_snapshots = "snapshot" in self._resolved.spec.capabilities
                self._save_checkpoint(
                    runs, group.export_checkpoint(with_snapshot=False), resumable=not has_snapshots
                )
            raise
        self._report_progress(runs, group.learners.progress.get_fraction_done())
        if runs.start == 0:
            self._explained_updates = group.learners.explained_updates
        try:
            if not self._stop.is_set():
                state |= group.evaluate_group(state.get("table"), self._resolved.seed)
            if not self._stop.is_set():
                state["scored"] = np.array(True)
        finally:
            self._save_checkpoint(runs, state, resumable)

    def _capture_state(self, group: GroupRunner) -> tuple[Arrays, bool]:
        """Return the group's state, and whether to resume from it."""
        try:
            return group.export_checkpoint(), True
        except Unsupported:
            return group.export_checkpoint(with_snapshot=False), True
        except TooLarge as error:
            if self._store.path and not self._has_warned_of_snapshot:
                self._has_warned_of_snapshot = True
                log.warning(
                    "Warning: the results are saved, but a resumed run will repeat this training, "
                    "since the environment's state cannot be saved: %s",
                    error,
                )
            return group.export_checkpoint(with_snapshot=False), False

    def _save_checkpoint(self, runs: range, state: Checkpoint, resumable: bool) -> None:
        self._store.save(runs, state, resumable=resumable)
        self._has_saved = True
        if self._store.path and (unsaved_names := set(state.get("unsaved", ())) - self._unsaved):
            self._unsaved |= unsaved_names
            log.warning(
                "Warning: this run cannot be resumed, evaluated again or watched: %s",
                describe_unsaved(sorted(unsaved_names)),
            )

    def _report_progress(self, runs: range, fraction: float) -> None:
        self._completed_runs[runs.start] = len(runs) * fraction
        self._on_progress(sum(self._completed_runs.copy().values()) / self._resolved.config.runs)

    def _publish_results(self, status: str) -> Run | None:
        self._store.commit_changes()
        run = build_run_result(self._resolved, self._store, self._client, status)
        if run:
            run.explained = self._explained_updates
        return run
