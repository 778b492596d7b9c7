#!/usr/bin/env python3
"""Times each endpoint and feature of `weir serve` at a small, a usual and a ten times larger size.

The simulator runs with no delays, so its rows show what the API itself costs. "Growth" is the last
time over the one before, divided by ten: above 1, the cost grows faster than the input. "Pause" is
the longest that /health waited during the largest request, as every open stream would have.
"""

import argparse
import http.client
import json
import random
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simulator import Server, serving

Body = dict[str, Any]

CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
RESPONSES = "/v1/responses"
MESSAGES = "/v1/messages"
EMBEDDINGS = "/v1/embeddings"
SIMULATOR = "--ttft 0 --itl 0 --max-context 1000000"
WORDS = (Path(__file__).parents[1] / "LICENSE").read_text().split()
REPEATS = 3
LONG_ENOUGH_S = 1.0
POLL_S = 0.001
SOURCE = random.Random(1)


def text(words: int) -> str:
    """New each time, so that the prefix cache does not help."""
    return " ".join(SOURCE.choices(WORDS, k=words))


def token_ids(count: int) -> list[int]:
    return SOURCE.choices(range(300, 30000), k=count)


def answer(tokens: int, **options: object) -> Body:
    messages = [{"role": "user", "content": text(9)}]
    return {"messages": messages, "max_tokens": tokens, "ignore_eos": True, "seed": 1, **options}


def prompt(given: object, **options: object) -> Body:
    return {"prompt": given, "max_tokens": 1, **options}


def conversation(turns: int) -> Body:
    roles = ("user", "assistant")
    messages = [{"role": roles[turn % 2], "content": text(11)} for turn in range(turns)]
    return {"messages": messages, "max_tokens": 1}


def tools(count: int) -> list[Body]:
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}}
    return [
        {"type": "function", "function": {"name": f"f{number}", "parameters": parameters}}
        for number in range(count)
    ]


def stops(count: int) -> list[str]:
    return [f" {text(2)}#" for _ in range(count)]


def biases(count: int) -> dict[str, float]:
    return {str(token): 0.5 for token in SOURCE.sample(range(300, 30000), count)}


def inputs(count: int, encoding: str) -> Body:
    return {"input": [text(3) for _ in range(count)], "encoding_format": encoding}


@dataclass(frozen=True)
class Case:
    name: str
    path: str
    usual: int
    body: Callable[[int], Body]

    def sizes(self) -> tuple[int, int, int]:
        return max(self.usual // 10, 1), self.usual, self.usual * 10


PENALTIES = {"repetition_penalty": 1.1, "presence_penalty": 0.4, "frequency_penalty": 0.2}
TOP_20 = {"logprobs": True, "top_logprobs": 20}
TRITON = "/v2/models/m/generate_stream"

API_CASES = [
    Case("prompt, words", COMPLETIONS, 7000, lambda n: prompt(text(n))),
    Case("prompt, token ids", COMPLETIONS, 13000, lambda n: prompt(token_ids(n))),
    Case("prompt array, prompts", COMPLETIONS, 190, lambda n: prompt([text(9)] * n)),
    Case("conversation, turns", CHAT, 900, conversation),
    Case("tools offered", CHAT, 70, lambda n: answer(60, tools=tools(n))),
    Case("plain answer, tokens", CHAT, 3000, answer),
    Case("streamed answer, tokens", CHAT, 3000, lambda n: answer(n, stream=True)),
    Case("Triton stream, tokens", TRITON, 3000, lambda n: answer(n, text_input=text(9))),
    Case(
        "Responses stream, tokens", RESPONSES, 3000, lambda n: answer(n, input=text(9), stream=True)
    ),
    Case("Messages stream, tokens", MESSAGES, 3000, lambda n: answer(n, stream=True)),
    Case("Messages, turns", MESSAGES, 900, lambda n: conversation(n + 1)),
    Case("20 logprobs, tokens", CHAT, 900, lambda n: answer(n, **TOP_20)),
    Case("20 logprobs, streamed", CHAT, 900, lambda n: answer(n, stream=True, **TOP_20)),
    Case("penalties, tokens", CHAT, 3000, lambda n: answer(n, **PENALTIES)),
    Case(
        "penalties, n 32, prompt tokens",
        COMPLETIONS,
        11000,
        lambda n: prompt(token_ids(n), n=32, **PENALTIES),
    ),
    Case("stop strings, 900 tokens", CHAT, 100, lambda n: answer(900, stop=stops(n))),
    Case("biases, 900 tokens", CHAT, 100, lambda n: answer(900, logit_bias=biases(n))),
    Case("n, 900 tokens each", CHAT, 12, lambda n: answer(900, n=n, stream=True)),
]

TEXT_CASES = [
    Case("/tokenize, words", "/tokenize", 70000, lambda n: {"prompt": text(n)}),
    Case(
        "/tokenize, letters of a word", "/tokenize", 300000, lambda n: {"prompt": "ab" * (n // 2)}
    ),
    Case("/tokenize, turns", "/tokenize", 3000, conversation),
    Case("/detokenize, tokens", "/detokenize", 70000, lambda n: {"tokens": token_ids(n)}),
]

# On a model with wide embeddings and next to no other work.
WIDE_CONFIG = {
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "head_dim": 64,
    "vocab_size": 1024,
    "max_position_embeddings": 512,
}
EMBEDDING_CASES = [
    Case("4,096 floats, inputs", EMBEDDINGS, 110, lambda n: inputs(n, "float")),
    Case("4,096 in base64, inputs", EMBEDDINGS, 110, lambda n: inputs(n, "base64")),
]

MODEL_CASES = [
    Case("prompt, tokens", COMPLETIONS, 230, lambda n: prompt(token_ids(n))),
    Case("greedy answer, tokens", CHAT, 13, lambda n: answer(n, temperature=0)),
    Case("top-p answer, tokens", CHAT, 13, lambda n: answer(n, temperature=1, top_p=0.9)),
    Case("20 logprobs, tokens", CHAT, 13, lambda n: answer(n, temperature=0, **TOP_20)),
    Case("penalties, tokens", CHAT, 13, lambda n: answer(n, temperature=0, **PENALTIES)),
    Case("biases, 13 tokens", CHAT, 100, lambda n: answer(13, logit_bias=biases(n))),
    Case("n, 13 tokens each", CHAT, 7, lambda n: answer(13, n=n)),
    Case("n, 230-token prompt", COMPLETIONS, 7, lambda n: prompt(token_ids(230), n=n)),
    Case("embeddings, inputs", EMBEDDINGS, 30, lambda n: inputs(n, "float")),
]


def connect(server: Server) -> http.client.HTTPConnection:
    return http.client.HTTPConnection(server.url.removeprefix("http://"))


def time_request(server: Server, path: str, body: str) -> float:
    connection = connect(server)
    start = time.perf_counter()
    connection.request("POST", path, body)
    reply = connection.getresponse()
    content = reply.read()
    seconds = time.perf_counter() - start
    connection.close()
    if reply.status != http.HTTPStatus.OK:
        raise SystemExit(f"{path} answered {reply.status}: {content.decode()}")
    return seconds


def best_time(attempt: Callable[[], float]) -> float:
    times = [attempt()]
    while len(times) < REPEATS and sum(times) < LONG_ENOUGH_S:
        times.append(attempt())
    return min(times)


def time_case(server: Server, case: Case, size: int) -> float:
    return best_time(lambda: time_request(server, case.path, json.dumps(case.body(size))))


def longest_pause(server: Server, case: Case) -> float:
    body = json.dumps(case.body(case.sizes()[-1]))
    sender = threading.Thread(target=time_request, args=(server, case.path, body))
    connection = connect(server)
    longest = 0.0
    sender.start()
    while sender.is_alive():
        start = time.perf_counter()
        connection.request("GET", "/health")
        connection.getresponse().read()
        longest = max(longest, time.perf_counter() - start)
        time.sleep(POLL_S)
    connection.close()
    return longest


def print_row(name: str, sizes: tuple[int, ...], times: list[float], pause: str) -> None:
    cells = [name, " / ".join(f"{size:,}" for size in sizes)]
    cells += [f"{seconds * 1000:.1f}" for seconds in times]
    cells += [f"{times[-1] / times[-2] / 10:.2f}", pause]
    print(f"| {' | '.join(cells)} |", flush=True)


def sweep(weir: Path, label: str, options: str, cases: list[Case]) -> None:
    with serving(weir, f"{options} --served-model-name m", pinned=False) as server:
        for case in cases:
            times = [time_case(server, case, size) for size in case.sizes()]
            pause = f"{longest_pause(server, case) * 1000:.1f}"
            print_row(f"{label}: {case.name}", case.sizes(), times, pause)


def time_start(weir: Path, options: str) -> float:
    start = time.perf_counter()
    with serving(weir, options, pinned=False):
        return time.perf_counter() - start


def random_model(folder: Path, **changes: int) -> str:
    (folder / "config.json").write_text(json.dumps(WIDE_CONFIG | changes))
    return f"{folder} --random-weights --device cpu"


def sweep_loading(weir: Path, folder: Path) -> None:
    sizes = (1, 3, 30)
    times = [
        time_start(weir, random_model(folder, num_hidden_layers=layers, intermediate_size=1024))
        for layers in sizes
    ]
    print_row("start, random weights: 27 MB layers", sizes, times, "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weir", type=Path, help="the program")
    parser.add_argument("--model", help="also time this model on the CPU: a folder or a hub name")
    arguments = parser.parse_args()
    weir = arguments.weir.resolve()
    print("| what, and what grows | sizes | small, ms | usual | large | growth | pause, ms |")
    print("|---|---|---|---|---|---|---|")
    sweep(weir, "simulator", SIMULATOR, API_CASES)
    with tempfile.TemporaryDirectory() as folder:
        sweep(weir, "embeddings", random_model(Path(folder)), EMBEDDING_CASES)
        sweep_loading(weir, Path(folder))
    if arguments.model:
        options = f"{arguments.model} --device cpu"
        sweep(weir, "model", options, TEXT_CASES + MODEL_CASES)
        start_s = best_time(lambda: time_start(weir, options))
        print(f"\nThe model starts in {start_s * 1000:.0f} ms.")


if __name__ == "__main__":
    main()
