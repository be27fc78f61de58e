"""Extends the lane factory to the objects that an embedded server's caller has passed to it."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import gymnasium

from envcommon.user_code import compute_user_digest
from envproto.errors import BadInput, Unsupported
from envproto.model import FiniteMdp
from envproto.multiplayer import MultiplayerEnv
from envproto.options import resolve_options
from envproto.spec import Spec
from envproto.v1 import environment_pb2 as pb
from envserver.lanes.compiled.environment_definition import EnvironmentDefinition, build_definition
from envserver.lanes.definition_cache import DefinitionKey, Options
from envserver.lanes.games.factory import GameLaneFactory
from envserver.lanes.interface import Lanes
from envserver.lanes.local.lanes import (
    LocalEnvironmentFactory,
    LocalLanes,
    report_environment_errors,
)
from envserver.registry.environment_registry import EnvironmentRegistry
from envserver.registry.plugin_info import find_plugin_options
from envserver.resource_quotas import ResourceQuotas, ResourceReservation

type LocalEnvironment = FiniteMdp | Callable[..., Any]


class LocalLaneFactory(GameLaneFactory):
    """Serves `environments` by name without workers, which could not import them."""

    def __init__(
        self,
        registry: EnvironmentRegistry,
        quotas: ResourceQuotas,
        environments: Mapping[str, LocalEnvironment],
    ) -> None:
        super().__init__(registry, quotas)
        self._local_names = set(environments)
        self._factories: dict[tuple[str, Options], LocalEnvironmentFactory | None] = {}
        for name, environment in environments.items():
            try:
                revision = compute_user_digest(environment)
            except RecursionError:  # It refers to deeply linked objects, such as a graph's nodes.
                revision = ""
            registry.add_local_plugin(name, _create_plugin(environment), revision)

    def get_spec(self, name: str, options: Mapping[str, str]) -> Spec:
        factory = self._find_factory(name, options)
        return self._limit_local_spec(factory.spec) if factory else super().get_spec(name, options)

    def create_lanes(self, request: pb.OpenRequest, reservation: ResourceReservation) -> Lanes:
        if not (factory := self._find_factory(request.env, request.options)):
            return super().create_lanes(request, reservation)
        self._quotas.check_limit("max_worker_lanes", request.lanes)
        lanes = LocalLanes(factory, request, self._quotas.limits)
        lanes.spec = self._limit_local_spec(lanes.spec)
        return lanes

    def _limit_local_spec(self, spec: Spec) -> Spec:
        spec = self._apply_server_limits(spec, self._registry.get_revision(spec.name), "")
        return replace(spec, stepper="local")

    def _build_definition(self, key: DefinitionKey) -> EnvironmentDefinition:
        name, options, _ = key
        if name not in self._local_names:
            return super()._build_definition(key)
        plugin = self._registry.get_plugin(name)
        definition = build_definition(name, plugin, dict(options), self._quotas.limits)
        return self._definitions.setdefault(key, definition)

    def _find_factory(
        self, name: str, options: Mapping[str, str]
    ) -> LocalEnvironmentFactory | None:
        """Return None unless `name` is a local callable that returns a `gymnasium.Env`."""
        if name not in self._local_names:
            return None
        if (key := (name, self._validate_options(options))) not in self._factories:
            with report_environment_errors():
                self._factories[key] = (
                    LocalEnvironmentFactory(self._registry, name, options, with_model=True)
                    if _returns_gymnasium_env(self._registry.get_plugin(name), options)
                    else None
                )
        return self._factories[key]


def _create_plugin(environment: LocalEnvironment) -> Callable[..., Any]:
    """Wrap a class too, since the server gives a plugin that is a class to its workers."""
    if isinstance(environment, FiniteMdp):
        return lambda: environment
    plugin = functools.partial(environment)
    plugin.__doc__ = environment.__doc__
    return plugin


def _returns_gymnasium_env(plugin: Callable[..., Any], provided: Mapping[str, str]) -> bool:
    options = find_plugin_options(plugin)
    result = plugin(**resolve_options(options, {o.name: provided.get(o.name) for o in options}))
    if isinstance(result, FiniteMdp):
        return False
    if isinstance(result, MultiplayerEnv):
        raise Unsupported(
            "env returned a MultiplayerEnv; expected one player. Install the game as a plugin."
        )
    if not isinstance(result, gymnasium.Env):
        raise BadInput(
            f"env returned {type(result).__name__}; expected a gymnasium.Env or a FiniteMdp."
        )
    result.close()
    return True
