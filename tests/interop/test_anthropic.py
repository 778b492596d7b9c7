"""The official anthropic client against /v1/messages. Replies are held to its own types."""

import anthropic
import pytest
from conftest import SMOLLM2

HELLO = [{"role": "user", "content": "Say hello."}]
TOOLS = [
    {
        "name": "weather",
        "input_schema": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
    {"name": "clock", "input_schema": {"type": "object"}},
]
GREEDY = {"extra_body": {"temperature": 0}}
SIMULATED = {"model": "simulated", "messages": HELLO, "max_tokens": 2048, **GREEDY}


def connect(url, key="none", strict=True):
    return anthropic.Anthropic(
        base_url=url,
        api_key=key,
        max_retries=0,
        http_client=anthropic.DefaultHttpxClient(trust_env=False),
        _strict_response_validation=strict,
    )


def stream(client, **request):
    with client.messages.stream(**request) as events:
        return events.get_final_message()


def said(message):
    """Its blocks, without the ids that differ between any two replies."""
    keys = ("type", "text", "thinking", "name", "input")
    return [[getattr(block, key, None) for key in keys] for block in message.content]


def prompt_tokens(message):
    return message.usage.input_tokens + message.usage.cache_read_input_tokens


def test_text_streamed_and_plain(target):
    url, model = target
    question = [{"role": "user", "content": "What is the capital of France?"}]
    request = {"model": model, "system": "Be brief.", "messages": question}
    with connect(url) as client:
        plain = client.messages.create(**request, **GREEDY, max_tokens=300)
        streamed = stream(client, **request, **GREEDY, max_tokens=300)
        counted = client.messages.count_tokens(**request)
    assert said(streamed) == said(plain) != []
    assert streamed.stop_reason == plain.stop_reason == "end_turn"
    assert streamed.usage.output_tokens == plain.usage.output_tokens
    assert prompt_tokens(streamed) == prompt_tokens(plain) == counted.input_tokens
    assert streamed.usage.cache_read_input_tokens > 0
    assert model != SMOLLM2 or "Paris" in plain.content[0].text


def test_the_cap_and_a_stop_sequence(target):
    url, model = target
    story = [{"role": "user", "content": "Tell a long story."}]
    request = {"model": model, "messages": story, "max_tokens": 16, **GREEDY}
    with connect(url) as client:
        capped = stream(client, **request)
        text = capped.content[0].text
        stop = text[len(text) // 2 :][:6]
        stopped = stream(client, **request, stop_sequences=[stop])
    assert (capped.stop_reason, capped.usage.output_tokens) == ("max_tokens", 16)
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", stop)
    assert stopped.content[0].text == text[: text.index(stop)]


def test_thinking_and_tool_calls_make_a_round_trip(serve):
    request = {**SIMULATED, "tools": TOOLS, "thinking": {"type": "enabled", "budget_tokens": 1024}}
    with connect(serve("--itl", "0")) as client:
        streamed = stream(client, **request)
        plain = client.messages.create(**request)
        thinking, *calls = streamed.content
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": "12"} for call in calls
        ]
        history = [*HELLO, streamed.to_param(), {"role": "user", "content": results}]
        answer = stream(client, **{**request, "messages": history})
    assert said(streamed) == said(plain)
    assert thinking.thinking
    assert thinking.signature
    assert [(call.name, list(call.input)) for call in calls] == [
        ("weather", ["city"]),
        ("clock", []),
    ]
    assert streamed.stop_reason == "tool_use"
    assert [block.type for block in answer.content] == ["thinking", "text"]


@pytest.mark.parametrize(
    "oddity",
    [
        "pings",
        "unknown-events",
        "padded-json",
        "empty-tool-input",
        "first-usage-zero",
        "finish-reason-repeated",
    ],
)
def test_the_client_takes_what_anthropic_itself_may_send(serve, oddity):
    with connect(serve("--itl", "0", "--allow-fault-header"), strict=False) as client:
        clean = stream(client, **SIMULATED, tools=TOOLS)
        odd = stream(client, **SIMULATED, tools=TOOLS, extra_headers={"X-Weir-Fault": oddity})
    assert said(odd) == said(clean)
    assert prompt_tokens(odd) == prompt_tokens(clean)


def test_errors_become_the_right_exceptions(serve):
    url = serve("--api-key", "k", "--max-running", "1", "--max-queue", "0", "--allow-fault-header")
    with connect(url) as stranger, pytest.raises(anthropic.AuthenticationError):
        stranger.messages.create(**SIMULATED)
    with connect(url, key="k") as client:
        with pytest.raises(anthropic.NotFoundError):
            client.messages.create(**{**SIMULATED, "model": "other"})
        with pytest.raises(anthropic.BadRequestError, match="tool_choice"):
            client.messages.create(**SIMULATED, tool_choice={"type": "any"})
        with pytest.raises(anthropic.APIStatusError, match="generation failed"):
            stream(client, **SIMULATED, extra_headers={"X-Weir-Fault": "error-mid-stream"})
        endless = {**SIMULATED, "extra_body": {"ignore_eos": True}}
        with client.messages.stream(**endless), pytest.raises(anthropic.RateLimitError):
            client.messages.create(**SIMULATED)
