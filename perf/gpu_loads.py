"""The loads that gpu_server.py measures, their targets, and the limit that a device sets them."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

SHAPES = Path(__file__).parent / "shapes"
LARGE = SHAPES / "llama-3.1-8b"
SMALL = SHAPES / "llama-3.2-1b"
BYTES_PER_VALUE = 2
# By --quantize: the bytes for a weight of a layer and of the output head, scales included.
WEIGHT_BYTES = {"": (2, 2), "int8": (33 / 32, 33 / 32), "int4": (5 / 8, 33 / 32)}
GREEDY = '{"temperature": 0}'
NUCLEUS = '{"temperature": 0.7, "top_p": 0.9}'
NUCLEUS_SHARE = 0.95  # of the greedy rate, which is its target


@dataclass(frozen=True)
class Load:
    shape: Path
    input_tokens: int
    output_tokens: int
    streams: int
    target_tokens_per_s: float = 0
    baseline_batch: int = 0
    sampling: str = GREEDY
    quantize: str = ""

    @property
    def model(self) -> str:
        return f"{self.shape.name}+{self.quantize}" if self.quantize else self.shape.name

    @property
    def name(self) -> str:
        lengths = f"{self.input_tokens}-{self.output_tokens}"
        sampling = "" if self.sampling == GREEDY else "/top-p"
        return f"{self.model}/{lengths}/x{self.streams}{sampling}"


# For long sequences, the streams are as many as the KV pool of an 80 GB card holds.
TABLE = [
    Load(LARGE, 128, 128, 1, 1000 / 5.6, 1),
    Load(LARGE, 128, 128, 1, sampling=NUCLEUS),
    Load(LARGE, 128, 128, 1024, 17000, 256),
    Load(LARGE, 2048, 128, 192, 2000, 32),
    Load(LARGE, 1000, 1000, 224, 7500, 64),
    Load(LARGE, 128, 128, 1024, sampling=NUCLEUS),
    Load(LARGE, 128, 128, 1, quantize="int4"),
    Load(LARGE, 128, 128, 32, quantize="int4"),
    Load(SMALL, 128, 128, 1, 1000 / 1.15, 1),
    Load(SMALL, 128, 128, 1, sampling=NUCLEUS),
]

SWEEP = [
    Load(LARGE, 32000, 64, 1),
    *(Load(LARGE, 64, 64, 2**power) for power in range(11)),
    *(
        Load(SHAPES / shape, 64, 64, streams)
        for shape in ["qwen2.5-14b", "qwen2.5-0.5b", "qwen3-0.6b"]
        for streams in [1, 4, 16, 32, 128, 1024]
    ),
]


def parse_load(name: str) -> Load:
    found = re.fullmatch(r"(.+?)(?:\+(int[48]))?/(\d+)-(\d+)/x(\d+)(/top-p)?", name)
    if not found:
        raise ValueError(name)
    sizes = int(found[3]), int(found[4]), int(found[5])
    sampling = NUCLEUS if found[6] else GREEDY
    return Load(SHAPES / found[1], *sizes, sampling=sampling, quantize=found[2] or "")


def shrunk(load: Load, shape: Path) -> Load:
    """Small enough for the emulator, and with no target."""
    return replace(
        load,
        shape=shape,
        input_tokens=min(8 + load.input_tokens // 128, 32),
        output_tokens=4,
        streams=min(load.streams, 2 + load.streams // 512),
        target_tokens_per_s=0,
        baseline_batch=min(load.baseline_batch, 2),
    )


def limit_tokens_per_s(load: Load, flops: float, bytes_per_s: float) -> float:
    """Products at the device's peak, or weights at its bandwidth, plus the KV reads."""
    config = json.loads((load.shape / "config.json").read_text())
    hidden, heads = config["hidden_size"], config["num_attention_heads"]
    head_size = config.get("head_dim", hidden // heads)
    kv_width = 2 * config["num_key_value_heads"] * head_size
    layers = config["num_hidden_layers"]
    body = layers * hidden * (2 * heads * head_size + kv_width + 3 * config["intermediate_size"])
    head = hidden * config["vocab_size"]
    # One stream is timed from its first token on, so its prompt does not count.
    rows = 1 if load.streams == 1 else 1 + load.input_tokens / load.output_tokens
    products_s = 2 * (rows * body + head) / flops
    body_bytes, head_bytes = WEIGHT_BYTES[load.quantize]
    weights_s = (body_bytes * body + head_bytes * head) / load.streams / bytes_per_s
    keys = load.input_tokens + load.output_tokens / 2
    kv_s = BYTES_PER_VALUE * keys * layers * kv_width / bytes_per_s
    return float(1 / (max(products_s, weights_s) + kv_s))
