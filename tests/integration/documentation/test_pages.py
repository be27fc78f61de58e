"""The examples in the README and the docs run as written, and their links resolve."""

import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from paths import REPOSITORY_ROOT
from servers import run_command

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
PAGES = [REPOSITORY_ROOT / "README.md", *sorted(DOCS_DIRECTORY.rglob("*.md"))]
MAX_TUTORIAL_AND_GUIDE_WORDS = 8_000


def read_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def read_commands(page):
    """Return each command's arguments and documented output, except for `start` and `ui`."""
    blocks = re.findall(r"^```(sh|console)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    command_pattern = r"((?:agent|envserver) (?!start|ui).*)"
    patterns = {
        "sh": rf"^{command_pattern}()",
        "console": rf"^\$ {command_pattern}((?:\n(?!\$).*)*)",
    }
    return [
        (shlex.split(command, comments=True), output)
        for language, text in blocks
        for command, output in re.findall(patterns[language], text, re.M)
    ]


def list_reproducible_lines(output):
    """Return the lines that are neither blank nor elided, and report no duration."""
    return [
        line.rstrip()
        for line in output.splitlines()
        if line.strip(" .") and not re.search(r"\d s\b", line)
    ]


def write_titled_files(page):
    """Write each block with `title="FILE"` to the working directory."""
    pattern = r'^```\w+ title="(.+?)"\n(.*?)^```'
    for name, text in re.findall(pattern, page.read_text("utf-8"), re.M | re.S):
        Path(name).write_text(text, "utf-8")


def format_page_id(page):
    return str(page.relative_to(REPOSITORY_ROOT))


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("page", list(filter(read_commands, PAGES)), ids=format_page_id)
def test_commands_print_the_documented_output(server, page):
    shutil.copytree(REPOSITORY_ROOT / "examples", "examples")
    write_titled_files(page)
    run_on_server = partial(run_command, env={"ENVSERVER_ADDRESS": server.address}, timeout=600)
    background_jobs = []
    with ThreadPoolExecutor() as executor:
        for arguments, documented_output in read_commands(page):
            if arguments[-1] == "&":
                background_jobs.append(executor.submit(run_on_server, *arguments[:-1]))
                continue
            result = run_on_server(*arguments)
            if "pqn" not in arguments:  # XLA's rounding depends on the processor.
                actual = list_reproducible_lines(result.stdout + result.stderr)
                expected = list_reproducible_lines(documented_output)
                assert [line for line in expected if line not in actual] == [], result.stdout
    for job in background_jobs:
        job.result()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if read_code_blocks(page, "python")], ids=format_page_id
)
def test_python_examples_run(server, monkeypatch, page):
    monkeypatch.setenv("ENVSERVER_ADDRESS", server.address)
    exec("\n".join(read_code_blocks(page, "python")), {})


@pytest.mark.parametrize("page", PAGES, ids=format_page_id)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_tutorials_and_guides_are_within_the_word_limit():
    pages = [page for page in PAGES if page.parent.name in ("tutorials", "guides")]
    word_count = sum(len(page.read_text("utf-8").split()) for page in pages)
    assert 0 < word_count < MAX_TUTORIAL_AND_GUIDE_WORDS
