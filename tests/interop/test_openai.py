"""The official openai client against weir serve, on the simulator and on a real model."""

import asyncio
import math
import re
import time
import urllib.request

import openai
import pytest
from conftest import SMOLLM2

HELLO = [{"role": "user", "content": "Say hello."}]
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "parameters": {
                "type": "object",
                "properties": {"city": {"type": "string"}},
                "required": ["city"],
            },
        },
    }
    for name in ("weather", "clock")
]


def connect(url, kind=openai.OpenAI, key="none"):
    http = openai.DefaultHttpxClient if kind is openai.OpenAI else openai.DefaultAsyncHttpxClient
    return kind(base_url=f"{url}/v1", api_key=key, max_retries=0, http_client=http(trust_env=False))


def running_sequences(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/metrics") as got:
        page = got.read().decode()
    return float(re.search(r"^vllm:num_requests_running\{.*\} (\S+)$", page, re.MULTILINE)[1])


def test_chat_streamed_and_plain(target):
    url, model = target
    with connect(url) as client:
        assert [listed.id for listed in client.models.list()] == [model]
        assert client.models.retrieve(model).max_model_len > 0
        request = {"model": model, "messages": HELLO, "seed": 4, "max_completion_tokens": 24}
        plain = client.chat.completions.create(**request, logprobs=True, top_logprobs=2)
        with client.chat.completions.stream(
            **request, logprobs=True, top_logprobs=2, stream_options={"include_usage": True}
        ) as stream:
            stream.until_done()
            streamed = stream.current_completion_snapshot
    assert plain.choices[0].message.content
    assert streamed.choices[0].message.content == plain.choices[0].message.content
    assert streamed.choices[0].finish_reason == plain.choices[0].finish_reason
    assert streamed.choices[0].logprobs.content == plain.choices[0].logprobs.content
    assert streamed.usage.total_tokens == plain.usage.total_tokens


def test_completions_and_embeddings(target):
    url, model = target
    with connect(url) as client:
        request = {"model": model, "prompt": ["One, two,", "A, B,"], "n": 2, "seed": 1}
        plain = client.completions.create(**request, max_tokens=6, logprobs=1)
        texts = [""] * 4
        for chunk in client.completions.create(**request, max_tokens=6, stream=True):
            texts[chunk.choices[0].index] += chunk.choices[0].text
        batch = client.embeddings.create(model=model, input=["river", "a low dam"])
        alone = client.embeddings.create(model=model, input="a low dam", encoding_format="float")
    assert [choice.text for choice in plain.choices] == texts
    assert all(logprob <= 0 for logprob in plain.choices[0].logprobs.token_logprobs)
    assert batch.data[1].embedding == pytest.approx(alone.data[0].embedding, abs=1e-8)
    assert math.hypot(*batch.data[0].embedding) == pytest.approx(1, abs=1e-4)


def test_concurrent_streams_survive_cancelled_neighbours(target):
    url, model = target

    async def ask(client, number, tokens):
        return await client.chat.completions.create(
            model=model,
            messages=[{"role": "user", "content": f"Count up from {number}."}],
            temperature=0,
            max_tokens=tokens,
            stream=True,
            extra_body={"ignore_eos": True},
        )

    async def read(client, number, tokens=16):
        async with await ask(client, number, tokens) as stream:
            return "".join([chunk.choices[0].delta.content or "" async for chunk in stream])

    async def leave_early(client, number):
        async with await ask(client, number, 8000) as stream:
            await anext(aiter(stream))

    async def run():
        async with connect(url, openai.AsyncOpenAI) as client:
            alone = [await read(client, number) for number in range(4)]
            doomed = [asyncio.create_task(read(client, number, 8000)) for number in range(3)]
            together = await asyncio.gather(
                *(read(client, number) for number in range(4)),
                *(leave_early(client, number) for number in range(3)),
            )
            for task in doomed:
                task.cancel()
            await asyncio.gather(*doomed, return_exceptions=True)
            assert all(alone)
            assert together[:4] == alone

    asyncio.run(run())
    deadline = time.monotonic() + 5
    while running_sequences(url) > 0:
        assert time.monotonic() < deadline, "work went on after its client left"
        time.sleep(0.02)


def test_smollm2_answers_sensibly(smollm2_server):
    question = [{"role": "user", "content": "What is the capital of France?"}]
    with connect(smollm2_server) as client:
        reply = client.chat.completions.create(
            model=SMOLLM2, messages=question, temperature=0, max_tokens=20
        )
    assert "Paris" in reply.choices[0].message.content


def test_tool_calls_make_a_round_trip(serve):
    with connect(serve("--itl", "0")) as client:
        request = {"model": "simulated", "tools": TOOLS, "temperature": 0}
        plain = client.chat.completions.create(**request, messages=HELLO).choices[0].message
        with client.chat.completions.stream(**request, messages=HELLO) as stream:
            streamed = stream.get_final_completion().choices[0].message
        results = [
            {"role": "tool", "tool_call_id": call.id, "content": "12"} for call in plain.tool_calls
        ]
        answer = client.chat.completions.create(**request, messages=[*HELLO, plain, *results])
    calls = [(call.function.name, call.function.arguments) for call in plain.tool_calls]
    assert [name for name, _ in calls] == ["weather", "clock"]
    assert [(call.function.name, call.function.arguments) for call in streamed.tool_calls] == calls
    assert answer.choices[0].finish_reason == "stop"


def test_errors_become_the_right_exceptions(serve):
    url = serve("--api-key", "k", "--max-running", "1", "--max-queue", "0", "--allow-fault-header")
    request = {"model": "simulated", "messages": HELLO}
    with connect(url) as stranger, pytest.raises(openai.AuthenticationError):
        stranger.models.list()
    with connect(url, key="k") as client:
        create = client.chat.completions.create
        with pytest.raises(openai.NotFoundError):
            create(model="other", messages=HELLO)
        with pytest.raises(openai.BadRequestError) as refusal:
            create(**request, response_format={"type": "structural_tag"})
        assert refusal.value.param == "response_format"
        with pytest.raises(openai.APIError, match="generation failed"):
            list(create(**request, stream=True, extra_headers={"X-Weir-Fault": "error-mid-stream"}))
        with (
            create(**request, stream=True, extra_body={"ignore_eos": True}),
            pytest.raises(openai.RateLimitError),
        ):
            create(**request)
