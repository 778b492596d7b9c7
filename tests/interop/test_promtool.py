"""The metrics pages against Prometheus's own linter, from Debian's package prometheus."""

import json
import os
import shutil
import subprocess
import time
import urllib.request

import pytest

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
COLON_ADVICE = "metric names should not contain ':'"
LINT_FAILED = 3


@pytest.fixture
def promtool():
    program = os.environ.get("PROMTOOL") or shutil.which("promtool")
    if not program:
        pytest.skip("needs promtool, from Debian's package prometheus")
    return lambda page: subprocess.run(
        [program, "check", "metrics"], input=page, capture_output=True, text=True, check=False
    )


@pytest.fixture
def page(serve):
    url = serve("--served-model-name", 'a "name" \\ with\nall 水')
    body = json.dumps({"prompt": "hello", "max_tokens": 8, "stream": True}).encode()
    with DIRECT.open(f"{url}/v1/completions", body, timeout=60) as reply:
        reply.read()
    with DIRECT.open(f"{url}/metrics", timeout=60) as reply:
        return reply.read().decode()


def test_only_the_colon_in_vllms_names_draws_advice(promtool, page):
    result = promtool(page)
    advice = result.stderr.splitlines()
    assert result.returncode == LINT_FAILED, result.stderr
    assert advice
    assert all(line.startswith("vllm:") and line.endswith(COLON_ADVICE) for line in advice), advice


def test_it_passes_without_the_colon(promtool, page):
    result = promtool(page.replace("vllm:", "vllm_"))
    assert (result.returncode, result.stderr) == (0, "")


def test_the_page_of_a_load_run_passes(promtool, serve, weir):
    url = serve("--served-model-name", 'a "name" \\ with\nall 水')
    command = [weir, "bench", url, "--output-tokens", "4", "--duration", "1m", "--prometheus", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as bench:
        try:
            address = bench.stderr.readline().split()[-1].decode()
            page = ""
            while "weir_ttft_seconds_count" not in page:
                time.sleep(0.1)
                with DIRECT.open(address, timeout=60) as reply:
                    page = reply.read().decode()
        finally:
            bench.terminate()
    result = promtool(page)
    assert (result.returncode, result.stderr) == (0, "")
