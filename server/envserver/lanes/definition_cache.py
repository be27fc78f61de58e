"""Shares environment definitions between sessions, and keeps recent ones after they close."""

import threading
import weakref

from envcommon.units import MEGABYTE
from envserver.lanes.compiled.environment_definition import EnvironmentDefinition

type Options = tuple[tuple[str, str], ...]
type DefinitionKey = tuple[str, Options, str]
"""Includes the plugin's revision, so that an edit invalidates cached definitions."""

# Enough for tictactoe-duel, which every new match would otherwise rebuild.
_SMALL_DEFINITION_BYTES = 8 * MEGABYTE
_MAX_RECENT_BYTES = 64 * MEGABYTE
_MAX_RECENT_COUNT = 16
_LARGE_RETENTION_SECONDS = 10.0


class DefinitionCache(weakref.WeakValueDictionary[DefinitionKey, EnvironmentDefinition]):
    """An entry lasts while a session references it, or `retain_definition` does."""

    def __init__(self) -> None:
        super().__init__()
        self._recent: tuple[EnvironmentDefinition, ...] = ()
        self._large: list[EnvironmentDefinition] = []
        self._release_timer: threading.Timer | None = None

    def retain_definition(self, definition: EnvironmentDefinition) -> None:
        """Keep a small definition until others replace it, and a large one for a few seconds.

        No quota counts a retained definition. The seconds span one command's spec, model and open
        requests.
        """
        if definition.shared_bytes > _SMALL_DEFINITION_BYTES:
            if self._release_timer:
                self._release_timer.cancel()
            self._large[:] = [definition]
            self._release_timer = timer = threading.Timer(
                _LARGE_RETENTION_SECONDS, self._large.clear
            )
            timer.daemon = True
            timer.start()
        elif definition not in self._recent:
            recent = (*self._recent, definition)[-_MAX_RECENT_COUNT:]
            while sum(item.shared_bytes for item in recent) > _MAX_RECENT_BYTES:
                recent = recent[1:]
            self._recent = recent
