#!/usr/bin/env python3
"""The PyTorch side of gpu_server.py: the device's limits, and the speed of transformers.

It is a process of its own, so that the server gets all of the GPU's memory afterwards. It reads
{"device": ..., "compile": ..., "runs": [{"folder", "batch", "input", "output"}, ...]} on stdin and
writes one JSON object.
"""

import functools
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers


def seconds(work: Callable[[], object], device: str, repeats: int = 1) -> float:
    synchronize = torch.cuda.synchronize if device == "cuda" else torch.cpu.synchronize
    synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    synchronize()
    return (time.perf_counter() - start) / repeats


def best_seconds(work: Callable[[], object], device: str) -> float:
    return min(seconds(work, device, repeats=5) for _ in range(3))


def measure_limits(device: str) -> dict[str, float]:
    side, count = (8192, 1 << 30) if device == "cuda" else (512, 1 << 24)
    values = torch.rand(count, device=device)
    left, right = torch.randn(2, side, side, device=device, dtype=torch.bfloat16)
    bytes_per_s = values.nbytes / best_seconds(values.sum, device)
    burst_s = best_seconds(lambda: left @ right.T, device)
    # The first second brings a card down to the clock that its power limit allows.
    _, sustained_s = (seconds(lambda: left @ right.T, device, int(1 / burst_s)) for _ in range(2))
    return {
        "bytes_per_s": bytes_per_s,
        "flops": 2 * side**3 / burst_s,
        "sustained_flops": 2 * side**3 / sustained_s,
    }


@functools.lru_cache(maxsize=1)
def random_model(folder: str, device: str) -> Any:  # noqa: ANN401
    config = transformers.AutoConfig.from_pretrained(folder)
    make: Any = transformers.AutoModelForCausalLM.from_config
    with torch.device(device):
        return make(config, dtype=torch.bfloat16).eval()


def tokens_per_second(run: dict[str, Any], device: str, compiles: bool) -> float:
    """Of one static batch. For one stream it is the rate after the first token, as in tpot."""
    model = random_model(run["folder"], device)
    prompts = torch.randint(model.config.vocab_size, (run["batch"], run["input"]), device=device)
    alone = run["batch"] == 1

    def generate(count: int) -> float:
        options = {"min_new_tokens": count, "max_new_tokens": count, "pad_token_id": 0}
        cache = {"cache_implementation": "static"} if compiles and alone else {}
        mask = torch.ones_like(prompts)
        return seconds(
            lambda: model.generate(
                prompts, attention_mask=mask, do_sample=False, **options, **cache
            ),
            device,
        )

    count = int(run["output"])
    generate(count if alone else 2)
    if alone:
        return (count - 1) / (generate(count) - min(generate(1), generate(1)))
    return int(run["batch"]) * count / generate(count)


def main() -> None:
    request = json.load(sys.stdin)
    device = request["device"]
    reply: dict[str, Any] = {
        "name": torch.cuda.get_device_name() if device == "cuda" else device,
        "transformers": transformers.__version__,
        **measure_limits(device),
    }
    reply["rates"] = [tokens_per_second(run, device, request["compile"]) for run in request["runs"]]
    json.dump(reply, sys.stdout)


if __name__ == "__main__":
    main()
