"""Starts any server on a free port of this machine, for as long as a benchmark needs it."""

import contextlib
import json
import shlex
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any


@contextlib.contextmanager
def started(command: str) -> Iterator[str]:
    """`command` has {port} in it. Gives the URL, which may not answer yet."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    words = shlex.split(command.replace("{port}", str(port)))
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            yield f"127.0.0.1:{port}"
        finally:
            server.terminate()


def result_of(weir: Path, arguments: str, path: Path) -> dict[str, Any]:
    """Runs a command of Weir's, whatever its verdict, and reads its result."""
    command = [str(weir), *shlex.split(arguments), "--json", str(path)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if not path.exists():
        raise SystemExit(f"{shlex.join(command)}\n{done.stderr}")
    return dict(json.loads(path.read_text()))
