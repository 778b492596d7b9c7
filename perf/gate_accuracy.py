#!/usr/bin/env python3
"""Counts the verdicts of `weir compare` on real runs of two simulators, beside a noisy neighbour.

The neighbour is a process that spins and sleeps for random times. The new side is either the same
as the base, or 10% slower in every part of a request.
"""

import argparse
import collections
import contextlib
import multiprocessing
import os
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from local_server import result_of, started

VERDICTS = {0: "pass", 1: "regression", 3: "no verdict"}
MEAN_BURST_S = 0.5
TTFT_MS = 50
ITL_MS = 10
KINDS = {"identical": 1.0, "10% slower": 1.1}
REPORT_EVERY = 10


def spin_and_sleep(seed: int) -> None:
    source = random.Random(seed)
    while True:
        until = time.monotonic() + source.expovariate(1 / MEAN_BURST_S)
        while time.monotonic() < until:
            pass
        time.sleep(source.expovariate(1 / MEAN_BURST_S))


@contextlib.contextmanager
def neighbours(count: int) -> Iterator[None]:
    processes = [multiprocessing.Process(target=spin_and_sleep, args=(n,)) for n in range(count)]
    for process in processes:
        process.start()
    try:
        yield
    finally:
        for process in processes:
            process.terminate()


def compare(weir: Path, factor: float, seed: int, options: argparse.Namespace) -> tuple[int, float]:
    """Gives the exit code and the seconds taken."""
    serve = f"{weir} serve --port {{port}} --quiet"
    began = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as name,
        started(f"{serve} --ttft {TTFT_MS}ms --itl {ITL_MS}ms") as base,
        started(f"{serve} --ttft {TTFT_MS * factor:g}ms --itl {ITL_MS * factor:g}ms") as new,
    ):
        folder = Path(name)
        load = f"--wait-ready 1m --seed {seed} {options.load}"
        arguments = f"compare --live {base} {new} {load}"
        if options.files:
            for side, url in (("base", base), ("new", new)):
                result_of(weir, f"bench {url} {load} --repeat 5", folder / side)
            arguments = f"compare {folder}/base {folder}/new"
        result = result_of(weir, arguments, folder / "result.json")
    if result["exit_code"] != (factor > 1):
        print("   ", *result["summary"], *result["notes"], flush=True)
    return result["exit_code"], time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--count", type=int, default=100, help="comparisons of each kind")
    parser.add_argument("--at-once", type=int, default=16, help="comparisons side by side")
    parser.add_argument("--neighbours", type=int, default=os.cpu_count())
    parser.add_argument("--load", default="--output-tokens 16", help="options for the load")
    parser.add_argument("--files", action="store_true", help="five runs a side, and not --live")
    options = parser.parse_args()
    weir = options.build.resolve() / "weir"
    with neighbours(options.neighbours), ThreadPoolExecutor(options.at_once) as pool:
        jobs = {
            pool.submit(compare, weir, factor, seed, options): name
            for seed in range(options.count)
            for name, factor in KINDS.items()
        }
        ended: dict[str, list[tuple[int, float]]] = collections.defaultdict(list)
        for job in as_completed(jobs):
            own = ended[jobs[job]]
            own.append(job.result())
            if len(own) % REPORT_EVERY == 0 or len(own) == options.count:
                counts = collections.Counter(VERDICTS[code] for code, _ in own)
                times = [seconds for _, seconds in own]
                print(
                    f"{jobs[job]}, {len(own)} of {options.count}: {dict(counts)}; "
                    f"median {statistics.median(times):.0f} s, longest {max(times):.0f} s; "
                    f"load average {os.getloadavg()[0]:.1f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
