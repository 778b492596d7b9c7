"""The official openai client against /v1/responses. Replies are held to the client's own types."""

import json

import openai
import pytest
from conftest import SMOLLM2

TOOLS = [
    {
        "type": "function",
        "name": name,
        "strict": False,
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    }
    for name in ("weather", "clock")
]
SIMULATED = {"model": "simulated", "input": "Say hello.", "temperature": 0}


def connect(url, key="none"):
    return openai.OpenAI(
        base_url=f"{url}/v1",
        api_key=key,
        max_retries=0,
        http_client=openai.DefaultHttpxClient(trust_env=False),
        _strict_response_validation=True,
    )


def stream(client, **request):
    """The events, and the response in the last of them."""
    with client.responses.stream(**request) as events:
        events = list(events)
    assert [event.sequence_number for event in events] == list(range(len(events)))
    return events, events[-1].response


def joined(events, kind):
    return "".join(event.delta for event in events if event.type == f"response.{kind}.delta")


def test_text_streamed_and_plain(target):
    url, model = target
    question = "What is the capital of France?"
    request = {"model": model, "temperature": 0}
    with connect(url) as client:
        plain = client.responses.create(**request, instructions="Be brief.", input=question)
        events, final = stream(client, **request, instructions="Be brief.", input=question)
        chat = client.chat.completions.create(
            **request,
            messages=[
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": question},
            ],
        )
    assert plain.status == final.status == "completed"
    assert plain.output_text == chat.choices[0].message.content
    assert joined(events, "output_text") == final.output_text == plain.output_text
    assert final.usage.total_tokens == plain.usage.total_tokens == chat.usage.total_tokens
    assert model != SMOLLM2 or "Paris" in plain.output_text


def test_the_cap_ends_in_incomplete(target):
    url, model = target
    with connect(url) as client:
        events, final = stream(
            client, model=model, input="Tell a long story.", temperature=0, max_output_tokens=9
        )
    assert events[-1].type == "response.incomplete"
    assert final.incomplete_details.reason == "max_output_tokens"
    assert final.usage.output_tokens == 9
    assert final.output_text == joined(events, "output_text") != ""


def test_reasoning_and_tool_calls_make_a_round_trip(serve):
    request = {**SIMULATED, "tools": TOOLS, "reasoning": {"effort": "low"}}
    with connect(serve("--itl", "0")) as client:
        events, final = stream(client, **request)
        plain = client.responses.create(**request)
        reasoning, *calls = plain.output
        results = [
            {"type": "function_call_output", "call_id": call.call_id, "output": "12"}
            for call in calls
        ]
        history = [{"role": "user", "content": request["input"]}, *plain.output, *results]
        answer = client.responses.create(**{**request, "input": history})
    assert joined(events, "reasoning_text") == reasoning.content[0].text != ""
    assert 0 < final.usage.output_tokens_details.reasoning_tokens < final.usage.output_tokens
    assert [call.name for call in final.output[1:]] == ["weather", "clock"]
    assert joined(events, "function_call_arguments") == "".join(call.arguments for call in calls)
    assert json.loads(calls[0].arguments).keys() == {"city"}
    assert [item.type for item in answer.output] == ["reasoning", "message"]


def test_errors_become_the_right_exceptions(serve):
    url = serve("--api-key", "k", "--allow-fault-header")
    with connect(url) as stranger, pytest.raises(openai.AuthenticationError):
        stranger.responses.create(**SIMULATED)
    with connect(url, key="k") as client:
        with pytest.raises(openai.NotFoundError):
            client.responses.create(model="other", input="a")
        with pytest.raises(openai.BadRequestError) as refusal:
            client.responses.create(**SIMULATED, previous_response_id="resp_1")
        assert refusal.value.param == "previous_response_id"
        with pytest.raises(openai.APIError, match="generation failed"):
            stream(client, **SIMULATED, extra_headers={"X-Weir-Fault": "error-mid-stream"})


def test_a_model_that_cannot_reason_says_so(smollm2_server):
    with connect(smollm2_server) as client, pytest.raises(openai.BadRequestError) as refusal:
        client.responses.create(model=SMOLLM2, input="a", reasoning={"effort": "high"})
    assert refusal.value.param == "reasoning.effort"
