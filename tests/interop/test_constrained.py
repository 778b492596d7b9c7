"""Every constrained answer that ends by itself is valid by jsonschema."""

import json
import os
from pathlib import Path
from typing import Literal

import anthropic
import jsonschema
import openai
import pydantic
import pytest

ASK = [{"role": "user", "content": "Describe a weir as JSON."}]


class Gauge(pydantic.BaseModel, extra="forbid"):
    code: str = pydantic.Field(pattern=r"^[A-Z]{2}-[0-9]{3}$")
    level: float = pydantic.Field(ge=-2.5, le=12)


class Weir(pydantic.BaseModel, extra="forbid"):
    name: str = pydantic.Field(max_length=12)
    kind: Literal["broad", "sharp", "V-notch"]
    built: int | None = pydantic.Field(ge=1700, le=2030)
    gauges: list[Gauge] = pydantic.Field(min_length=1, max_length=2)


def connect(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)


def count_valid(client, model, schema, **options):
    """How many choices ended by themselves, all of which are checked."""
    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    reply = client.chat.completions.create(
        model=model, messages=ASK, response_format=form, seed=1, **options
    )
    ended = [choice.message.content for choice in reply.choices if choice.finish_reason == "stop"]
    for text in ended:
        jsonschema.Draft202012Validator(schema).validate(json.loads(text))
    return len(ended)


def test_the_clients_parse_what_they_asked_for(target):
    url, model = target
    with connect(url) as client:
        request = {"model": model, "temperature": 0}
        chat = client.chat.completions.parse(**request, messages=ASK, response_format=Weir)
        response = client.responses.parse(**request, input=ASK, text_format=Weir)
        anything = client.chat.completions.create(
            **request, messages=ASK, response_format={"type": "json_object"}, max_tokens=60
        ).choices[0]
        assert count_valid(client, model, Weir.model_json_schema(), n=4, max_tokens=200) >= 3
    assert isinstance(chat.choices[0].message.parsed, Weir)
    assert response.output_parsed == chat.choices[0].message.parsed
    assert anything.message.content.lstrip().startswith("{")
    if anything.finish_reason == "stop":
        json.loads(anything.message.content)
    with anthropic.Anthropic(base_url=url, api_key="none", max_retries=0) as client:
        form = {"type": "json_schema", "schema": Weir.model_json_schema()}
        message = client.messages.create(
            model=model,
            messages=ASK,
            max_tokens=300,
            output_config={"format": form},
            extra_body={"temperature": 0},
        )
    Weir.model_validate_json(message.content[0].text)


def test_a_strict_tool_is_parsed_from_a_stream(serve):
    tools = [openai.pydantic_function_tool(Gauge), openai.pydantic_function_tool(Weir)]
    with connect(serve("--itl", "0")) as client:
        for choice in ["auto", "required", {"type": "function", "function": {"name": "Weir"}}]:
            with client.chat.completions.stream(
                model="simulated", messages=ASK, tools=tools, tool_choice=choice, seed=1
            ) as stream:
                calls = stream.get_final_completion().choices[0].message.tool_calls
            assert calls
            for call in calls:
                assert type(call.function.parsed_arguments).__name__ == call.function.name


@pytest.mark.parametrize("marks", ["<tool_call>", 'ipython "parameters"'], ids=["qwen", "llama3"])
def test_a_real_model_is_held_to_each_format_of_call(serve, smollm2, tmp_path, marks):
    """SmolLM2 has learnt neither format, so only the masks can give a call."""
    for path in smollm2.iterdir():
        (tmp_path / path.name).symlink_to(path)
    (tmp_path / "chat_template.jinja").write_text(f"{{# {marks} #}}{{{{ messages[0].content }}}}")
    with connect(serve(tmp_path, "--device", "cpu", "--served-model-name", "m")) as client:
        reply = client.chat.completions.parse(
            model="m",
            messages=ASK,
            tools=[openai.pydantic_function_tool(Weir), openai.pydantic_function_tool(Gauge)],
            tool_choice={"type": "function", "function": {"name": "Gauge"}},
            temperature=0,
        )
    (call,) = reply.choices[0].message.tool_calls
    assert isinstance(call.function.parsed_arguments, Gauge)
    assert not reply.choices[0].message.content


def suite_schemas():
    data = os.environ.get("WEIR_TEST_DATA")
    if not data:
        pytest.skip("needs WEIR_TEST_DATA")
    files = sorted(Path(data, "json-schema").glob("*.json"))
    return [group["schema"] for path in files for group in json.loads(path.read_text())]


@pytest.mark.parametrize("model", ["simulated", "random"])
def test_the_json_schema_test_suite(serve, tmp_path, model):
    """Random weights wander all over a mask, where the simulator heads for the end."""
    options = ["--ttft", "0", "--itl", "0"]
    if model == "random":
        sizes = {"hidden_size": 64, "intermediate_size": 64, "vocab_size": 264}
        counts = {"num_hidden_layers": 1, "num_attention_heads": 1, "max_position_embeddings": 512}
        (tmp_path / "config.json").write_text(json.dumps({"model_type": "llama"} | sizes | counts))
        options = [tmp_path, "--random-weights", "--device", "cpu", "--threads", "1"]
    accepted = valid = 0
    with connect(serve(*options, "--served-model-name", model)) as client:
        for schema in suite_schemas():
            try:
                valid += count_valid(client, model, schema, n=16, max_tokens=200)
                accepted += 1
            except openai.BadRequestError as refusal:
                assert refusal.code == "invalid_json_schema", schema
    print(f"{model}: {accepted} schemas accepted, {valid} of {16 * accepted} answers ended")
    assert accepted > 100
    assert valid > 8 * accepted
