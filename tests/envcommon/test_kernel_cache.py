"""The cache key of a kernel describes the code that was compiled."""

import importlib
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numba
import pytest

from envcommon.numerics import kernel_cache
from envcommon.numerics.jit import compile_kernel
from servers import build_environment

KERNEL = """
import cached_rule

def kernel(x):
    return cached_rule.rule(x)
"""
RULE = """
import numpy as np
from envcommon.numerics.jit import jitable

OFFSET, TABLE, PAIR = 1, np.zeros(2000), (0, 0)

@jitable
def rule(x, extra=0):
    '''The docstring.'''
    return x + OFFSET + TABLE[1000] + PAIR[1] + extra + 1000
"""


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    numba.config.reload_config()
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(Path.cwd())
    Path("cached_kernel.py").write_text(KERNEL)
    Path("cached_rule.py").write_text(RULE)
    yield tmp_path / "cache"
    monkeypatch.undo()
    numba.config.reload_config()
    unload_modules()


def unload_modules():
    for name in ("cached_kernel", "cached_rule"):
        sys.modules.pop(name, None)


def import_kernel():
    unload_modules()
    importlib.invalidate_caches()
    return importlib.import_module("cached_kernel").kernel


def call_kernel(function=None, argument=1):
    """Return the result, and whether it had to be compiled."""
    kernel = compile_kernel(function or import_kernel())
    return kernel(argument), not kernel.stats.cache_hits


def edit_rule(old, new):
    assert old in RULE
    Path("cached_rule.py").write_text(RULE.replace(old, new))


def test_edit_after_import_does_not_cache_the_old_code_for_the_new():
    function = import_kernel()
    edit_rule("+ 1000", "+ 2000")
    assert call_kernel(function) == (1002, True)
    assert call_kernel() == (2002, True)
    assert call_kernel() == (2002, False)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("= 1, np", "= 5, np", 1006),
        ("np.zeros(2000)", "np.eye(2000)[1000]", 1003),
        ("(0, 0)", "(0, 7)", 1009),
        ("extra=0", "extra=3", 1005),
        ("x + OFFSET", "x - OFFSET", 1000),
    ],
)
def test_changed_callee_or_constant_is_recompiled(old, new, expected):
    assert call_kernel() == (1002, True)
    edit_rule(old, new)
    assert call_kernel() == (expected, True)


def test_oldest_entries_are_deleted_above_the_limit(cache_directory, monkeypatch):
    monkeypatch.setattr(kernel_cache, "_MAX_ENTRIES_PER_KERNEL", 2)
    for constant in (2000, 3000, 4000):
        edit_rule("+ 1000", f"+ {constant}")
        call_kernel()
    assert len(list(cache_directory.rglob("*.nbc"))) == 2
    assert call_kernel() == (4002, False)


def test_comments_docstrings_line_numbers_and_unrelated_code_keep_the_cache():
    assert call_kernel() == (1002, True)
    Path("cached_kernel.py").write_text(f"# A comment.\n\nUNUSED = 1\n{KERNEL}")
    edit_rule("The docstring.", "Another\ndocstring.")
    assert call_kernel() == (1002, False)


def test_constant_reassigned_after_compilation_does_not_poison_the_cache():
    function = import_kernel()
    assert call_kernel(function) == (1002, True)
    sys.modules["cached_rule"].OFFSET = 5
    call_kernel(function)
    edit_rule("= 1, np", "= 5, np")
    assert call_kernel()[0] == 1006


def test_reordered_fields_of_an_argument_are_recompiled():
    def read_first(pair):
        return pair.first

    for fields, expected in (("first second", 1), ("second first", 2)):
        assert call_kernel(read_first, namedtuple("Pair", fields)(1, 2)) == (expected, True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:500] + bytes([content[500] ^ 1]) + content[501:],
    ],
    ids=["empty", "truncated", "flipped bit"],
)
def test_damaged_cache_file_is_rebuilt(cache_directory, damage):
    call_kernel()
    [path] = cache_directory.rglob("*.nb?")
    path.write_bytes(damage(path.read_bytes()))
    assert call_kernel() == (1002, True)
    assert call_kernel() == (1002, False)


def test_cache_that_cannot_be_written_is_skipped(cache_directory):
    call_kernel()
    [path] = cache_directory.rglob("*.nb?")
    path.unlink()
    path.mkdir()
    assert call_kernel() == (1002, True)
    assert list(path.parent.iterdir()) == [path]


def run_kernel_in_subprocess(**environment):
    program = (
        "import logging, cached_kernel, envcommon.numerics.jit; logging.basicConfig(level='INFO');"
        "print(envcommon.numerics.jit.compile_kernel(cached_kernel.kernel)(1))"
    )
    return subprocess.run(
        [sys.executable, "-B", "-c", program],
        capture_output=True,
        text=True,
        check=False,
        env=build_environment() | environment,
    )


def test_another_process_reuses_the_cache_even_with_lazy_imports():
    call_kernel()
    process = run_kernel_in_subprocess(PYTHON_LAZY_IMPORTS="all")
    assert (process.stdout, process.stderr) == ("1002.0\n", "")


def test_disabled_jit_error_names_the_variable():
    process = run_kernel_in_subprocess(NUMBA_DISABLE_JIT="1")
    assert "Unsupported: NUMBA_DISABLE_JIT is set" in process.stderr
