#!/usr/bin/env python3
"""Measures `weir serve` on the CPU beside llama.cpp, through HTTP with `weir bench`.

    perf/cpu_server.py build-test MODEL_FOLDER --peer 'llama-server -m model-bf16.gguf'
    perf/cpu_server.py build-test MODEL_FOLDER --quantize int4 --peer 'llama-server -m q4_0.gguf'

The folder holds a 16-bit model with a tied head. Give --peer once for each way of running
llama.cpp; the best one counts in each row. The script adds the port, threads, slots and context.
To time the AVX2 kernels, set WEIR_CPU_KERNELS=avx2 and name a llama.cpp built for AVX2.
"""

import argparse
import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

BYTES_PER_WEIGHT = 2
# In the layers and in the head, with the scales. Those of int8 are counted for groups of 64.
LOADED_BYTES = {None: (2, 2), "int8": (1.0625, 1.0625), "int4": (0.625, 1.0625)}


@dataclass(frozen=True)
class Load:
    name: str
    streams: int
    requests: int
    input_tokens: int
    output_tokens: int


ONE_STREAM = Load("one-stream", streams=1, requests=3, input_tokens=16, output_tokens=128)
PREFILL = Load("prefill", streams=1, requests=8, input_tokens=512, output_tokens=1)
MANY_STREAMS = Load("32-streams", streams=32, requests=64, input_tokens=128, output_tokens=128)
LOADS = [ONE_STREAM, PREFILL, MANY_STREAMS]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def tokens_per_second(weir: Path, model: Path, server: list[str], load: Load) -> float:
    """Starts the server, runs the load against it, and stops it."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "result.json"
        bench = (
            f"bench 127.0.0.1:{port} --api completions --wait-ready 30s --warmup 1"
            f" --concurrency {load.streams} --requests {load.requests}"
            f" --input-tokens {load.input_tokens} --output-tokens {load.output_tokens}"
        ).split()
        bench += ["--tokenizer", str(model), "--json", str(path)]
        bench += ["--extra-body", '{"temperature": 0}']
        with subprocess.Popen(
            [*server, "--port", str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            try:
                run = subprocess.run([weir, *bench], capture_output=True, text=True, check=False)
            finally:
                process.kill()
        if run.returncode != 0:
            sys.exit(f"{shlex.join(server)}:\n{run.stdout}{run.stderr}")
        result = json.loads(path.read_text())
    if load is ONE_STREAM:
        return 1000 / float(result["latency_ms"]["tpot"]["p50"])
    side = "input" if load is PREFILL else "output"
    return float(result["throughput"][f"{side}_tokens_per_s"])


def describe_limit(build: Path, model: Path, quantize: str | None, load: Load, rate: float) -> str:
    """The share of the processor's limit, which is measured now because it drifts."""
    limits = json.loads(subprocess.check_output([build / "perf" / "cpu_limits"]))
    config = json.loads((model / "config.json").read_text())
    weights = sum(path.stat().st_size for path in model.glob("*.safetensors")) / BYTES_PER_WEIGHT
    head = config["vocab_size"] * config["hidden_size"]
    if load is ONE_STREAM:
        layer_bytes, head_bytes = LOADED_BYTES[quantize]
        used = rate * ((weights - head) * layer_bytes + head * head_bytes) / 1e9
        return f"{used / limits['read_gb_per_s']:.0%} of {limits['read_gb_per_s']} GB/s"
    if load is PREFILL:
        # Counts the layers' products alone: attention adds some, and the head runs once a prompt.
        used = 2 * rate * (weights - head) / 1e9
        return ", ".join(
            f"{used / limits[key]:.0%} of {limits[key]} {name} GFLOP/s"
            for key, name in [("fma_gflops", "FMA"), ("bf16_gflops", "bf16")]
            if limits[key] > 0
        )
    return ""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=Path, help="a build folder that has the benchmarks")
    parser.add_argument("model", type=Path, help="a Hugging Face model folder")
    parser.add_argument("--peer", action="append", default=[], help="a llama-server command")
    parser.add_argument("--quantize", choices=["int8", "int4"], help="passed on to weir serve")
    parser.add_argument("--only", action="append", choices=[load.name for load in LOADS])
    options = parser.parse_args()
    weir = options.build / "weir"
    threads = ["--threads", str(len(os.sched_getaffinity(0)))]

    print("| tokens/s | Weir | share of the limit | llama.cpp | ratio to its best |")
    print("|---|---|---|---|---|")
    for load in LOADS:
        if options.only and load.name not in options.only:
            continue
        serve = [str(weir), "serve", str(options.model), "--device", "cpu", *threads]
        serve += ["--speculate", "0"]  # answers to synthetic prompts repeat, which would flatter it
        serve += ["--quantize", options.quantize] if options.quantize else []
        ours = tokens_per_second(weir, options.model, serve, load)
        limit = describe_limit(options.build, options.model, options.quantize, load, ours)
        context = 2 * load.streams * (load.input_tokens + load.output_tokens)
        sizes = [*threads, "--parallel", str(load.streams), "--ctx-size", str(context)]
        theirs = [
            tokens_per_second(weir, options.model, [*shlex.split(peer), *sizes], load)
            for peer in options.peer
        ]
        listed = " / ".join(f"{rate:,.0f}" for rate in theirs)
        ratio = f"{ours / max(theirs):.2f}" if theirs else ""
        print(f"| {load.name} | {ours:,.0f} | {limit} | {listed} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
