#!/usr/bin/env python3
"""Runs Weir beside a bare libcurl loop and other load tools, against perf/paced_source.

The source has the last core to itself, and each tool has the first. Build with -DWEIR_TESTS=ON. To
include the peers, give --peers a folder in which each has a virtual environment:

    for peer in vllm aiperf guidellm; do
        python3 -m venv peers/$peer && peers/$peer/bin/pip install $peer
    done

The rows `dialects` and `large` set Weir beside the bare loop alone. `soak` sends an hour's worth of
requests at 1,000 a second, as fast as the machine allows or at --soak-rate, and needs 4 GB of disk.
The row `agreement` instead compares the tools' figures at light load on a real server, at --url.
"""

import argparse
import contextlib
import json
import os
import resource
import ssl
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from load_tools import PATHS, Figures, Job, Tool, find_tools

CORES = sorted(os.sched_getaffinity(0))
POLL_S = 0.2
TRUE_TTFT_MS = 50
MEGABYTE = 1e6


@dataclass
class Usage:
    """What a process and its descendants have used, as last seen."""

    cpu_s_by_process: dict[int, float] = field(default_factory=dict)
    peak_bytes: int = 0
    resident_bytes: list[int] = field(default_factory=list)

    def cpu_s(self) -> float:
        return sum(self.cpu_s_by_process.values())

    def sample(self, root: int) -> None:
        resident = 0
        waiting = [root]
        while waiting:
            process = waiting.pop()
            with contextlib.suppress(OSError):
                fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
                ticks = int(fields[11]) + int(fields[12])
                self.cpu_s_by_process[process] = ticks / os.sysconf("SC_CLK_TCK")
                resident += int(fields[21]) * os.sysconf("SC_PAGE_SIZE")
                for children in Path(f"/proc/{process}/task").glob("*/children"):
                    waiting += map(int, children.read_text().split())
        self.resident_bytes.append(resident)
        self.peak_bytes = max(self.peak_bytes, resident)


@dataclass(frozen=True)
class Measurement:
    figures: Figures | None
    cpu_s: float  # from the first request on
    peak_bytes: int
    wall_s: float
    launched_ns: int
    resident_bytes: list[int]  # at even steps


def fetch(url: str, body: object = None, certificate: Path | None = None) -> Any:  # noqa: ANN401
    data = json.dumps(body).encode() if body else None
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    handlers: list[urllib.request.BaseHandler] = [urllib.request.ProxyHandler({})]
    if certificate:
        context = ssl.create_default_context(cafile=certificate)
        handlers.append(urllib.request.HTTPSHandler(context=context))
    with urllib.request.build_opener(*handlers).open(request) as response:
        return json.load(response)


def measure(tool: Tool, job: Job, has_begun: Callable[[], bool]) -> Measurement:
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/log", "w+") as log:
        command = ["taskset", "-c", str(CORES[0]), str(tool.program), *tool.arguments(job).split()]
        tool.prepare(job, Path(folder))
        launched_ns = time.monotonic_ns()
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        usage = Usage()
        startup_cpu_s = 0.0
        begun = False
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            time.sleep(POLL_S)
            usage.sample(process.pid)
            begun = begun or has_begun()
            startup_cpu_s = startup_cpu_s if begun else usage.cpu_s()
        wall_s = (time.monotonic_ns() - launched_ns) / 1e9
        _, status, exact = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 3):  # 3: Weir called its own run invalid
            log.seek(0)
            sys.exit(f"{tool.name} exited with {process.returncode}:\n{log.read()[-3000:]}")
        cpu_s = max(usage.cpu_s(), exact.ru_utime + exact.ru_stime) - startup_cpu_s
        # A child's peak starts at that of the process that it was forked from.
        inherited = exact.ru_maxrss <= resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak_bytes = max(usage.peak_bytes, 0 if inherited else exact.ru_maxrss * 1024)
        return Measurement(
            tool.read(Path(folder)), cpu_s, peak_bytes, wall_s, launched_ns, usage.resident_bytes
        )


@contextlib.contextmanager
def self_signed() -> Iterator[Path]:
    """A file with a certificate for 127.0.0.1, and its key."""
    with tempfile.TemporaryDirectory() as folder:
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=paced "
            "-addext subjectAltName=IP:127.0.0.1 -keyout key -out certificate"
        )
        subprocess.run(command.split(), cwd=folder, capture_output=True, check=True)
        both = Path(folder, "both.pem")
        both.write_text(Path(folder, "certificate").read_text() + Path(folder, "key").read_text())
        yield both


@contextlib.contextmanager
def paced_source(build: Path, ttft: str, gap: str, pem: Path | None = None) -> Iterator[str]:
    command = ["taskset", "-c", str(CORES[-1]), str(build / "perf/paced_source"), ttft, gap]
    command += [str(pem)] if pem else []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as source:
        assert source.stdout is not None
        try:
            yield f"http{'s' if pem else ''}://127.0.0.1:{int(source.stdout.readline())}"
        finally:
            source.terminate()


@dataclass(frozen=True)
class Bench:
    build: Path
    tools: list[Tool]
    tokenizer: str
    url: str | None
    soak_rate: int | None
    soak_requests: int

    def only(self, *names: str) -> list[Tool]:
        return [tool for tool in self.tools if tool.name in names]

    def timing_tools(self) -> list[Tool]:
        return [tool for tool in self.tools if tool.name != "bare"]

    def paced(
        self, tool: Tool, pace: tuple[str, str], streams: int, requests: int, tokens: int
    ) -> tuple[Measurement, dict[str, float]]:
        return self.run(
            tool, pace, Job("", "paced", self.tokenizer, streams, requests, 128, tokens)
        )

    def run(
        self, tool: Tool, pace: tuple[str, str], job: Job
    ) -> tuple[Measurement, dict[str, float]]:
        """Runs the tool on a new source, and also gives that source's account of the run."""
        with paced_source(self.build, *pace, job.certificate) as url:

            def stats() -> Any:  # noqa: ANN401
                return fetch(f"{url}/stats", certificate=job.certificate)

            return measure(tool, replace(job, url=url), lambda: bool(stats()["requests"])), stats()


def show(tool: Tool, measurement: Measurement, text: str) -> None:
    invalid = measurement.figures is not None and not measurement.figures.valid
    print(f"  {tool.name:<10} {text}{'  (called itself invalid)' * invalid}", flush=True)


def show_cost(tool: Tool, run: Measurement, stats: dict[str, float]) -> None:
    cost_us = run.cpu_s * 1e6 / stats["events"]
    show(tool, run, f"{cost_us:7.2f} us of CPU per event, {run.peak_bytes / MEGABYTE:6.0f} MB")


def row_cpu(bench: Bench) -> None:
    print("500 streams, an event every 20 ms")
    for tool in bench.tools:
        show_cost(tool, *bench.paced(tool, ("50ms", "20ms"), 500, 1000, 128))


def show_beside_bare(bench: Bench, label: str, job: Job, unit: str = "events") -> None:
    costs_us = {}
    for tool in bench.only("bare", "weir"):
        run, stats = bench.run(tool, ("50ms", "20ms"), job)
        costs_us[tool.name] = run.cpu_s * 1e6 / stats[unit]
    text = ", ".join(f"{name} {cost_us:8.2f} us" for name, cost_us in costs_us.items())
    ratio = f", {costs_us['weir'] / costs_us['bare']:.2f}x" if len(costs_us) == 2 else ""
    print(f"  {label:<28} {text}{ratio}", flush=True)


def row_dialects(bench: Bench) -> None:
    print("CPU per event, 500 streams, an event every 20 ms; for embeddings, per request")
    with self_signed() as pem:
        for api in PATHS:
            requests = 20_000 if api == "embeddings" else 1000
            job = Job("", "paced", bench.tokenizer, 500, requests, 128, 128, api)
            show_beside_bare(bench, api, job)
            show_beside_bare(bench, f"{api}, TLS", replace(job, certificate=pem))


def row_large(bench: Bench) -> None:
    print("The same for chat, with large requests. The bare loop makes none, and sends one again")
    job = Job("", "paced", bench.tokenizer, 500, 1000, 128, 128)
    for label, large in {
        "8,000 tokens": replace(job, input_tokens=8000),
        "100,000 tokens": replace(job, input_tokens=100_000),
        "an image of 512x512": replace(job, options="--images 1"),
        "two of 1024x1024": replace(job, options="--images 2:1024x1024"),
    }.items():
        show_beside_bare(bench, label, large)


def row_ttft_dialects(bench: Bench) -> None:
    print(f"Mean TTFT error, true TTFT {TRUE_TTFT_MS} ms, an event every 10 ms")
    job = Job("", "paced", bench.tokenizer, 0, 0, 128, 64)
    with self_signed() as pem:
        cases = {api: replace(job, api=api) for api in PATHS if api != "embeddings"}
        cases["chat, TLS"] = replace(job, certificate=pem)
        cases["chat, 8,000 tokens"] = replace(job, input_tokens=8000)
        cases["chat, an image"] = replace(job, options="--images 1")
        for label, case in cases.items():
            errors = []
            for streams in (500, 1000):
                # The warm-up opens the connections, whose handshakes are not the harness's error.
                options = f"{case.options} --warmup {streams}"
                sized = replace(case, streams=streams, requests=3 * streams, options=options)
                run, _ = bench.run(bench.only("weir")[0], (f"{TRUE_TTFT_MS}ms", "10ms"), sized)
                assert run.figures is not None
                errors.append(f"{run.figures.ttft - TRUE_TTFT_MS:7.2f} ms at {streams}")
            print(f"  {label:<28} {', '.join(errors)}", flush=True)


def row_soak(bench: Bench) -> None:
    print(f"{bench.soak_requests:,} requests of two models, with --records, --json and --html")
    options = "--model a=3 --model b --records records.jsonl --html report.html"
    options += f" --rate {bench.soak_rate}" if bench.soak_rate else ""
    job = Job("", "paced", bench.tokenizer, 64, bench.soak_requests, 16, 2, options=options)
    for tool in bench.only("weir"):
        run, _ = bench.run(tool, ("0", "0"), job)
        samples = run.resident_bytes
        tenths = [samples[len(samples) * i // 10 : len(samples) * (i + 1) // 10] for i in range(10)]
        course = " ".join(f"{max(tenth, default=0) / MEGABYTE:.0f}" for tenth in tenths)
        peak = f"peak {run.peak_bytes / MEGABYTE:.0f} MB"
        show(tool, run, f"{peak}, {run.cpu_s:.0f} s of CPU; MB in each tenth of its time: {course}")


def row_ttft(bench: Bench, streams: int) -> None:
    print(f"{streams} streams, true TTFT {TRUE_TTFT_MS} ms, an event every 10 ms")
    for tool in bench.timing_tools():
        run, stats = bench.paced(tool, (f"{TRUE_TTFT_MS}ms", "10ms"), streams, 3 * streams, 64)
        assert run.figures is not None
        error_ms = run.figures.ttft - TRUE_TTFT_MS
        lateness = f"the source sent {stats['ttft_lateness_ms']:.2f} ms late"
        show(tool, run, f"{error_ms:8.2f} ms mean TTFT error ({lateness})")


def row_streams(bench: Bench) -> None:
    print("10,000 streams, an event every 400 ms")
    for tool in bench.only("bare", "weir"):
        show_cost(tool, *bench.paced(tool, ("1s", "400ms"), 10_000, 10_000, 48))


def row_long(bench: Bench) -> None:
    print("Many requests of two tokens, 64 at a time")
    for tool in bench.only("weir"):
        for requests in (10_000, 100_000, 1_000_000):
            run, _ = bench.paced(tool, ("0", "0"), 64, requests, 2)
            size = f"{run.peak_bytes / MEGABYTE:4.0f} MB"
            show(tool, run, f"{requests:9,} requests, {run.wall_s:5.1f} s, {size}")


def row_launch(bench: Bench) -> None:
    print("From launch to the first request")
    for tool in bench.tools:
        run, stats = bench.paced(tool, ("1ms", "1ms"), 8, 8, 2)
        show(tool, run, f"{(stats['first_request_ns'] - run.launched_ns) / 1e6:8.1f} ms")
    for tool in bench.only("weir"):
        print("The same, for a million requests of 8,000 tokens, to the first measured one")
        with paced_source(bench.build, "0", "0") as url, tempfile.TemporaryDirectory() as folder:
            load = "--requests 1000000 --input-tokens 8000 --duration 100ms --json result.json"
            launched_s = time.time()
            command = [str(tool.program), "bench", url, *load.split()]
            subprocess.run(command, cwd=folder, capture_output=True, check=False)
            result = json.loads(Path(folder, "result.json").read_text())
            began_s = result["runs"][0]["data"]["origin_wall_ns"] / 1e9
            print(f"  {tool.name:<10} {(began_s - launched_s) * 1e3:8.1f} ms")


def row_check(bench: Bench) -> None:
    started_s = time.monotonic()
    status = subprocess.run([bench.build / "weir", "check", "--demo"], capture_output=True)
    print(f"weir check --demo: {time.monotonic() - started_s:.1f} s, exit {status.returncode}")


def row_agreement(bench: Bench) -> None:
    if bench.url is None:
        sys.exit("the row agreement needs --url")
    print(f"One stream on {bench.url}: means in ms, and output tokens/s")
    model = fetch(f"{bench.url}/v1/models")["data"][0]["id"]
    one_token = {"model": model, "messages": [{"role": "user", "content": "a"}], "max_tokens": 1}
    template = fetch(f"{bench.url}/v1/chat/completions", one_token)["usage"]["prompt_tokens"] - 1
    for tool in bench.timing_tools():
        # Only Weir counts the chat template as part of the length that is asked for.
        length = 32 + (template if tool.name == "weir" else 0)
        run = measure(tool, Job(bench.url, model, bench.tokenizer, 1, 20, length, 16), lambda: True)
        assert run.figures is not None
        latencies = f"ttft {run.figures.ttft:.1f}, tpot {run.figures.tpot:.2f}"
        rest = f"e2e {run.figures.e2e:.0f}, {run.figures.output_tokens_per_s:.1f} tokens/s"
        show(tool, run, f"{latencies}, {rest}")


ROWS: dict[str, Callable[[Bench], None]] = {
    "cpu": row_cpu,
    "dialects": row_dialects,
    "large": row_large,
    "ttft500": lambda bench: row_ttft(bench, 500),
    "ttft1000": lambda bench: row_ttft(bench, 1000),
    "ttft-dialects": row_ttft_dialects,
    "streams": row_streams,
    "long": row_long,
    "soak": row_soak,
    "launch": row_launch,
    "check": row_check,
    "agreement": row_agreement,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--peers", type=Path, default=Path("peers"))
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS)[:-1])
    parser.add_argument("--tools", nargs="+", help="default: all that are installed")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--url", help="such as http://127.0.0.1:8000")
    parser.add_argument("--soak-rate", type=int, help="1000 makes the soak take its hour")
    parser.add_argument("--soak-requests", type=int, default=3_600_000)
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    tools = find_tools(build, arguments.peers.resolve())
    chosen = [tool for tool in tools if not arguments.tools or tool.name in arguments.tools]
    for row in arguments.rows:
        ROWS[row](
            Bench(
                build,
                chosen,
                arguments.tokenizer,
                arguments.url,
                arguments.soak_rate,
                arguments.soak_requests,
            )
        )


if __name__ == "__main__":
    main()
