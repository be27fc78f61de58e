"""Creates the spec and the lanes of an environment, within the server's limits."""

import contextlib
import functools
import threading
from collections.abc import Mapping
from dataclasses import replace

from envcommon.units import MEGABYTE
from envproto.errors import BadInput, TooLarge
from envproto.spec import Spec
from envproto.v1 import environment_pb2 as pb
from envserver.environments.dynamics import build_mdp_dynamics
from envserver.lanes.compiled.environment_definition import EnvironmentDefinition, build_definition
from envserver.lanes.compiled.lanes import CompiledLanes, estimate_lane_bytes
from envserver.lanes.definition_cache import DefinitionCache, DefinitionKey, Options
from envserver.lanes.gymnasium.definition import GymDefinitions
from envserver.lanes.gymnasium.fallback import FallbackLanes
from envserver.lanes.gymnasium.lanes import GymLanes
from envserver.lanes.gymnasium.rendering import RenderedGymLanes
from envserver.lanes.interface import Lanes
from envserver.lanes.workers.lanes import WorkerLanes, has_engine_lanes
from envserver.lanes.workers.pool import WorkerPool
from envserver.lanes.workers.probe import probe_model, probe_spec
from envserver.limits import format_limit_flag
from envserver.registry.environment_registry import GYM_PREFIX, EnvironmentRegistry
from envserver.registry.plugin_info import (
    get_engines_per_lane,
    is_builtin_function,
    is_doom_plugin,
    needs_worker,
)
from envserver.resource_quotas import ResourceQuotas, ResourceReservation

_MAX_OPTIONS = 1000
_LARGE_OPTIONS_LENGTH = 20_000
# Enough for a map with separators, or for the means of the largest bandit.
_CHARACTERS_PER_CELL = 8
_OTHER_CHARACTERS = 4_000_000
_MIN_BYTES_PER_CELL = 128
# The `table` option of `mdp`, which has its own limit.
_CHARACTERS_PER_TRANSITION = 64
_BYTES_PER_TABLE_CHARACTER = 10


class LaneFactory:
    def __init__(self, registry: EnvironmentRegistry, quotas: ResourceQuotas) -> None:
        self._registry = registry
        self._quotas = quotas
        self.pool = WorkerPool(registry.config, quotas.limits)
        self._definitions = DefinitionCache()
        # Concurrent builds are limited, since a definition's size is known only afterwards.
        self._small_build_slots = threading.Semaphore(2)
        self._large_build_slots = threading.Semaphore(1)
        self._probe_spec_cached = functools.lru_cache(64)(self._probe_spec)
        self._gym_definitions = GymDefinitions(registry, quotas)

    def get_spec(self, name: str, options: Mapping[str, str]) -> Spec:
        """Return the spec of the environment `name` with `options`, without opening lanes."""
        provided = self._validate_options(options)
        revision = self._registry.get_revision(name)
        definition = self._select_stepper((name, provided, revision))
        if isinstance(definition, str):
            probe = (
                self._probe_spec
                if _count_characters(provided) > _LARGE_OPTIONS_LENGTH
                else self._probe_spec_cached
            )
            return self._apply_server_limits(probe(name, provided, revision), revision, definition)
        return self._apply_server_limits(definition.spec, revision, definition)

    def create_lanes(self, request: pb.OpenRequest, reservation: ResourceReservation) -> Lanes:
        """Create the lanes of `request`, and add their resources to `reservation`.

        Raises:
            TooLarge: The request exceeds a per-session limit.
            Busy: The resources are in use by other sessions.
        """
        plugin = self._registry.get_plugin(request.env)
        lane_count = request.lanes or 1
        provided = self._validate_options(request.options)
        self._quotas.check_limit("max_lanes", lane_count)
        revision = self._registry.get_revision(request.env)
        lanes: Lanes
        definition = self._select_stepper((request.env, provided, revision))
        if isinstance(definition, str):
            self._quotas.check_limit(self._get_worker_limit_name(request.env), lane_count)
            engine_count = lane_count * get_engines_per_lane(plugin)
            lanes_class = FallbackLanes if request.env.startswith(GYM_PREFIX) else WorkerLanes
            lanes = lanes_class(self.pool, request, engine_count, reservation)
        else:
            self._quotas.check_limit(
                "max_message_mb", lane_count * definition.spec.bytes_per_lane / MEGABYTE
            )
            if request.env.startswith(GYM_PREFIX):
                lanes = (
                    RenderedGymLanes(definition, request, reservation, self.pool)
                    if request.render
                    else GymLanes(definition, request, reservation)
                )
            else:
                autoreset = request.autoreset == pb.AUTORESET_SAME_STEP
                lanes = CompiledLanes(
                    definition,
                    lane_count,
                    autoreset,
                    reservation,
                    narrow_arrays=request.accept_narrow_arrays,
                )
        lanes.spec = self._apply_server_limits(lanes.spec, revision, definition)
        return lanes

    def _validate_options(self, options: Mapping[str, str]) -> Options:
        if len(options) > _MAX_OPTIONS:
            raise BadInput(f"got {len(options):,} options; expected at most {_MAX_OPTIONS:,}.")
        provided = tuple(sorted(options.items()))
        max_length = _CHARACTERS_PER_CELL * self._quotas.limits.max_map_cells + _OTHER_CHARACTERS
        limit_name = "max_map_cells"
        if "table" in options:
            max_transitions = self._quotas.limits.max_transitions
            max_length = _CHARACTERS_PER_TRANSITION * max_transitions + _OTHER_CHARACTERS
            limit_name = "max_transitions"
        if _count_characters(provided) > max_length:
            raise TooLarge(
                f"the options have {_count_characters(provided):,} characters, and the server's "
                f"limit is {max_length:,} (it grows with {format_limit_flag(limit_name)})."
            )
        return provided

    def _select_stepper(self, key: DefinitionKey) -> EnvironmentDefinition | str:
        """Return the definition of compiled lanes, or else the workers' `fallback_reason`."""
        name = key[0]
        if name.startswith(GYM_PREFIX):
            return self._gym_definitions.find_definition(*key)
        return "" if needs_worker(self._registry.get_plugin(name)) else self._get_definition(key)

    def _get_definition(self, key: DefinitionKey) -> EnvironmentDefinition:
        definition = self._definitions.get(key) or self._build_definition(key)
        self._definitions.retain_definition(definition)
        return definition

    def _build_definition(self, key: DefinitionKey) -> EnvironmentDefinition:
        name, options, _ = key
        plugin = self._registry.get_plugin(name)
        limits = self._quotas.limits
        with contextlib.closing(ResourceReservation(self._quotas)) as reservation:
            if not is_builtin_function(plugin):
                spec, model = probe_model(self.pool, name, dict(options), reservation)
                return self._definitions.setdefault(
                    key, EnvironmentDefinition(build_mdp_dynamics(model), spec)
                )
            is_large = _count_characters(options) > _LARGE_OPTIONS_LENGTH
            with self._large_build_slots if is_large else self._small_build_slots:
                if existing := self._definitions.get(key):
                    return existing
                if is_large:
                    cell_count = min(_count_characters(options), limits.max_map_cells)
                    table_bytes = len(dict(options).get("table", "")) * _BYTES_PER_TABLE_CHARACTER
                    reservation.reserve_bytes(max(cell_count * _MIN_BYTES_PER_CELL, table_bytes))
                return self._definitions.setdefault(
                    key, build_definition(name, plugin, dict(options), limits)
                )

    def _probe_spec(self, name: str, options: Options, revision: str) -> Spec:
        """`revision` is used only as part of the cache key."""
        with contextlib.closing(ResourceReservation(self._quotas)) as reservation:
            return probe_spec(self.pool, name, dict(options), reservation)

    def _get_worker_limit_name(self, name: str) -> str:
        is_doom = is_doom_plugin(self._registry.get_plugin(name))
        return "max_engine_lanes" if is_doom else "max_worker_lanes"

    def _apply_server_limits(
        self, spec: Spec, revision: str, definition: EnvironmentDefinition | str
    ) -> Spec:
        """`definition` is a result of `_select_stepper`."""
        limits = self._quotas.limits
        limit_name = "max_lanes"
        if isinstance(definition, str):
            spec = replace(spec, stepper="worker", fallback_reason=definition)
            limit_name = self._get_worker_limit_name(spec.name)
        if limit_name == "max_worker_lanes" and has_engine_lanes(spec):
            limit_name = "max_engine_lanes"
        lane_limits = [limits.max_lanes, getattr(limits, limit_name)]
        lane_limits.append(limits.max_message_mb * MEGABYTE // spec.bytes_per_lane)
        if limit_name == "max_engine_lanes":
            engines_per_lane = get_engines_per_lane(self._registry.get_plugin(spec.name))
            lane_limits.append(limits.max_engines // max(1, engines_per_lane))
        if not isinstance(definition, str):
            available_bytes = limits.max_memory_mb * MEGABYTE - definition.shared_bytes
            lane_limits.append(max(0, available_bytes // estimate_lane_bytes(definition)))
        return replace(spec, max_lanes=min(lane_limits), revision=revision)


def _count_characters(options: Options) -> int:
    return sum(len(name) + len(value) for name, value in options)
