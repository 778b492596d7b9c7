"""Token ids against SentencePiece and tiktoken, and against tokenizers for SentencePiece's form of
tokenizer.json. Published files are taken from WEIR_TEST_DATA/vocabularies/MODEL/."""

import base64
import collections
import io
import json
import os
import re
import unicodedata
from pathlib import Path

import pytest
import sentencepiece
import tiktoken
import tokenizer_samples as samples
from test_tokenizer import assert_same_ids
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors

WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
GLM_TOKENS = ["[MASK]", "[gMASK]", "[sMASK]", "<sop>", "<eop>"]
GLM_TOKENS += ["<|system|>", "<|user|>", "<|assistant|>", "<|observation|>"]
QWEN_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
QWEN_TOKENS += [f"<|extra_{i}|>" for i in range(205)]
MARKED = [
    "<s>[INST] Hi [/INST] Hello</s><s> again</s></s>",
    "▁a▁▁b ▁ <0x41> <unk>[REF]x [REF] [REFERENCE_DOC_1]",
    "[REF]first",
    " <s> ",
    "[gMASK]<sop><|user|>\n 你好<|assistant|> philosophy<|extra_204|><|im_end|>\u0338",
]


@pytest.fixture(scope="module")
def texts():
    return samples.TEXTS + MARKED + samples.source_texts()[:20] + samples.random_texts(2, 1000)


def around(text, specials, encode):
    parts = re.split("(" + "|".join(map(re.escape, specials)) + ")", text)
    runs = (encode(p) if i % 2 == 0 else [specials[p]] for i, p in enumerate(parts))
    return [token for run in runs for token in run]


def sentencepiece_oracle(path, settings):
    model = sentencepiece.SentencePieceProcessor(model_file=str(path))
    size = model.vocab_size()
    specials = {
        model.id_to_piece(i): i for i in range(size) if model.is_control(i) or model.is_unknown(i)
    }
    frame = [model.bos_id()]
    if settings.get("tokenizer_class") == "ChatGLMTokenizer":
        specials |= {token: size + i for i, token in enumerate(GLM_TOKENS)}
        frame = [specials["[gMASK]"], specials["<sop>"]]
    return frame, lambda text: around(text, specials, model.encode)


def tiktoken_oracle(path, settings):
    lines = map(bytes.split, path.read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
    is_qwen = settings["tokenizer_class"] == "QWenTokenizer"
    if is_qwen:
        specials = {token: len(ranks) + i for i, token in enumerate(QWEN_TOKENS)}
    else:
        specials = {t["content"]: int(i) for i, t in settings["added_tokens_decoder"].items()}
    pattern = WORDS.replace("DIGITS", r"\p{N}" if is_qwen else r"\p{N}{1,3}")
    encoding = tiktoken.Encoding(
        "", pat_str=pattern, mergeable_ranks=ranks, special_tokens=specials
    )
    frame = [] if is_qwen else [specials["[gMASK]"], specials["<sop>"]]
    return frame, lambda text: encoding.encode(
        unicodedata.normalize("NFC", text) if is_qwen else text, allowed_special="all"
    )


def assert_same_as_own_library(text_driver, path, texts):
    beside = path.with_name("tokenizer_config.json")
    settings = json.loads(beside.read_bytes()) if beside.exists() else {}
    oracle = sentencepiece_oracle if path.read_bytes().startswith(b"\n") else tiktoken_oracle
    frame, encode = oracle(path, settings)
    requests = [{"text": text, "add_special": i % 2 == 0} for i, text in enumerate(texts)]
    loaded, *replies = text_driver([{"tokenizer": str(path)}, *requests])
    assert "result" in loaded, loaded
    for request, reply in zip(requests, replies, strict=True):
        expected = frame * request["add_special"] + encode(request["text"])
        assert reply == {"result": expected}, ascii(request["text"])


def train_sentencepiece(**changes):
    options = {"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity"}
    options |= {"remove_extra_whitespaces": False, "allow_whitespace_only_pieces": True}
    options |= {"control_symbols": ["[INST]"], "user_defined_symbols": ["[REF]"]}
    lines = "\n".join(samples.source_texts()[:8] + samples.TEXTS[:-1]).splitlines()
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=1200,
        minloglevel=2,
        **options | changes,
    )
    return model.getvalue()


def write_model(folder, name, content, settings):
    (folder / name).write_bytes(content)
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder / name


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({}, "LlamaTokenizer"),
        ({}, "ChatGLMTokenizer"),
        ({"split_by_whitespace": False, "add_dummy_prefix": False}, "LlamaTokenizer"),
    ],
)
def test_trained_sentencepiece(text_driver, texts, tmp_path, changes, name):
    content = train_sentencepiece(**changes)
    path = write_model(tmp_path, "tokenizer.model", content, {"tokenizer_class": name})
    assert_same_as_own_library(text_driver, path, texts)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model_type": "unigram", "hard_vocab_limit": False}, "UNIGRAM"),
        ({"byte_fallback": False}, "byte_fallback"),
        ({"normalization_rule_name": "nmt_nfkc"}, "precompiled_charsmap"),
        ({"remove_extra_whitespaces": True}, "remove_extra_whitespaces"),
        ({"treat_whitespace_as_suffix": True}, "treat_whitespace_as_suffix"),
    ],
)
def test_other_sentencepiece_models_are_refused(text_driver, tmp_path, changes, named):
    path = write_model(tmp_path, "tokenizer.model", train_sentencepiece(**changes), {})
    assert named in text_driver([{"tokenizer": str(path)}])[0]["error"]


@pytest.mark.parametrize("name", ["QWenTokenizer", "ChatGLM4Tokenizer"])
def test_made_up_ranks(text_driver, texts, tmp_path, name):
    """The commonest runs of bytes, so that many tokens can be made in several ways, or in none."""
    text = "".join(texts[:13] + texts[14:300]).encode()
    runs = collections.Counter(text[i : i + n] for n in range(2, 6) for i in range(len(text) - n))
    tokens = [bytes([byte]) for byte in range(256)] + [run for run, _ in runs.most_common(6000)]
    content = b"".join(b"%s %d\r\n" % (base64.b64encode(t), i) for i, t in enumerate(tokens))
    added = {len(tokens) + i: {"content": t, "special": True} for i, t in enumerate(GLM_TOKENS)}
    settings = {"tokenizer_class": name, "added_tokens_decoder": added}
    path = write_model(tmp_path, "tokenizer.model", content, settings)
    assert_same_as_own_library(text_driver, path, texts)


@pytest.mark.parametrize("form", ["Prepend", "first", "always", "never", "split"])
def test_sentencepiece_as_json(text_driver, texts, tmp_path, form):
    model = sentencepiece.SentencePieceProcessor(model_proto=train_sentencepiece())
    vocab = {model.id_to_piece(i): i for i in range(model.vocab_size())}
    cuts = ((piece[:at], piece[at:]) for piece in vocab for at in range(1, len(piece)))
    merges = [(left, right) for left, right in cuts if left in vocab and right in vocab]
    tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", byte_fallback=True))
    if form == "Prepend":
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    else:
        scheme = "always" if form == "split" else form
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace("▁", scheme, split=form == "split")
    tokenizer.add_special_tokens(["<s>", AddedToken("</s>", rstrip=True, normalized=False)])
    tokenizer.add_tokens([AddedToken("[REF]", normalized=True)])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 1)])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert_same_ids(text_driver, tmp_path / "tokenizer.json", texts)


def published():
    folder = Path(os.environ.get("WEIR_TEST_DATA", "absent"), "vocabularies")
    names = ["tokenizer.json", "tokenizer.model", "qwen.tiktoken"]
    return sorted(path for name in names for path in folder.glob(f"*/{name}"))


@pytest.mark.parametrize("path", published(), ids=lambda path: f"{path.parent.name}/{path.name}")
def test_published(text_driver, texts, path):
    check = assert_same_ids if path.suffix == ".json" else assert_same_as_own_library
    check(text_driver, path, texts)
