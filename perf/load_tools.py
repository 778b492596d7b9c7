"""How to start each load tool on the same closed loop, and how to read its figures."""

import json
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Job:
    url: str
    model: str
    tokenizer: str
    streams: int
    requests: int
    input_tokens: int
    output_tokens: int
    # Only Weir and the bare loop take these.
    api: str = "chat"
    certificate: Path | None = None
    options: str = ""  # of weir bench


PATHS = {
    "chat": "/v1/chat/completions",
    "completions": "/v1/completions",
    "responses": "/v1/responses",
    "messages": "/v1/messages",
    "triton": "/v2/models/paced/generate_stream",
    "embeddings": "/v1/embeddings",
}


@dataclass(frozen=True)
class Figures:
    """Means, in ms."""

    ttft: float
    tpot: float
    e2e: float
    output_tokens_per_s: float
    valid: bool = True


@dataclass(frozen=True)
class Tool:
    name: str
    program: Path
    arguments: Callable[[Job], str]  # it runs in an empty folder
    read: Callable[[Path], Figures | None]
    prepare: Callable[[Job, Path], None] = lambda _job, _folder: None


def load(path: Path) -> Any:  # noqa: ANN401
    return json.loads(path.read_text())


def weir_workload(job: Job) -> str:
    return (
        f"bench {job.url} --api {job.api} --input-tokens {job.input_tokens} "
        f"--output-tokens {job.output_tokens} {job.options}"
    )


def weir_arguments(job: Job) -> str:
    streams = f"--concurrency {job.streams}" if job.streams else ""
    trust = f"--cacert {job.certificate}" if job.certificate else ""
    return f"{weir_workload(job)} {streams} --requests {job.requests} {trust} --json result.json"


def weir_figures(folder: Path) -> Figures:
    result = load(folder / "result.json")
    latencies = (result["latency_ms"][name] or {} for name in ("ttft", "tpot", "e2e"))
    ttft, tpot, e2e = (latency.get("mean", float("nan")) for latency in latencies)
    return Figures(ttft, tpot, e2e, result["throughput"]["output_tokens_per_s"], result["valid"])


def bare_arguments(job: Job) -> str:
    return f"{job.url}{PATHS[job.api]} {job.streams} {job.requests} body {job.certificate or ''}"


def write_body(weir: Path, job: Job, folder: Path) -> None:
    """One of Weir's own requests, which the bare loop sends every time."""
    command = [str(weir), *weir_workload(job).split(), "--dry-run", "--requests", "1"]
    line = subprocess.run(command, capture_output=True, check=True).stdout
    (folder / "body").write_text(json.dumps(json.loads(line)["body"]))


def vllm_arguments(job: Job) -> str:
    return (
        f"bench serve --backend openai-chat --base-url {job.url} --endpoint /v1/chat/completions "
        f"--model {job.tokenizer} --served-model-name {job.model} --dataset-name random "
        f"--random-input-len {job.input_tokens} --random-output-len {job.output_tokens} "
        f"--max-concurrency {job.streams} --num-prompts {job.requests} --ignore-eos "
        "--percentile-metrics ttft,tpot,e2el --disable-tqdm --save-result "
        "--result-filename result.json"
    )


def vllm_figures(folder: Path) -> Figures:
    result = load(folder / "result.json")
    ttft, tpot, e2e = (result[f"mean_{name}_ms"] for name in ("ttft", "tpot", "e2el"))
    return Figures(ttft, tpot, e2e, result["output_throughput"], result["failed"] == 0)


def aiperf_arguments(job: Job) -> str:
    return (
        f"profile --url {job.url} --model {job.model} --tokenizer {job.tokenizer} "
        f"--endpoint-type chat --streaming --concurrency {job.streams} "
        f"--request-count {job.requests} --isl {job.input_tokens} --osl {job.output_tokens} "
        "--extra-inputs ignore_eos:true --use-server-token-count --ui none --no-gpu-telemetry "
        "--no-server-metrics --artifact-dir ."
    )


def aiperf_figures(folder: Path) -> Figures:
    result = load(folder / "profile_export_aiperf.json")
    names = ("time_to_first_token", "inter_token_latency", "request_latency")
    ttft, tpot, e2e = (result[name]["avg"] for name in names)
    return Figures(ttft, tpot, e2e, result["output_token_throughput"]["avg"])


def guidellm_arguments(job: Job) -> str:
    return (
        f"run --backend kind=openai_http,target={job.url},model={job.model} "
        f"--tokenizer kind=huggingface_auto,model={job.tokenizer} "
        f"--profile kind=concurrent,streams={job.streams} "
        f"--constraint kind=max_requests,count={job.requests} --data kind=synthetic_text,"
        f"prompt_tokens={job.input_tokens},output_tokens={job.output_tokens} "
        "--output kind=json,path=result.json --disable-console"
    )


def guidellm_figures(folder: Path) -> Figures:
    metrics = load(folder / "result.json")["benchmarks"][0]["metrics"]
    names = ("time_to_first_token_ms", "inter_token_latency_ms", "request_latency")
    ttft, tpot, e2e_s = (metrics[name]["successful"]["mean"] for name in names)
    tokens_per_s = metrics["output_tokens_per_second"]["successful"]["mean"]
    return Figures(ttft, tpot, e2e_s * 1000, tokens_per_s)


def find_tools(build: Path, peers: Path) -> list[Tool]:
    """The tools that are installed. `peers` holds a virtual environment named for each."""
    vllm_rust = next(peers.glob("vllm/lib/*/site-packages/vllm/vllm-rs"), peers / "vllm-rs")
    tools = [
        Tool(
            "bare",
            build / "perf/bare_client",
            bare_arguments,
            lambda _: None,
            partial(write_body, build / "weir"),
        ),
        Tool("weir", build / "weir", weir_arguments, weir_figures),
        Tool("vllm-rust", vllm_rust, vllm_arguments, vllm_figures),
        Tool("vllm", peers / "vllm/bin/vllm", vllm_arguments, vllm_figures),
        Tool("aiperf", peers / "aiperf/bin/aiperf", aiperf_arguments, aiperf_figures),
        Tool("guidellm", peers / "guidellm/bin/guidellm", guidellm_arguments, guidellm_figures),
    ]
    return [tool for tool in tools if shutil.which(tool.program)]
