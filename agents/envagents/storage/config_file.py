"""Encoding and validation of a run's `config.json`."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from envagents.storage.config import GAME_SETTINGS, RunConfig
from envagents.storage.files import create_damage_error, read_json
from envagents.storage.migrations import migrate_config
from envproto.errors import BadInput, quote_value
from envproto.options import format_option_value

FORMAT_VERSION = 1
_MUTABLE_SETTINGS = ("episodes", "steps", "lockstep")
_SETTING_TYPES = {"agent": str, "env": str, "options": dict, "env_options": dict, "seed": int}


def read_run_config(run_directory: Path) -> RunConfig:
    """Read and validate `config.json`.

    Raises:
        BadInput: The file is missing or damaged, its format is newer than FORMAT_VERSION, or a
            setting other than the budget was edited.
    """
    path = run_directory / "config.json"
    if not path.is_file():
        cause = "it has no config.json" if run_directory.is_dir() else "no such directory"
        raise BadInput(f"{run_directory} is not a run: {cause}.")
    stored = read_json(path)
    format_version = stored.get("format")
    if isinstance(format_version, int) and format_version > FORMAT_VERSION:
        raise BadInput(
            f"{run_directory} is in run format {format_version}, from a newer envserver; expected "
            f"format {FORMAT_VERSION} or earlier. Upgrade envserver."
        )
    stored = dict.fromkeys(GAME_SETTINGS) | stored
    try:
        config = RunConfig(**{field.name: stored[field.name] for field in fields(RunConfig)})
        if format_version != FORMAT_VERSION:
            raise BadInput(f"'format' is {format_version!r}; expected {FORMAT_VERSION}")
        for name, expected_type in _SETTING_TYPES.items():
            if type(value := getattr(config, name)) is not expected_type:
                raise BadInput(
                    f"{name!r} has type {type(value).__name__}; expected {expected_type.__name__}"
                )
        if not (config.episodes or config.steps):
            raise BadInput("neither 'episodes' nor 'steps' is set")
    except KeyError as error:
        raise create_damage_error(path, f"it has no {error} key") from None
    except BadInput as error:
        raise create_damage_error(path, str(error).rstrip(".")) from None
    _validate_fixed_settings(run_directory, config)
    defaults = stored.get("env_defaults")
    return migrate_config(config, defaults) if isinstance(defaults, dict) else config


def get_fixed_settings(config: RunConfig) -> dict[str, Any]:
    """Return the settings that cannot change on resume, with each option under a dotted name."""
    settings = {
        name: value for name, value in asdict(config).items() if name not in _MUTABLE_SETTINGS
    }
    for name in GAME_SETTINGS:
        if settings[name] is None:
            del settings[name]
    for table in ("options", "env_options"):
        settings |= {f"{table}.{name}": value for name, value in settings.pop(table).items()}
    return settings


def encode_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Replace the values that JSON cannot represent, such as `math.inf`, with strings."""
    text = json.dumps(options, default=format_option_value)
    return dict(json.loads(text, parse_constant=lambda name: format_option_value(float(name))))


def _validate_fixed_settings(run_directory: Path, config: RunConfig) -> None:
    """Reject edits, which would attribute results and checkpoints to settings that never ran."""
    path = run_directory / "state" / "settings.json"
    if not (path.exists() and (expected := read_json(path))):
        return
    actual = get_fixed_settings(config)
    for name in expected | actual:
        if expected.get(name) != actual.get(name):
            raise BadInput(
                f"{run_directory / 'config.json'} was edited: {name} was "
                f"{quote_value(expected.get(name))}, not {quote_value(actual.get(name))}. "
                "Restore the original value: only the budget can change."
            )
