#!/usr/bin/env python3
"""Holds `weir plan` to replays by `weir bench` that it has not seen.

For each server it makes a plan. It then sets predicted latencies beside measured ones at 50% and
85% of the capacity, replays the workload at the capacity, where it should hold, and at the
capacity over 0.9, where it should not if the answer is within 10% of the truth.
"""

import argparse
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from local_server import result_of, started

SHARES = (0.5, 0.85)
WITHIN = 0.9


@dataclass(frozen=True)
class Case:
    server: str
    workload: str
    goal: str


def simulators(weir: Path) -> list[Case]:
    serve = f"{weir} serve --port {{port}} --quiet"
    costly = "--prefill-token-time 20us --decode-sequence-time 100us"
    varied = "--input-tokens 100:1500 --output-tokens 10:60"
    return [
        Case(f"{serve} --max-running 8", "--output-tokens 21", "--slo ttft:200ms"),
        Case(f"{serve} --max-running 64 {costly}", varied, "--slo ttft:300ms,tpot:25ms"),
        Case(f"{serve} --kv-tokens 8192 {costly}", varied, "--slo e2e:1500ms"),
    ]


@dataclass(frozen=True)
class Replayer:
    weir: Path
    url: str
    workload: str
    plan: dict[str, Any]
    requests: int
    folder: Path

    def replay(self, share: float, seed: int) -> dict[str, Any]:
        capacity = self.plan["capacity"]
        load = f"--rate {capacity['requests_per_s'] * share} --requests {self.requests}"
        if capacity["speed"]:
            load = f"--speed {capacity['speed'] * share}"
        slo = ",".join(f"{key[:-2]}:{limit}s" for key, limit in self.plan["slo"].items() if limit)
        arguments = f"bench {self.url} {self.workload} {load} --slo {slo} --seed {seed}"
        return result_of(self.weir, arguments, self.folder / "bench.json")

    def count_holding(self, share: float, replays: int) -> str:
        runs = [self.replay(share, 100 + seed) for seed in range(replays)]
        shares = [run["requests"]["attainment"] for run in runs]
        held = sum(attainment >= self.plan["attainment"] for attainment in shares)
        return f"{held} of {replays} held ({', '.join(f'{each:.1%}' for each in shares)})"

    def compare(self, share: float) -> str:
        demand = self.plan["capacity"]["requests_per_s"] * share
        question = f"plan --from {self.folder}/plan.json {self.workload} --demand {demand}"
        answer = result_of(self.weir, f"{question} --replicas 1", self.folder / "from.json")
        predicted = answer["demand"]["predicted"]["latency_ms"]
        measured = self.replay(share, 1)["latency_ms"]
        return ", ".join(
            f"{name} {at} {predicted[name][at]:.1f}/{measured[name][at]:.1f} ms "
            f"({predicted[name][at] / measured[name][at] - 1:+.0%})"
            for name in ("ttft", "tpot")
            for at in ("p50", "p95")
        )


def judge(weir: Path, case: Case, requests: int, replays: int, folder: Path) -> None:
    print(f"{case.server}\n  {case.workload} {case.goal}", flush=True)
    with started(case.server) as url:
        arguments = f"plan {url} --wait-ready 2m {case.workload} {case.goal}"
        plan = result_of(weir, arguments, folder / "plan.json")
        capacity = plan["capacity"]
        print(
            f"  {plan['ending']} in {plan['elapsed_s']:.0f} s at {capacity['requests_per_s']} "
            f"requests/s{', by trials' if capacity['by_trials'] else ''}; "
            f"load average {os.getloadavg()[0]:.1f}",
            flush=True,
        )
        if plan["model"] is None or not capacity["requests_per_s"] or replays == 0:
            return
        replayer = Replayer(weir, url, case.workload, plan, requests, folder)
        for share in SHARES:
            print(f"  at {share:.0%}, predicted/measured: {replayer.compare(share)}", flush=True)
        print(f"  at the capacity: {replayer.count_holding(1, replays)}", flush=True)
        print(f"  11% above it: {replayer.count_holding(1 / WITHIN, min(replays, 3))}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--server", help="a command with {port}; by default, three simulators")
    parser.add_argument("--workload", default="", help="options for both plan and bench")
    parser.add_argument("--goal", default="--slo ttft:1s", help="options for plan alone")
    parser.add_argument("--requests", type=int, default=2000, help="in a replay, unless of a trace")
    parser.add_argument("--replays", type=int, default=20, help="at the capacity; 0 only plans")
    parser.add_argument("--keep", type=Path, help="a folder for the last plan and replay")
    options = parser.parse_args()
    weir = options.build.resolve() / "weir"
    given = [Case(options.server, options.workload, options.goal)] if options.server else []
    with tempfile.TemporaryDirectory() as folder:
        for case in given or simulators(weir):
            judge(weir, case, options.requests, options.replays, options.keep or Path(folder))


if __name__ == "__main__":
    main()
