"""Calls an environment's `reset` and `step`, and validates what they return."""

import traceback
from typing import Any

import numpy as np

from envproto.errors import quote_value
from envserver.environments.gymnasium.registered import STATE_OPTION, Env

_NUMBER_TYPES = frozenset({float, int, np.float64, np.float32, np.int64})
_FLAG_TYPES = frozenset({bool, np.bool_})
_FIELDS = {
    "reset": ("observation", "info"),
    "step": ("observation", "reward", "terminated", "truncated", "info"),
}


class ContractViolation(Exception):
    """The environment returned a value that Gymnasium's interface does not allow."""


def call_reset(env: Env, seed: int | None, options: dict[str, Any] | None) -> tuple[Any, Any]:
    """Return the observation and the info."""
    if options and STATE_OPTION in options:
        from envserver.environments.gymnasium.compiled.saved_state import reset_to_state

        return reset_to_state(env, options[STATE_OPTION])
    try:
        result = env.reset(seed=seed) if options is None else env.reset(seed=seed, options=options)
    except (ValueError, TypeError) as error:
        _raise_if_wrapper_cannot_unpack(error, "reset")
        raise
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise _build_result_error("reset", f", not {quote_value(result)}")
    return result[0], result[1]


def call_step(env: Env, action: Any) -> tuple[Any, float, bool, bool, Any]:
    """Return the observation, reward, terminated, truncated and info."""
    try:
        result: Any = env.step(action)
    except (ValueError, TypeError) as error:
        _raise_if_wrapper_cannot_unpack(error, "step")
        raise
    if type(result) is tuple and len(result) == 5:
        observation, reward, terminated, truncated, info = result
        if type(reward) is float and type(terminated) is type(truncated) is bool:
            return result
        if (
            type(reward) in _NUMBER_TYPES
            and type(terminated) in _FLAG_TYPES
            and type(truncated) in _FLAG_TYPES
        ):
            return observation, float(reward), bool(terminated), bool(truncated), info
    if not (isinstance(result, tuple | list) and len(result) == 5):
        raise _build_result_error("step", f", not {quote_value(result)}")
    observation, reward, terminated, truncated, info = result
    try:
        if not (isinstance(reward, bool | np.bool_) and terminated not in (0, 1)):
            return observation, _convert_reward(reward), bool(terminated), bool(truncated), info
    except ValueError, TypeError:
        pass
    raise _build_result_error(
        "step",
        f" with one number and two flags, but reward is {quote_value(reward)}, terminated is "
        f"{quote_value(terminated)} and truncated is {quote_value(truncated)}",
    )


def _convert_reward(reward: Any) -> float:
    """Arithmetic on a Box action produces an array of one element, which Gymnasium accepts."""
    return float(np.asarray(reward).item())


def _raise_if_wrapper_cannot_unpack(error: Exception, method: str) -> None:
    """Gymnasium's wrappers, such as TimeLimit, unpack a result before it can be validated here."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    in_wrapper = frame.f_globals.get("__name__", "").startswith(
        ("gymnasium.wrappers", "gymnasium.core")
    )
    if in_wrapper and frame.f_code.co_name == method and "unpack" in str(error):
        raise _build_result_error(method, f": {error}") from None


def _build_result_error(method: str, detail: str) -> ContractViolation:
    return ContractViolation(f"{method} must return ({', '.join(_FIELDS[method])}){detail}.")
