"""An Open repeats none of the slow work of an earlier one."""

import gc
import importlib.metadata
import weakref
from unittest import mock

import pytest

import envclient
from envserver.lanes import definition_cache, factory
from envserver.lanes.compiled.environment_definition import build_definition
from servers import wait_until


def test_repeated_open_reads_no_package_metadata():
    with envclient.connect("embedded") as client:
        client.open("cliff").close()
        with mock.patch.object(importlib.metadata.PathDistribution, "read_text") as read_text:
            client.open("cliff").close()
    read_text.assert_not_called()


@pytest.mark.slow
def test_consecutive_matches_build_their_game_once():
    with (
        mock.patch.object(factory, "build_definition", wraps=factory.build_definition) as build,
        envclient.connect("embedded") as client,
    ):
        for _ in range(2):
            client.open("tictactoe-duel", match="example", player=0).close()
            gc.collect()
    assert build.call_count == 1


def test_cache_evicts_the_oldest_definition_at_its_size_limit(monkeypatch):
    with (
        mock.patch.object(factory, "build_definition", wraps=factory.build_definition) as build,
        envclient.connect("embedded") as client,
    ):
        monkeypatch.setattr(
            definition_cache, "_MAX_RECENT_BYTES", 2.5 * client.model("cliff").nbytes
        )
        build_counts = []
        for max_steps in (1, 2, 3, 3, 2, 1):
            build.reset_mock()
            client.spec("cliff", {"max_steps": max_steps})
            build_counts.append(build.call_count)
    assert build_counts == [1, 1, 1, 0, 0, 1]


def test_large_definition_outlives_its_sessions(monkeypatch):
    monkeypatch.setattr(definition_cache, "_SMALL_DEFINITION_BYTES", 0)
    with (
        mock.patch.object(factory, "build_definition", wraps=factory.build_definition) as build,
        envclient.connect("embedded") as client,
    ):
        client.model("cliff")
        gc.collect()
        client.spec("cliff")
    assert build.call_count == 1


def test_large_definition_is_released_after_its_retention_time(monkeypatch):
    monkeypatch.setattr(definition_cache, "_SMALL_DEFINITION_BYTES", 0)
    monkeypatch.setattr(definition_cache, "_LARGE_RETENTION_SECONDS", 0.01)
    references = []

    def build_and_track(*arguments):
        references.append(weakref.ref(definition := build_definition(*arguments)))
        return definition

    def is_released():
        gc.collect()
        return references[0]() is None

    monkeypatch.setattr(factory, "build_definition", build_and_track)
    with envclient.connect("embedded") as client:
        client.spec("cliff")
        wait_until(is_released)
    assert len(references) == 1
