"""Fixtures for the comparisons with outside software.

WEIR_BUILD names the build folder (default: build-test), WEIR the program (default: the one in that
folder) and LLAMA_SERVER llama.cpp's server (default: the one on PATH).
"""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
START_TIMEOUT_S = 120
STOP_TIMEOUT_S = 60


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("WEIR_BUILD", Path(__file__).parents[2] / "build-test")).resolve()


@pytest.fixture(scope="session")
def weir(build):
    return Path(os.environ.get("WEIR", build / "weir")).resolve()


@pytest.fixture(scope="session")
def smollm2():
    """The folder of SmolLM2-135M-Instruct, in the Hugging Face cache."""
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(SMOLLM2, allow_patterns=["*.json", "*.txt", "*.safetensors"]))


@pytest.fixture(scope="session")
def text_driver(build):
    """text_driver(requests) gives the replies of text_driver.c, which describes both."""

    def ask(requests):
        lines = "".join(json.dumps(request) + "\n" for request in requests).encode()
        program = build / "tests" / "interop" / "text_driver"
        done = subprocess.run([program], input=lines, stdout=subprocess.PIPE, check=True)
        return [json.loads(line) for line in done.stdout.splitlines()]

    return ask


@contextlib.contextmanager
def running(command, log, find_url):
    """Runs a server until the block ends. find_url gives its URL once it is ready."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            [str(word) for word in command], stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not (url := find_url()):
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"{command[0]} did not start:\n{log.read_text(errors='replace')}")
            time.sleep(0.02)
        yield url
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(STOP_TIMEOUT_S)
        process.kill()
        process.wait()


def running_weir(weir, tmp_path_factory, options):
    log = tmp_path_factory.mktemp("weir") / "log"

    def find_url():
        found = re.search(r"listening on (http://[\d.]+:\d+)\D", log.read_text(errors="replace"))
        return found and found[1]

    return running([weir, "serve", "--port", "0", *options], log, find_url)


@pytest.fixture
def serve(weir, tmp_path_factory):
    """serve(*options) starts `weir serve` for this test, and returns http://127.0.0.1:PORT."""
    with contextlib.ExitStack() as servers:
        yield lambda *options: servers.enter_context(running_weir(weir, tmp_path_factory, options))


@pytest.fixture(scope="session")
def smollm2_server(weir, smollm2, tmp_path_factory):
    """The URL of a `weir serve` on the CPU that all tests share. Its model is named SMOLLM2."""
    with running_weir(weir, tmp_path_factory, [SMOLLM2, "--device", "cpu"]) as url:
        yield url


@pytest.fixture(params=["simulated", SMOLLM2])
def target(request, serve):
    """The URL and the model's name."""
    if request.param == SMOLLM2:
        return request.getfixturevalue("smollm2_server"), SMOLLM2
    return serve("--itl", "1ms"), request.param


@pytest.fixture(scope="session")
def smollm2_gguf(smollm2, build):
    """The same model for llama.cpp, converted once and kept in the build folder."""
    from gguf_export import export

    path = build / f"smollm2-{smollm2.name[:8]}-f16.gguf"
    if not path.exists():
        export(smollm2, path)
    return path


def running_llama(program, model, tmp_path_factory, options):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def find_url():
        with contextlib.suppress(OSError), direct.open(f"{url}/health", timeout=5):
            return url

    command = [program, "--model", model, "--host", "127.0.0.1", "--port", port, *options]
    return running(command, tmp_path_factory.mktemp("llama") / "log", find_url)


@pytest.fixture
def llama_server(request, tmp_path_factory):
    """llama_server(*options) starts llama.cpp on SmolLM2 for this test, and returns its URL."""
    program = os.environ.get("LLAMA_SERVER") or shutil.which("llama-server")
    if not program:
        pytest.skip("needs llama-server, from conda-forge's package llama.cpp")
    model = request.getfixturevalue("smollm2_gguf")
    with contextlib.ExitStack() as servers:
        yield lambda *options: servers.enter_context(
            running_llama(program, model, tmp_path_factory, options)
        )
