"""The files beside a tokenizer.json, and messages, against transformers."""

import json
import urllib.request

import pytest
import tokenizer_samples as samples
from transformers import AutoTokenizer

TEMPLATE = (
    "{{ bos_token }}{{ image_token }}{% for m in messages %}"
    "{{ 'name' in m }}[{{ m.reasoning_content }}|{{ m.thinking }}]{{ m.content }}{% endfor %}"
)
MESSAGES = [
    {"role": "user", "content": "a <one> b <two> the <three><four> <|eot_id|> c", "name": None},
    {"role": "assistant", "content": "d", "reasoning": "e", "reasoning_content": None},
    {"role": "assistant", "content": "f", "thinking": "g", "reasoning": "h"},
    {"role": "assistant", "content": "i", "reasoning_content": "j"},
]


def numbered(size, old):
    decoder = {
        size + 1: {"content": "<two>", "special": True, "lstrip": True},
        size: {"content": "<one>", "special": False, "rstrip": True},
        old["id"]: {"content": old["content"], "special": True, "rstrip": True},
    }
    return {
        "tokenizer_config.json": {"added_tokens_decoder": decoder, "bos_token": "<two>"},
        "special_tokens_map.json": {"bos_token": "<three>"},
    }


def only_named(_size, _old):
    settings = {"pad_token": "<one>", "eos_token": "<two>", "unk_token": "the"}
    settings |= {"additional_special_tokens": ["<four>"], "image_token": "<three>"}
    return {"tokenizer_config.json": settings}


def older(size, _old):
    return {
        "tokenizer_config.json": {"bos_token": "<three>"},
        "special_tokens_map.json": {"bos_token": "<two>", "additional_special_tokens": ["<four>"]},
        "added_tokens.json": {"<two>": size + 1, "<one>": size},
    }


def post(url, body):
    with urllib.request.urlopen(url, json.dumps(body).encode()) as reply:
        return json.load(reply)


@pytest.mark.parametrize("make_files", [numbered, only_named, older])
def test_prompts_have_the_ids_of_transformers(serve, tmp_path, make_files):
    base = samples.llama3_style()
    base.save(str(tmp_path / "tokenizer.json"))
    size = base.get_vocab_size()
    files = make_files(size, json.loads(base.to_str())["added_tokens"][-1])
    files["tokenizer_config.json"] |= {"tokenizer_class": "PreTrainedTokenizerFast"}
    sizes = {"hidden_size": 64, "intermediate_size": 64, "vocab_size": size + 8}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 1}
    files["config.json"] = {"model_type": "llama", **sizes}
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content))
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE)

    reference = AutoTokenizer.from_pretrained(tmp_path)
    expected = reference.apply_chat_template(MESSAGES)["input_ids"]
    assert max(expected) >= size
    url = serve(tmp_path, "--random-weights", "--device", "cpu")
    assert post(f"{url}/tokenize", {"messages": MESSAGES})["tokens"] == expected
    for token in range(size, len(reference)):
        forced = {"prompt": "a", "max_tokens": 1, "ignore_eos": True, "logit_bias": {token: 100}}
        answer = post(f"{url}/v1/completions", forced)["choices"][0]["text"]
        assert answer == reference.decode([token], skip_special_tokens=True)
