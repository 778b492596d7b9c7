"""Rendered templates against transformers."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest
import tokenizer_samples as samples
from transformers import AutoTokenizer
from transformers.utils.chat_template_utils import _compile_jinja_template as compile_template

CASES = json.loads((Path(__file__).parents[1] / "template" / "cases.json").read_bytes())
TOOL = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": 'The <weather> in "Zürich" & elsewhere',
        "parameters": {
            "type": "object",
            "properties": {"days": {"type": "array", "items": {"minimum": 0.5}, "default": None}},
            "required": ["days"],
        },
    },
}


def random_conversation(source, texts):
    messages = [{"role": "system", "content": source.choice(texts)}][: source.randrange(2)]
    for _ in range(source.randint(1, 6)):
        role = source.choice(["user", "user", "assistant", "assistant", "tool"])
        message = {"role": role, "content": source.choice(texts)}
        if role == "assistant" and source.random() < 0.3:
            message["content"] = f"<think>\n{source.choice(texts)}\n</think>\n\nYes."
        if role == "assistant" and source.random() < 0.4:
            arguments = {"text": source.choice(texts), "days": [1, source.random(), None]}
            call = {"type": "function", "function": {"name": "weather", "arguments": arguments}}
            message["tool_calls"] = [call] * source.randint(1, 2)
        messages.append(message)
    variables = {"messages": messages, "add_generation_prompt": source.random() < 0.5}
    variables["tools"] = source.choice([None, [TOOL], [TOOL, TOOL]])
    return variables | source.choice([{}, {"enable_thinking": True}, {"enable_thinking": False}])


def reference(template, variables):
    try:
        return template.render(**variables)
    except Exception:
        return None


@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")
def test_the_unit_tests_expect_what_transformers_gives():
    for case in CASES["cases"]:
        assert compile_template(case["template"]).render(**CASES["variables"]) == case["expected"]


def test_published_templates_on_random_conversations(text_driver):
    """A conversation that transformers refuses must be refused too."""
    if "WEIR_TEST_DATA" not in os.environ:
        pytest.skip("needs WEIR_TEST_DATA")
    path = Path(os.environ["WEIR_TEST_DATA"]) / "templates" / "chat-templates.json"
    source = random.Random(1)
    texts = samples.TEXTS + samples.random_texts(2, 300)
    for name, model in json.loads(path.read_bytes()).items():
        template = compile_template(model["template"])
        inputs = [random_conversation(source, texts) | model["special_tokens"] for _ in range(200)]
        before = [reference(template, variables) for variables in inputs]
        replies = text_driver({"template": model["template"], "variables": v} for v in inputs)
        assert sum("result" in reply for reply in replies) > 50, name
        for variables, expected, reply in zip(inputs, before, replies, strict=True):
            if reply.get("result") != expected:  # unless the date has just changed
                assert reply.get("result") == reference(template, variables), (name, reply)


def test_public_templates(text_driver):
    """Those in WEIR_TEST_DATA/templates/*.jinja, such as llama.cpp's and TRL's."""
    paths = sorted(Path(os.environ.get("WEIR_TEST_DATA", "absent"), "templates").glob("*.jinja"))
    if not paths:
        pytest.skip("needs templates in WEIR_TEST_DATA")
    source = random.Random(4)
    tokens = {"bos_token": "<s>", "eos_token": "</s>"}
    inputs = [random_conversation(source, samples.TEXTS[2:6]) | tokens for _ in range(12)]
    for path in paths:
        text = path.read_text()
        if "functionary-medium-v3.1" in path.name:  # it adds to a safe string: a known difference
            continue
        template = compile_template(text)
        before = [reference(template, variables) for variables in inputs]
        replies = text_driver({"template": text, "variables": v} for v in inputs)
        for variables, expected, reply in zip(inputs, before, replies, strict=True):
            if reply.get("result") != expected:  # unless the time has just changed
                assert reply.get("result") == reference(template, variables), (path.name, reply)


@pytest.mark.parametrize("call", ["[].append(1)", "'1' | from_json", "'now'.strftime('%Y')"])
def test_what_transformers_cannot_run_fails_only_where_it_is_reached(text_driver, call):
    text = f"{{% if reached %}}{{% set _ = {call} %}}{{% endif %}}a"
    for reached, expected in [(False, "a"), (True, None)]:
        (reply,) = text_driver([{"template": text, "variables": {"reached": reached}}])
        assert reference(compile_template(text), {"reached": reached}) == expected
        assert reply.get("result") == expected


def test_random_white_space_control(text_driver):
    source = random.Random(2)

    def tag(opener, inside, closer):
        signs = ["", "", "-", "+"]
        last = source.choice(signs[:3] if closer == "}}" else signs)
        return f"{opener}{source.choice(signs)} {inside} {last}{closer}"

    def piece():
        tags = [tag("{%", "set x = 1", "%}"), tag("{{", "1", "}}"), tag("{#", "note", "#}")]
        return source.choice([*tags, " ", "\t", "\n", "\n", "\r\n", "\u00a0", "a"])

    sources = ["".join(piece() for _ in range(12)) for _ in range(1000)]
    for text, reply in zip(sources, text_driver({"template": s} for s in sources), strict=True):
        assert reply == {"result": compile_template(text).render()}, ascii(text)


@pytest.mark.parametrize("layout", ["published", "saved", "named", "named in the config"])
def test_folders_against_apply_chat_template(text_driver, smollm2, tmp_path, layout):
    tokenizer = AutoTokenizer.from_pretrained(smollm2)
    folder = smollm2
    if layout != "published":
        folder = tmp_path
        if layout != "saved":
            for_tools = "  {% if tools %}{{ bos_token }}{{ tools | tojson }}{% endif %} \n"
            tokenizer.chat_template = {"default": tokenizer.chat_template, "tool_use": for_tools}
        tokenizer.save_pretrained(folder, save_jinja_files=layout != "named in the config")
        shutil.copy(smollm2 / "config.json", folder)
    source = random.Random(3)
    inputs = [random_conversation(source, samples.TEXTS) for _ in range(12)]
    replies = text_driver({"folder": str(folder), "variables": v} for v in inputs)
    for variables, reply in zip(inputs, replies, strict=True):
        messages = variables.pop("messages")
        assert reply == {
            "result": tokenizer.apply_chat_template(messages, tokenize=False, **variables)
        }
