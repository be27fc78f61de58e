"""The run directory: settings, checkpoints and results in format 1."""

import contextlib
import functools
import hashlib
import platform
import re
import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from envagents.core.arrays import Checkpoint, Table
from envagents.storage.config import RunConfig
from envagents.storage.config_file import (
    FORMAT_VERSION,
    encode_options,
    get_fixed_settings,
    read_run_config,
)
from envagents.storage.curve_csv import write_curve_csv
from envagents.storage.files import (
    LOCK_FILE_NAME,
    Archive,
    create_damage_error,
    lock_directory,
    read_json,
    write_array_parts,
    write_arrays,
    write_bytes,
    write_json,
)
from envagents.storage.migrations import migrate_checkpoint, migrate_spec
from envagents.storage.paths import (
    AGENT_SOURCE_DIRECTORY,
    RESULT_NAMES,
    create_default_directory,
    find_conflicting_names,
)
from envagents.storage.result import Run
from envagents.storage.store import MemoryRunStore, StateKey
from envagents.storage.summary_schema import find_invalid_keys
from envcommon.shell import format_command
from envproto.errors import BadInput
from envproto.spec import Spec, decode_spec, encode_spec
from envproto.v1 import environment_pb2 as pb

_PACKAGES = ("envserver", "numpy", "numba", "gymnasium", "vizdoom", "grpcio", "protobuf")
_CHECKPOINT_ADVICE = "Delete that file, and `agent resume` will retrain its runs."
# The group's index, then the first and last run if the state is of a part of that group.
_STATE_NAME_PATTERN = re.compile(r"(\d+)(?:\.(\d+)-(\d+))?(\.latest)?\.npz")


class RunDirectory(MemoryRunStore):
    """A run store backed by files. Every file is replaced atomically."""

    path: Path

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.compress = False
        """Whether to compress curves and checkpoints, which makes writes slower."""
        self._is_new = False
        self._created_directory = False
        self._is_locked = False
        self._staged_changes: dict[str, Any] = {}
        self._config_lock = threading.RLock()

    @staticmethod
    def require_available_path(path: str | PathLike[str]) -> None:
        """Raise BadInput if creating a run in `path` would overwrite a file."""
        directory = Path(path).expanduser()
        if directory.exists() and not directory.is_dir():
            raise BadInput(f"{directory} is a file; expected a directory for the run.")
        conflicting_names = find_conflicting_names(directory)
        if not conflicting_names:
            return
        try:
            RunDirectory(directory).read_config()
        except BadInput:
            raise BadInput(
                f"{directory} already contains {conflicting_names[0]}, which a run would "
                "overwrite. Specify another directory."
            ) from None
        raise BadInput(
            f"{directory} already contains a run ({conflicting_names[0]}), which is never "
            "overwritten. Specify another directory, or use "
            f"`{format_resume_command(directory)}`."
        )

    @classmethod
    def create(
        cls,
        path: str | PathLike[str] | None,
        config: RunConfig,
        spec: Spec,
        policy: Table | None,
        revisions: Mapping[str, str],
    ) -> RunDirectory:
        """Create a run and write its settings.

        Args:
            path: The output directory, or None for a new one under `runs/`. It can be reused
                after a failure or a kill during creation.
            config: The resolved settings.
            spec: The spec of the environment.
            policy: The target policy of a prediction agent, or None.
            revisions: The digests of the agent, the environment and any opponent.

        Raises:
            BadInput: `path` contains files of a run, or cannot be created.
            Busy: Another process holds the lock on `path`.
            WriteError: A file cannot be written.
        """
        directory = cls(path or create_default_directory(config))
        cls.require_available_path(directory.path)
        directory._created_directory = not (path and directory.path.exists())
        with contextlib.ExitStack() as stack:
            try:
                directory.path.mkdir(parents=True, exist_ok=True)
                stack.enter_context(lock_directory(directory.path))
                cls.require_available_path(
                    directory.path
                )  # Another process may have created a run.
                directory._is_new = True
                (directory.path / "state").mkdir(exist_ok=True)
            except OSError as error:
                raise BadInput(
                    f"cannot create a run in {directory.path}: {error.strerror}."
                ) from None
            try:
                directory._write_settings(config, spec, policy, revisions)
            except BaseException:
                directory.discard_if_empty()
                raise
        return directory

    def _write_settings(
        self, config: RunConfig, spec: Spec, policy: Table | None, revisions: Mapping[str, str]
    ) -> None:
        """Write `config.json` last, because its presence marks the directory as a run."""
        write_bytes(self.path / "spec.binpb", encode_spec(spec).SerializeToString())
        if policy is None:
            (self.path / "policy.npz").unlink(missing_ok=True)
        else:
            write_arrays(self.path / "policy.npz", {"policy": policy})
        config = replace(config, options=encode_options(config.options))
        if config.opponent_options:
            config = replace(config, opponent_options=encode_options(config.opponent_options))
        write_json(self.path / "state" / "settings.json", get_fixed_settings(config))
        defaults = {o.name: o.value for o in spec.options if o.name not in config.env_options}
        extras = {"env_defaults": defaults, "versions": get_installed_versions()}
        extras["revisions"] = dict(revisions)
        write_json(
            self.path / "config.json", {"format": FORMAT_VERSION, **asdict(config), **extras}
        )

    def save_agent_source(self, file_name: str, source: bytes) -> None:
        """Keep a copy of the agent's file. A changed version is stored beside the original."""
        path = self.path / AGENT_SOURCE_DIRECTORY / file_name
        if path.exists() and path.read_bytes() != source:
            path = path.with_stem(f"{path.stem}.{hashlib.sha256(source).hexdigest()[:8]}")
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            write_bytes(path, source)

    @contextlib.contextmanager
    def acquire_lock(self) -> Iterator[None]:
        self.read_config()  # Create no lock file in a directory that is not a run.
        was_locked = self._is_locked
        with contextlib.nullcontext() if was_locked else lock_directory(self.path):
            self._is_locked = True
            try:
                yield
            finally:
                self._is_locked = was_locked

    def stage_changes(self, **changes: Any) -> None:
        """Defer changes to `config.json` until `commit_changes`, so a rejection writes none."""
        self._staged_changes |= changes

    def commit_changes(self) -> None:
        path = self.path / "config.json"
        with self._config_lock:
            if self._staged_changes:
                stored = read_json(path)
                if stored | self._staged_changes != stored:
                    write_json(path, stored | self._staged_changes)
                self._staged_changes = {}

    def stage_warning(self, warning: str) -> None:
        with self._config_lock:
            warnings = self._staged_changes.get("warnings") or self.read_config_key(
                "warnings", list
            )
            self.stage_changes(warnings=list(dict.fromkeys([*warnings, warning])))

    def read_config_key[T](self, key: str, expected_type: type[T]) -> T:
        """Read an optional key of `config.json`, or `expected_type()` if missing or invalid."""
        value = read_json(self.path / "config.json").get(key)
        return value if isinstance(value, expected_type) else expected_type()

    def read_versions(self) -> Mapping[str, str]:
        """Read the package versions with which the run was created."""
        return self.read_config_key("versions", dict)

    def read_config(self) -> RunConfig:
        return read_run_config(self.path)

    def read_spec(self) -> Spec:
        return migrate_spec(self._stored_spec)

    @functools.cached_property
    def _stored_spec(self) -> Spec:
        path = self.path / "spec.binpb"
        try:
            return decode_spec(pb.EnvSpec.FromString(path.read_bytes()))
        except (OSError, DecodeError, BadInput) as error:
            raise create_damage_error(
                path, getattr(error, "strerror", "not a valid EnvSpec message")
            ) from None

    def read_summary(self, score_names: Iterable[str] = ()) -> dict[str, Any]:
        """Read `summary.json`, which must hold the means of the scores `score_names`."""
        path = self.path / "summary.json"
        if not path.exists():
            raise BadInput(
                f"the run in {self.path} has no results yet. Resume it: "
                f"`{format_resume_command(self.path)}`."
            )
        summary = read_json(path) | {"run_dir": str(self.path)}
        if key := next(find_invalid_keys(summary, score_names), None):
            advice = f"Rebuild it: `{format_resume_command(self.path)}`."
            raise create_damage_error(path, f"key {key!r} is missing or has the wrong type", advice)
        return summary

    def read_policy(self) -> Table | None:
        path = self.path / "policy.npz"
        return Archive(path)["policy"] if path.exists() else None

    def publish_results(self, run: Run, name: str, tables: Iterable[NDArray[Any]]) -> None:
        """Stage all result files before replacing any, so old and new results never mix."""
        run.summary["allow_changed_code"] = self.read_config_key("allow_changed_code", bool)
        run.summary["warnings"] += self.read_config_key("warnings", list)
        staging_directory = self.path / "state" / "results"
        staging_directory.mkdir(parents=True, exist_ok=True)
        try:
            write_array_parts(staging_directory / "tables.npz", name, run.summary["runs"], tables)
            write_arrays(staging_directory / "curves.npz", run.curves, compress=self.compress)
            write_arrays(staging_directory / "scores.npz", run.scores)
            if run.masks:
                write_arrays(staging_directory / "masks.npz", run.masks, compress=True)
            write_curve_csv(staging_directory / "curve.csv", run)
            write_json(staging_directory / "summary.json", run.summary)
            (self.path / "summary.json").unlink(missing_ok=True)
            for file_name in RESULT_NAMES:
                if (staging_directory / file_name).exists():
                    (staging_directory / file_name).replace(self.path / file_name)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
        run.tables = Archive(self.path / "tables.npz")

    def discard_if_empty(self) -> None:
        state = self.path / "state"
        if self._is_new and state.is_dir() and not any(state.glob("*.npz")):
            # In the reverse order of creation, so that a kill leaves an incomplete creation.
            shutil.rmtree(self.path / AGENT_SOURCE_DIRECTORY, ignore_errors=True)
            for name in ("config.json", "policy.npz", "spec.binpb"):
                (self.path / name).unlink(missing_ok=True)
            shutil.rmtree(state)
            with contextlib.suppress(OSError):
                (self.path / LOCK_FILE_NAME).unlink(missing_ok=True)
                if self._created_directory:
                    self.path.rmdir()

    @functools.cached_property
    def _configured_groups(self) -> list[range]:
        return self.read_config().list_groups()

    def _get_state_path(self, key: StateKey) -> Path:
        runs = key.runs
        groups = self._configured_groups
        index = runs.start // len(groups[0])
        part = "" if runs == groups[index] else f".{runs[0]}-{runs[-1]}"
        return self.path / "state" / f"{index}{part}{'' if key.resumable else '.latest'}.npz"

    def _list_keys(self) -> list[StateKey]:
        keys = []
        groups = self._configured_groups
        for path in (self.path / "state").glob("*.npz"):
            if (match := _STATE_NAME_PATTERN.fullmatch(path.name)) and int(match[1]) < len(groups):
                group = groups[int(match[1])]
                runs = range(int(match[2]), int(match[3]) + 1) if match[2] else group
                if runs and runs[0] in group and runs[-1] in group:
                    keys.append(StateKey(runs, resumable=not match[4]))
        return keys

    def read_state(self, key: StateKey) -> Checkpoint | None:
        path = self._get_state_path(key)
        if not path.exists():
            return None
        return migrate_checkpoint(
            Archive(path, _CHECKPOINT_ADVICE), self._stored_spec, len(key.runs)
        )

    def _write_state(self, key: StateKey, state: Checkpoint) -> None:
        (self.path / "state").mkdir(exist_ok=True)
        write_arrays(self._get_state_path(key), state, compress=self.compress)

    def _delete_state(self, key: StateKey) -> None:
        self._get_state_path(key).unlink(missing_ok=True)


def load(path: str | PathLike[str]) -> Run:
    """Load the results of a run. Curves and tables are read on access.

    Args:
        path: A run directory.

    Raises:
        BadInput: `path` is not a run, has no results yet, is damaged, or has a newer format.
    """
    directory = RunDirectory(path)
    config = directory.read_config()
    directory.read_summary()  # A run without results yet must not be reported as damaged.
    curves, scores, tables = (
        Archive(directory.path / f"{name}.npz") for name in ("curves", "scores", "tables")
    )
    summary = directory.read_summary(scores)
    unit = "episodes" if config.episodes else "steps"
    budget = config.episodes or config.steps or 0
    if "budget" in summary:  # A diverged run ends before its budget.
        is_current = summary["budget"][unit] == budget
    else:
        is_current = summary[unit] == config.runs * budget
    if summary["status"] == "finished" and not is_current:
        summary["status"] = "unfinished"  # The budget was increased, then the process was killed.
    run = Run(config, directory.read_spec(), summary, curves, dict(scores), tables, directory.path)
    if (directory.path / "masks.npz").exists():
        run.masks = Archive(directory.path / "masks.npz")
    return run


def format_resume_command(path: Path) -> str:
    """Format the command that resumes `path`, which may start with a hyphen as a flag does."""
    return format_command("agent", "resume", f"./{path}" if str(path).startswith("-") else path)


def get_installed_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
