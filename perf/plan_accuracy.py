#!/usr/bin/env python3
"""Holds `weir plan` to replays by `weir bench` that it has not seen.

For each server it makes a plan. It then sets predicted latencies beside measured ones at 50% and
85% of the capacity, replays the workload at the capacity, where it should hold, and at the
capacity over 0.9, where it should not if the answer is within 10% of the truth.

Latencies are predicted for a replay's own arrivals and lengths, since the p95 of a short replay
depends more on those than on the model. That loses shared prefixes, so give any as a trace.
"""

import argparse
import contextlib
import json
import os
import random
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from local_server import result_of, started

SHARES = (0.5, 0.85)
ABOVE = 1 / 0.9
REPLAYS_ABOVE = 3


@dataclass(frozen=True)
class Case:
    name: str
    server: str  # a command with {port}, or a URL
    workload: str
    goal: str
    at_once: int = 1  # replays, each on a server of its own


def write_trace(path: Path, rows: list[tuple[float, int, int]]) -> Path:
    lines = (
        json.dumps({"timestamp": at_s * 1000, "input_length": prompt, "output_length": answer})
        for at_s, prompt, answer in sorted(rows)
    )
    path.write_text("\n".join(lines) + "\n")
    return path


def bursty_trace(path: Path) -> Path:
    """A fifth of the requests come four times as fast as the rest."""
    source = random.Random(1)
    rows = []
    at_s = 0.0
    for index in range(1000):
        rows.append((at_s, source.randint(50, 400), source.randint(10, 32)))
        at_s += source.expovariate(40 if 200 <= index % 500 < 300 else 10)
    return write_trace(path, rows)


def simulators(weir: Path, folder: Path, at_once: int) -> list[Case]:
    serve = f"{weir} serve --port {{port}} --quiet"
    costly = "--prefill-token-time 10us --decode-sequence-time 100us"
    varied = "--input-tokens 100:1500 --output-tokens 10:40"
    trace = f"--dataset {bursty_trace(folder / 'bursts.jsonl')}"
    cases = [
        ("slots", "--max-running 8", "--output-tokens 21", "ttft:200ms"),
        ("steps", f"--max-running 64 {costly}", varied, "ttft:300ms,tpot:25ms"),
        ("kv", f"--kv-tokens 12288 {costly}", varied, "e2e:1s"),
        ("bursts", "--max-running 8", trace, "ttft:400ms --attainment 95%"),
    ]
    return [
        Case(name, f"{serve} {server}", workload, f"--slo {goal}", at_once)
        for name, server, workload, goal in cases
    ]


@contextlib.contextmanager
def reached(server: str) -> Iterator[str]:
    with started(server) if "{port}" in server else contextlib.nullcontext(server) as url:
        yield f"{url} --wait-ready 2m"


class Judge:
    def __init__(self, weir: Path, case: Case, folder: Path, options: argparse.Namespace) -> None:
        self.weir, self.case, self.options = weir, case, options
        self.folder = folder / case.name
        self.folder.mkdir(parents=True, exist_ok=True)
        self.began = time.monotonic()
        self.plan: dict[str, Any] = {}
        self.held: dict[float, list[bool]] = {1: [], ABOVE: []}

    def say(self, text: str) -> None:
        line = f"{time.monotonic() - self.began:4.0f} s  {self.case.name}: {text}\n"
        print(line, end="", flush=True)

    def replay(self, url: str, share: float, seed: int) -> dict[str, Any]:
        capacity = self.plan["capacity"]
        requests = round(self.options.requests * min(share, 1))
        load = f"--rate {capacity['requests_per_s'] * share} --requests {requests}"
        if capacity["speed"]:
            load = f"--speed {capacity['speed'] * share}"
        slo = ",".join(f"{key[:-2]}:{limit}s" for key, limit in self.plan["slo"].items() if limit)
        arguments = (
            f"bench {url} {self.case.workload} {load} --slo {slo} --seed {seed} "
            f"--records {self.folder}/{seed}.jsonl"
        )
        return result_of(self.weir, arguments, self.folder / f"{seed}.json")

    def predict(self, share: float, seed: int) -> dict[str, Any]:
        if speed := self.plan["capacity"]["speed"]:
            traffic = f"{self.case.workload} --speed {speed * share}"
        else:
            records = map(json.loads, (self.folder / f"{seed}.jsonl").read_text().splitlines())
            rows = [
                (
                    record["start_s"],
                    record.get("requested_input_tokens") or record["input_tokens"],
                    record.get("requested_output_tokens") or record["output_tokens"],
                )
                for record in records
            ]
            traffic = f"--dataset {write_trace(self.folder / f'{seed}.trace.jsonl', rows)}"
        question = f"plan --from {self.folder}/plan.json {traffic} --replicas 1"
        answer = result_of(self.weir, question, self.folder / f"{seed}.from.json")
        return dict(answer["demand"]["predicted"]["latency_ms"])

    def try_share(self, url: str, share: float, seed: int) -> None:
        if time.monotonic() - self.began > self.options.minutes * 60:
            return
        own_server = self.case.at_once > 1
        with reached(self.case.server) if own_server else contextlib.nullcontext(url) as used:
            run = self.replay(used, share, seed)
        remark = "" if run["valid"] else " (invalid run)"
        if share in self.held:
            attainment = run["requests"]["attainment"]
            self.held[share].append(attainment >= self.plan["attainment"])
            self.say(f"at {share:.0%}, {attainment:.1%} met the SLO{remark}")
            return
        predicted, measured = self.predict(share, seed), run["latency_ms"]
        errors = ", ".join(
            f"{name} {at} {predicted[name][at]:.1f}/{measured[name][at]:.1f} ms "
            f"({predicted[name][at] / measured[name][at] - 1:+.0%})"
            for name in ("ttft", "tpot")
            for at in ("p50", "p95")
        )
        self.say(f"at {share:.0%}, predicted/measured: {errors}{remark}")

    def run(self) -> None:
        case = self.case
        self.say(f"{case.server}; {case.workload} {case.goal}")
        with reached(case.server) as url:
            arguments = f"plan {url} {case.workload} {case.goal}"
            self.plan = result_of(self.weir, arguments, self.folder / "plan.json")
            capacity = self.plan["capacity"]
            self.say(
                f"{self.plan['ending']} in {self.plan['elapsed_s']:.0f} s at "
                f"{capacity['requests_per_s'] or 0:.3g} requests/s"
                f"{', by trials' if capacity['by_trials'] else ''}"
            )
            if self.plan["model"] is None or not capacity["requests_per_s"]:
                return
            for seed, share in enumerate(SHARES, 100):  # one at a time, as tails show any lag
                self.try_share(url, share, seed)
            shares: list[float] = [1] * self.options.replays
            for index in range(REPLAYS_ABOVE):  # early, in case the time runs out
                shares.insert(1 + 3 * index, ABOVE)
            with ThreadPoolExecutor(case.at_once) as pool:
                jobs = [pool.submit(self.try_share, url, at, n) for n, at in enumerate(shares, 200)]
                for job in jobs:
                    job.result()
        counts = (f"{sum(held)} of {len(held)} held at {at:.0%}" for at, held in self.held.items())
        self.say(f"{', '.join(counts)}; load average {os.getloadavg()[0]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--server", help="a URL, or a command with {port}; else four simulators")
    parser.add_argument("--workload", default="", help="options for both plan and bench")
    parser.add_argument("--goal", default="--slo ttft:1s", help="options for plan alone")
    parser.add_argument("--requests", type=int, default=2000, help="in a replay, unless of a trace")
    parser.add_argument("--replays", type=int, default=20, help="at the capacity")
    parser.add_argument("--at-once", type=int, default=2, help="replays of each simulator")
    parser.add_argument("--minutes", type=float, default=60, help="start no replay after so many")
    parser.add_argument("--keep", type=Path, help="a folder for the plans and replays")
    options = parser.parse_args()
    weir = options.build.resolve() / "weir"
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor() as pool:
        cases = simulators(weir, Path(name), options.at_once)
        if options.server:
            cases = [Case("server", options.server, options.workload, options.goal)]
        judges = [Judge(weir, case, options.keep or Path(name), options) for case in cases]
        list(pool.map(Judge.run, judges))


if __name__ == "__main__":
    main()
