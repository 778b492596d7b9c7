#!/usr/bin/env python3
"""Measures what some options of a request cost `weir serve` on the CPU, and what speculation saves.

    perf/request_costs.py build-test/weir MODEL_FOLDER [--questions mt-bench.jsonl]

The server has one thread, and its processor time is counted, so other programs matter little. Each
case runs several times, and its least time counts.
"""

import argparse
import contextlib
import functools
import inspect
import json
import re
import shlex
import subprocess
import sys
import textwrap
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

Body = dict[str, object]

NS_PER_S = 1e9
STREAMS = 8
SCHEMA = {
    "type": "array",
    "minItems": 20,
    "items": {
        "type": "object",
        "properties": {"river": {"type": "string", "maxLength": 30}, "km": {"type": "integer"}},
        "required": ["river", "km"],
        "additionalProperties": False,
    },
}


@dataclass(frozen=True)
class Server:
    url: str
    pid: int

    def seconds(self) -> float:
        threads = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return sum(int(path.read_text().split()[0]) for path in threads) / NS_PER_S

    def ask(self, body: Body) -> None:
        path = "chat/completions" if "messages" in body else "completions"
        request = urllib.request.Request(f"{self.url}/v1/{path}", json.dumps(body).encode())
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            reply.read()

    def cost(self, bodies: list[Body], streams: int) -> float:
        before = self.seconds()
        with ThreadPoolExecutor(streams) as pool:
            list(pool.map(self.ask, bodies))
        return self.seconds() - before


@contextlib.contextmanager
def serve(weir: Path, model: Path, *options: str) -> Iterator[Server]:
    fixed = ["--device", "cpu", "--threads", "1", "--port", "0", "--quiet", "--no-prefix-cache"]
    command = [str(weir), "serve", str(model), *fixed, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            urls = (re.search(r"listening on (\S+)", line) for line in process.stderr or [])
            url = next(filter(None, urls), None) or sys.exit("the server did not start")
            yield Server(url[1], process.pid)
        finally:
            process.kill()


def show(title: str, names: list[str], turns: list[list[float]]) -> None:
    least = [min(times) for times in zip(*turns, strict=True)]
    print(f"\n| {title} | processor time | against the first |\n|---|---|---|")
    for name, seconds in zip(names, least, strict=True):
        print(f"| {name} | {seconds:.3f} s | {seconds / least[0]:.2f} |", flush=True)


def compare(
    title: str, server: Server, cases: dict[str, list[Body]], streams: int, rounds: int
) -> None:
    turns = [[server.cost(bodies, streams) for bodies in cases.values()] for _ in range(rounds)]
    show(title, list(cases), turns)


def scoring(server: Server, rounds: int) -> None:
    prompt: Body = {"prompt": list(range(1000, 2000)), "max_tokens": 1}
    cases = {"not scored": [prompt]}
    for top in (0, 20):
        cases[f"prompt_logprobs {top}"] = [prompt | {"prompt_logprobs": top}]
    compare("a prompt of 1,000 tokens", server, cases, 1, rounds)


def neighbours(server: Server, rounds: int) -> None:
    plain: Body = {"prompt": "Rivers:", "seed": 1, "max_tokens": 64, "ignore_eos": True}
    options: dict[str, Body] = {
        "is plain": {},
        "has penalties": {"repetition_penalty": 1.1, "frequency_penalty": 0.5},
        "has a schema": {
            "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}
        },
    }
    cases = {name: [plain | more, *[plain] * (STREAMS - 1)] for name, more in options.items()}
    compare(f"{STREAMS} streams, of which one", server, cases, STREAMS, rounds)


def chat(text: str, max_tokens: int, temperature: float = 0) -> Body:
    messages = [{"role": "user", "content": text}]
    return {"messages": messages, "max_tokens": max_tokens, "temperature": temperature, "seed": 1}


def speculation(without: Server, default: Server, questions: Path, rounds: int) -> None:
    """Only real text will do: answers to synthetic prompts repeat themselves."""
    asked = [json.loads(line)["turns"][0] for line in questions.read_text().splitlines()]
    passages = sorted(asked, key=len)[-14:-10]
    sources = [inspect.getsource(function) for function in (textwrap.indent, shlex.quote)]
    edits = [f"Repeat this text exactly, word for word:\n\n{text}" for text in passages]
    edits += [f"Rename this function to `run`. Give the whole code:\n\n{code}" for code in sources]
    loads = {
        "copying and editing, 1 stream": ([chat(text, 200) for text in edits], 1),
        "questions, 1 stream": ([chat(text, 96) for text in asked[::10]], 1),
        "questions at temperature 1, 1 stream": ([chat(text, 96, 1) for text in asked[::10]], 1),
        "questions at temperature 1, 4 streams": ([chat(text, 96, 1) for text in asked[::5]], 4),
        "questions, 32 streams": ([chat(text, 96) for text in asked[:64]], 32),
    }
    # Both work at the same time, so that they meet the same competition for memory.
    with ThreadPoolExecutor() as pool:
        for title, (bodies, streams) in loads.items():
            cost = functools.partial(Server.cost, bodies=bodies, streams=streams)
            turns = [list(pool.map(cost, [without, default])) for _ in range(rounds)]
            show(title, ["--speculate 0", "the default"], turns)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("weir", type=Path)
    parser.add_argument("model", type=Path, help="a Hugging Face model folder")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--questions", type=Path, help="MT-Bench's, to measure only speculation")
    options = parser.parse_args()
    with serve(options.weir, options.model, "--speculate", "0") as server:
        if options.questions:
            with serve(options.weir, options.model) as default:
                speculation(server, default, options.questions, options.rounds)
        else:
            scoring(server, options.rounds)
            neighbours(server, options.rounds)


if __name__ == "__main__":
    main()
