#!/usr/bin/env python3
"""Measures how far `--quantize` moves a model's answers, beside llama.cpp's Q8_0 and Q4_0.

    perf/quantised_accuracy.py build-test MODEL_FOLDER TEXT_FILE --gguf model-f16.gguf

The figure is the mean KL divergence from the unquantised model, over the second half of each piece
of the text, as llama-perplexity defines it. It needs torch and transformers, and with --gguf also
llama-quantize and llama-perplexity on the PATH.
"""

import argparse
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import transformers

PIECE_TOKENS = 256
SCORED = slice(PIECE_TOKENS // 2, PIECE_TOKENS - 1)


def mean_divergence(expected: list[torch.Tensor], actual: list[torch.Tensor]) -> float:
    truth, other = (torch.cat(logits).double().log_softmax(-1) for logits in (expected, actual))
    return float((truth.exp() * (truth - other)).sum(-1).mean())


def transformers_logits(
    folder: Path, dtype: torch.dtype, pieces: list[list[int]]
) -> list[torch.Tensor]:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    with torch.no_grad():
        return [model(torch.tensor([piece])).logits[0, SCORED] for piece in pieces]


def weir_logits(
    options: argparse.Namespace, bits: int, piece: list[int], vocabulary: int
) -> torch.Tensor:
    driver = options.build / "tests" / "logits" / "logits"
    numbers = [bits, SCORED.start + 1, *piece[: SCORED.stop]]
    output = subprocess.check_output([driver, "cpu", options.model, *map(str, numbers)])
    rows = np.frombuffer(output, [("position", "i4"), ("logits", "f4", vocabulary)])
    return torch.tensor(rows["logits"][rows["position"] >= SCORED.start])


def peer_divergences(options: argparse.Namespace) -> Iterator[tuple[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        perplexity = ["llama-perplexity", "--file", options.text, "--ctx-size", str(PIECE_TOKENS)]
        perplexity += ["--chunks", str(options.pieces), "--kl-divergence-base", f"{folder}/base"]
        perplexity += ["--threads", str(len(os.sched_getaffinity(0)))]
        subprocess.run([*perplexity, "--model", options.gguf], check=True, capture_output=True)
        for kind in ["Q8_0", "Q4_0"]:
            path = f"{folder}/{kind}.gguf"
            subprocess.run(
                ["llama-quantize", options.gguf, path, kind], check=True, capture_output=True
            )
            report = subprocess.check_output(
                [*perplexity, "--model", path, "--kl-divergence"],
                stderr=subprocess.STDOUT,
                text=True,
            )
            yield kind, float(re.findall(r"Mean +KLD: +([\d.]+)", report)[0])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=Path, help="a build folder that has the tests")
    parser.add_argument("model", type=Path, help="a Hugging Face model folder")
    parser.add_argument("text", type=Path, help="real text, in UTF-8")
    parser.add_argument("--gguf", type=Path, help="the same model for llama.cpp, in 16 bits")
    parser.add_argument("--pieces", type=int, default=8, help=f"of {PIECE_TOKENS} tokens each")
    options = parser.parse_args()
    tokens = transformers.AutoTokenizer.from_pretrained(options.model).encode(
        options.text.read_text()
    )
    if len(tokens) < options.pieces * PIECE_TOKENS:
        parser.error(f"the text has only {len(tokens)} tokens")
    pieces = [tokens[i * PIECE_TOKENS : (i + 1) * PIECE_TOKENS] for i in range(options.pieces)]
    expected = transformers_logits(options.model, torch.float32, pieces)

    print("| | Mean KL divergence |\n|---|--:|")
    rounded = transformers_logits(options.model, torch.bfloat16, pieces)
    print(f"| transformers, bf16 | {mean_divergence(expected, rounded):.2g} |")
    for name, bits in [("as published", 0), ("int8", 8), ("int4", 4)]:
        actual = [weir_logits(options, bits, piece, expected[0].shape[1]) for piece in pieces]
        print(f"| Weir, {name} | {mean_divergence(expected, actual):.3g} |", flush=True)
    if options.gguf:
        for kind, divergence in peer_divergences(options):
            print(f"| llama.cpp, {kind} | {divergence:.3g} |", flush=True)


if __name__ == "__main__":
    main()
