"""Says where a GPU's time went, from the lines that trace/kernel_trace.c wrote.

Kernels overlap, so each is charged the time from the previous kernel's end to its own. Time in
which no kernel had started is idle.
"""

import collections
import re
from pathlib import Path

# The first pattern that a kernel's name matches gives its part.
PARTS = {
    "products": r"_product(?<!end_product)|nvjet|gemm|cutlass",
    "expanding weights": r"expand_weights",
    "prompt attention": r"prefill",
    "generated attention": r"decode|merge_splits",
    "norms": r"normalise",
    "activation and bias": r"end_product",
    "RoPE": r"rope_rows",
    "sampling": r"edit_logits|search_slices|choose_tokens",
    "other": r"",
}


def part_of(name: str) -> str:
    return next(part for part, pattern in PARTS.items() if re.search(pattern, name))


def shares(trace: Path, from_ns: int, to_ns: int) -> dict[str, float]:
    """Of the time between the two moments, largest first."""
    with trace.open() as lines:
        fields = (line.split() for line in lines)
        kernels = sorted((int(end), int(start), name) for start, end, _, name in fields)
    by_name: collections.Counter[str] = collections.Counter()
    idle_ns, reached_ns = 0, from_ns
    for end_ns, start_ns, name in kernels:
        if from_ns <= end_ns <= to_ns:
            idle_ns += max(start_ns - reached_ns, 0)
            by_name[name] += end_ns - max(start_ns, reached_ns)
            reached_ns = end_ns
    by_part = collections.Counter({"idle": idle_ns + to_ns - reached_ns})
    for name, time_ns in by_name.items():
        by_part[part_of(name)] += time_ns
    return {part: time_ns / (to_ns - from_ns) for part, time_ns in by_part.most_common()}
