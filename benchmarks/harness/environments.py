"""A virtual environment for each peer, created by uv on first use."""

import functools
import shutil
import subprocess
import sys
from pathlib import Path

PEERS_DIRECTORY = Path(__file__).parent.parent / ".peers"

REQUIREMENTS = {
    "bettermdptools": ["bettermdptools==0.11.0"],
    "dm-env-rpc": ["dm-env-rpc==1.1.7"],
    "envpool": ["envpool==1.2.7"],
    "gymnax": ["gymnax==1.1.0", "six"],
    "openspiel": ["open-spiel==2.0.2"],
    "openenv": ["openenv==0.10.0", "uvloop", "httptools"],
    "pymdptoolbox": ["pymdptoolbox==4.0b3"],
    "rlmesh": ["rlmesh[gymnasium,numpy]==0.1.0"],
    "stable-baselines3": ["stable-baselines3==2.9.2", "vizdoom==1.3.4", "opencv-python-headless"],
}


def get_python_path(peer: str | None) -> Path:
    return Path(sys.executable) if peer is None else PEERS_DIRECTORY / peer / "bin" / "python"


@functools.cache
def install_peer(peer: str) -> str | None:
    """Create the virtual environment of `peer` if needed. Returns an error message, or None."""
    directory = PEERS_DIRECTORY / peer
    expected_stamp = " ".join([sys.version, *REQUIREMENTS[peer]])
    stamp_path = directory / "installed.txt"
    if stamp_path.exists() and stamp_path.read_text() == expected_stamp:
        return None
    if not (uv := shutil.which("uv")):
        return "uv is not on PATH"
    print(f"installing {peer}", file=sys.stderr)
    packages = ["--compile-bytecode", *REQUIREMENTS[peer]]
    for command in (
        [uv, "venv", "--quiet", "--clear", "--python", sys.executable, directory],
        [uv, "pip", "install", "--quiet", "--python", get_python_path(peer), *packages],
    ):
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            return " ".join(result.stderr.split())[:200] or f"uv exited with {result.returncode}"
    stamp_path.write_text(expected_stamp)
    return None
