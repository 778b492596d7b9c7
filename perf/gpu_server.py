#!/usr/bin/env python3
"""Measures `weir serve` on a GPU through HTTP, beside the device's limits and transformers.

    perf/gpu_server.py build            the table of targets
    perf/gpu_server.py build --sweep    other shapes, 1 to 1,024 streams, and a long context

Weights are random, prompts distinct and lengths exact. Rows are printed as they are measured. One
that fails is reported, and the rest go on with a new server. The limits and transformers come last,
and need PyTorch. The exit code is 1 if a row could not be measured; a missed target is only marked.
"""

import argparse
import contextlib
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gpu_loads
import gpu_profile
from gpu_loads import Load

START_TIMEOUT_S = 180  # quantising 8B weights is work for the host
STOP_TIMEOUT_S = 30
READY_TARGET_S = 10
NO_VERDICT = 3


class Failure(Exception):
    pass


@dataclass(frozen=True)
class Server:
    url: str
    ready_s: float


@dataclass(frozen=True)
class Figures:
    tokens_per_s: float
    ttft_ms: float
    valid: bool
    steady_ns: tuple[int, int]  # on the wall clock
    card: list[str]


@contextlib.contextmanager
def serving(options: argparse.Namespace, load: Load, trace: Path | None) -> Iterator[Server]:
    command = [str(options.build / "weir"), "serve", str(load.shape), "--device", "cuda"]
    command += ["--quantize", load.quantize] if load.quantize else []
    command += ["--speculate", "0"]  # random weights repeat themselves, which would flatter it
    command += ["--random-weights", "--quiet", "--port", "0", *shlex.split(options.serve_options)]
    environment = dict(os.environ)
    if trace:
        tracer = options.build.resolve() / "perf" / "libkernel_trace.so"
        environment |= {"CUDA_INJECTION64_PATH": str(tracer), "WEIR_KERNEL_TRACE": str(trace)}
    with tempfile.NamedTemporaryFile() as log:
        start = time.monotonic()
        with subprocess.Popen(command, stderr=log, env=environment) as server:
            try:
                while not (ready := re.search(r"listening on (\S+)", Path(log.name).read_text())):
                    if server.poll() is not None or time.monotonic() > start + START_TIMEOUT_S:
                        raise Failure("the server did not start")
                    time.sleep(0.02)
                yield Server(ready[1], time.monotonic() - start)
                server.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    server.wait(STOP_TIMEOUT_S)
            finally:
                server.kill()
                sys.stderr.write(Path(log.name).read_text())


@contextlib.contextmanager
def watching_card(rehearses: bool) -> Iterator[list[str]]:
    """Afterwards the list holds the medians of the idle share, the clock and the power."""
    cells = ["", "", ""]
    if rehearses:
        yield cells
        return
    query = "--query-gpu=utilization.gpu,clocks.sm,power.draw --format=csv,noheader,nounits"
    command = ["nvidia-smi", "-i", "0", *query.split(), "-lms", "200"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            yield cells
        finally:
            watcher.terminate()
        samples = re.findall(r"(\d+), (\d+), ([\d.]+)\n", watcher.communicate()[0])
    if samples:
        busy, clock, power = (
            statistics.median(map(float, it)) for it in zip(*samples, strict=True)
        )
        cells[:] = [f"{100 - busy:.0f}%", f"{clock:,.0f} MHz", f"{power:.0f} W"]


def bench(options: argparse.Namespace, server: Server, load: Load) -> Figures:
    # One wave fills the server, and the steady window is the whole of the next.
    arguments = (
        f"bench {server.url} --api completions --concurrency {load.streams}"
        f" --requests {max(2 * load.streams, 3)} --json -"
        f" --input-tokens {load.input_tokens} --output-tokens {load.output_tokens}"
    ).split()
    command = [str(options.build / "weir"), *arguments, "--extra-body", load.sampling]
    with watching_card(options.rehearse is not None) as card:
        run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode not in (0, NO_VERDICT) or not run.stdout:
        raise Failure(f"weir bench exited with {run.returncode}:\n{run.stderr}")
    result = json.loads(run.stdout)
    rate = result.get("throughput", {}).get("steady_output_tokens_per_s")
    if rate and load.streams == 1:
        tpot_ms = result["latency_ms"]["tpot"]["p50"]
        rate = tpot_ms and 1000 / tpot_ms
    if not rate:
        raise Failure(f"the run has no rate to report:\n{run.stderr}")
    data = result["runs"][0]["data"]
    from_ns, to_ns = (data["origin_wall_ns"] + data[f"steady_{it}_ns"] for it in ("from", "to"))
    ttft_ms = result["latency_ms"]["ttft"]["p50"]
    return Figures(rate, ttft_ms, result["valid"], (int(from_ns), int(to_ns)), card)


def show_rate(tokens_per_s: float, load: Load) -> str:
    return f"{1000 / tokens_per_s:.2f} ms" if load.streams == 1 else f"{tokens_per_s:,.0f}"


def show_cells(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def show_heading(*cells: str) -> None:
    print()
    show_cells(*cells)
    print("|---" * len(cells) + "|", flush=True)


def show_target(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else 'MISSED'}"


def show_row(load: Load, measured: dict[Load, Figures], rehearses: bool) -> None:
    figures = measured[load]
    target = load.target_tokens_per_s
    for other, of_other in measured.items():
        if load.name == f"{other.name}/top-p" and not rehearses:
            target = gpu_loads.NUCLEUS_SHARE * of_other.tokens_per_s
    show_cells(
        load.name,
        show_rate(figures.tokens_per_s, load) + ("" if figures.valid else " (invalid run)"),
        show_target(show_rate(target, load), figures.tokens_per_s >= target) if target else "",
        f"{figures.ttft_ms:,.0f} ms",
        *figures.card,
    )


def measure(options: argparse.Namespace, loads: list[Load]) -> dict[Load, Figures]:
    """Each server takes the next loads of its model, until one of them fails."""
    show_heading("load", "Weir", "target", "ttft", "idle", "clock", "power")
    measured: dict[Load, Figures] = {}
    waiting = list(loads)
    while waiting:
        first = waiting[0]
        trace = options.profile and options.profile / f"trace-{len(loads) - len(waiting)}"
        served = []
        try:
            with serving(options, first, trace) as server:
                target = show_target(f"{READY_TARGET_S} s", server.ready_s <= READY_TARGET_S)
                target = target if first.model == gpu_loads.LARGE.name else ""
                show_cells(f"{first.model}/ready", f"{server.ready_s:.1f} s", target, *[""] * 4)
                while waiting and waiting[0].model == first.model:
                    measured[waiting[0]] = bench(options, server, waiting[0])
                    served.append(waiting.pop(0))
                    show_row(served[-1], measured, options.rehearse is not None)
        except Failure as failure:
            print(f"{waiting.pop(0).name}: {failure}", file=sys.stderr, flush=True)
            continue
        for load in served if trace else []:
            shares = gpu_profile.shares(trace, *measured[load].steady_ns)
            parts = ", ".join(f"{part} {share:.1%}" for part, share in shares.items())
            print(f"{load.name}: {parts}", flush=True)
    return measured


def run_pytorch(options: argparse.Namespace, compared: list[Load]) -> dict[str, Any]:
    runs = [
        {
            "folder": str(load.shape),
            "batch": load.baseline_batch,
            "input": load.input_tokens,
            "output": load.output_tokens,
        }
        for load in compared
    ]
    device = "cpu" if options.rehearse else "cuda"
    request = json.dumps({"device": device, "compile": options.compile, "runs": runs})
    script = Path(__file__).with_name("gpu_baseline.py")
    done = subprocess.run(
        [sys.executable, script], input=request, stdout=subprocess.PIPE, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit("The PyTorch side failed. --no-baseline leaves transformers out.")
    return dict(json.loads(done.stdout))


def show_limits(options: argparse.Namespace, measured: dict[Load, Figures]) -> None:
    compared = [load for load in measured if load.baseline_batch and not options.no_baseline]
    device = run_pytorch(options, compared)
    baselines = dict(zip(compared, device["rates"], strict=True))
    print(
        f"\n{device['name']} reads {device['bytes_per_s'] / 1e9:,.0f} GB/s, and multiplies at"
        f" {device['flops'] / 1e12:,.0f} TFLOP/s in a burst and"
        f" {device['sustained_flops'] / 1e12:,.0f} when it goes on. The limits take the latter."
    )
    show_heading("load", "Weir", "limit", "share", f"transformers {device['transformers']}")
    for load, figures in measured.items():
        limit = gpu_loads.limit_tokens_per_s(load, device["sustained_flops"], device["bytes_per_s"])
        show_cells(
            load.name,
            show_rate(figures.tokens_per_s, load),
            show_rate(limit, load),
            f"{figures.tokens_per_s / limit:.0%}",
            show_rate(baselines[load], load) if load in baselines else "",
        )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("build", type=Path, help="the folder that holds weir and its CUDA module")
    add("loads", nargs="*", type=gpu_loads.parse_load, help="such as qwen3-0.6b+int4/64-64/x8")
    add("--sweep", action="store_true", help="in place of the table")
    add("--only", metavar="REGEX", default="", help="rows whose name matches")
    add("--serve-options", metavar="'OPTIONS'", default="", help="for weir serve; join with =")
    add("--profile", type=Path, metavar="FOLDER", help="trace every kernel there, and sum them up")
    add("--no-baseline", action="store_true", help="leave transformers out")
    add("--no-limits", action="store_true", help="leave PyTorch out altogether")
    add("--compile", action="store_true", help="compile transformers for one stream")
    add("--rehearse", type=Path, metavar="SHAPE", help="tiny loads on this shape, for the emulator")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if not (options.build / "weir").is_file():
        sys.exit(f"{options.build / 'weir'} does not exist. Build it first.")
    if options.profile:
        if not (options.build / "perf" / "libkernel_trace.so").is_file():
            sys.exit("--profile needs a build with the tests, and CUPTI from CUDA 13.")
        options.profile.mkdir(parents=True, exist_ok=True)
    offered = options.loads or (gpu_loads.SWEEP if options.sweep else gpu_loads.TABLE)
    loads = [load for load in offered if re.search(options.only, load.name)]
    if not loads:
        sys.exit(f"No row matches '{options.only}'. Names are like {offered[0].name}.")
    if options.rehearse:
        loads = list(dict.fromkeys(gpu_loads.shrunk(load, options.rehearse) for load in loads))
    print("One stream is in ms per token, and more are in steady output tokens/s.")
    measured = measure(options, loads)
    if measured and not options.no_limits:
        show_limits(options, measured)
    sys.exit(0 if len(measured) == len(set(loads)) else 1)


if __name__ == "__main__":
    main()
