"""Weir's token masks beside llguidance's, on one thread, over the same schemas and tokens.

Usage: python perf/masks.py BUILD_FOLDER TOKENIZER_JSON MASKBENCH_DATA [EVERY]

MASKBENCH_DATA is maskbench/data of github.com/guidance-ai/jsonschemabench; every EVERY-th file is
used (default 5). Each schema is compiled anew and taken through its first valid instance, and
counts if both accept all of that. Times are processor times, for a mask and the step after it. What
it costs to read the clock and to call the peer from Python is taken off the peer's times alone.
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import llguidance
import numpy as np
from tokenizers import Tokenizer

Case = dict[str, Any]


def read_cases(folder: Path, every: int, tokenizer: Tokenizer) -> list[Case]:
    cases = []
    for path in sorted(folder.glob("*.json"))[::every]:
        file = json.loads(path.read_bytes())
        for test in [test for test in file.get("tests", []) if test["valid"]][:1]:
            text = json.dumps(test["data"], ensure_ascii=False)
            tokens = tokenizer.encode(text, add_special_tokens=False).ids
            cases.append({"schema": file["schema"], "tokens": tokens})
    return cases


def run_weir(program: Path, tokenizer_path: str, cases: list[Case]) -> list[list[int]]:
    lines = "".join(json.dumps(case) + "\n" for case in cases)
    output = subprocess.check_output([program, tokenizer_path], input=lines, text=True)
    return [[int(word) for word in line.split()] for line in output.splitlines()]


def call_overhead_ns(tokenizer: llguidance.LLTokenizer) -> float:
    matcher = llguidance.LLMatcher(tokenizer, llguidance.LLMatcher.grammar_from_regex("a"))
    times = []
    for _ in range(10_000):
        start = time.process_time_ns()
        matcher.is_error()
        matcher.is_error()
        times.append(time.process_time_ns() - start)
    return statistics.median(times)


def run_peer(tokenizer: llguidance.LLTokenizer, case: Case) -> list[int]:
    mask = np.zeros((tokenizer.vocab_size + 31) // 32, dtype=np.uint32)
    address, size = mask.ctypes.data, mask.nbytes
    grammar = llguidance.LLMatcher.grammar_from_json_schema(json.dumps(case["schema"]))
    start = time.process_time_ns()
    matcher = llguidance.LLMatcher(tokenizer, grammar, log_level=0)
    times = [time.process_time_ns() - start]
    for token in case["tokens"]:
        start = time.process_time_ns()
        matcher.unsafe_compute_mask_ptr(address, size)
        taken = matcher.consume_token(token)
        times.append(time.process_time_ns() - start)
        if not taken:
            return []
    return times


def print_row(name: str, times_ns: list[float]) -> None:
    figures = [np.mean(times_ns), *np.percentile(times_ns, [50, 90, 99, 99.9, 100])]
    print(f"| {name} | " + " | ".join(f"{figure / 1000:,.1f}" for figure in figures) + " |")


def main() -> None:
    if len(sys.argv) not in (4, 5):
        sys.exit(__doc__)
    path, every = sys.argv[2], int(sys.argv[4]) if len(sys.argv) == 5 else 5
    tokenizer = Tokenizer.from_file(path)
    cases = read_cases(Path(sys.argv[3]), every, tokenizer)
    end = min(tokenizer.get_added_tokens_decoder())
    peer = llguidance.LLTokenizer(
        Path(path).read_text(), eos_token=end, slices=llguidance.LLTokenizer.json_slices()
    )
    ours = run_weir(Path(sys.argv[1]) / "perf" / "masks", path, cases)
    theirs = [run_peer(peer, case) for case in cases]
    both = [(a, b) for a, b in zip(ours, theirs, strict=True) if a and b]
    print(
        f"{len(cases)} schemas: Weir takes {sum(map(bool, ours))}, llguidance "
        f"{sum(map(bool, theirs))}, both {len(both)}, with {sum(len(a) - 1 for a, _ in both)} "
        f"masks of {peer.vocab_size} tokens\n"
    )
    overhead_ns = call_overhead_ns(peer)
    print("| microseconds | mean | p50 | p90 | p99 | p99.9 | max |\n|---|---|---|---|---|---|---|")
    for name, part in [("mask", slice(1, None)), ("compile", slice(0, 1))]:
        print_row(f"{name}, Weir", [t for a, _ in both for t in a[part]])
        print_row(f"{name}, llguidance", [t - overhead_ns for _, b in both for t in b[part]])


if __name__ == "__main__":
    main()
