"""Teacher-forced logits against transformers, which runs the same files in fp32.

WEIR_DEVICE picks the device (default cpu). The tests with "random" in their name need no network,
nor does the one of the packers' checkpoints once it has run.
An error is the root mean square of the differences at one position, as a share of the standard
deviation of that position's logits; the worst position counts. With -s, each test prints
the errors, and that of transformers in bf16.
"""

import copy
import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from random_models import as_chatglm, as_qwen1, random_model, save

DEVICE = os.environ.get("WEIR_DEVICE", "cpu")
KERNELS = ["portable", "avx2", "avx512"] if DEVICE == "cpu" else [DEVICE]

# portable is fp32 throughout; avx2 keeps keys and values in fp16; the others also round the inputs
# of products to bf16.
TOLERANCES = {"portable": 1e-4, "avx2": 5e-3, "avx512": 4e-2, "cuda": 8e-2}

PACKERS = [
    "auto-gptq==0.7.1",
    "autoawq==0.2.7.post3",
    "compressed-tensors==0.21.0",
    "loguru==0.8.0",
    "psutil==7.2.2",
]
# On the CPU, no input of a product with quantised or fp16 weights is rounded to bf16.
PACKED_TOLERANCES = TOLERANCES | {"avx2": 2e-3, "avx512": 2e-3}

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
PLAIN_ROPE = {"rope_type": "default", "rope_theta": 1000000.0}
YARN = PLAIN_ROPE | {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
ROPES = {
    "plain": PLAIN_ROPE,
    "llama3": LLAMA3_ROPE,
    "linear": PLAIN_ROPE | {"rope_type": "linear", "factor": 4.0},
    "yarn": YARN,
    "tuned_yarn": YARN | {"beta_fast": 8, "truncate": False, "mscale": 2.0, "mscale_all_dim": 0.5},
}

# family, query heads, KV heads, head size, tied head, dtype, sharded, RoPE
CHECKPOINTS = [
    ("llama", 6, 2, 64, True, "bfloat16", False, "llama3"),
    ("llama", 4, 1, 128, False, "float16", True, "llama3"),
    ("llama", 2, 2, 64, False, "float32", False, "linear"),
    ("mistral", 4, 2, 64, False, "bfloat16", False, "plain"),
    ("qwen2", 7, 1, 64, True, "bfloat16", True, "yarn"),
    ("qwen2", 5, 1, 128, False, "float32", False, "plain"),
    ("qwen3", 4, 2, 128, True, "float16", False, "plain"),
    ("qwen3", 10, 2, 64, False, "bfloat16", True, "tuned_yarn"),
    ("glm", 4, 2, 128, False, "bfloat16", False, "plain"),
]


def weir_logits(build, folder, tokens, prompt_length, kernels, bits=0):
    """The rows that the driver wrote, by position; None if this processor lacks the kernels."""
    driver = build / "tests" / "logits" / "logits"
    run = subprocess.run(
        [driver, DEVICE, folder, str(bits), str(prompt_length), *map(str, tokens)],
        env={**os.environ, "WEIR_CPU_KERNELS": kernels},
        capture_output=True,
        check=False,
    )
    if kernels != "portable" and b"names no kernels" in run.stderr:
        return None
    assert run.returncode == 0, run.stderr.decode()
    config = json.loads((folder / "config.json").read_text())
    vocabulary = config.get("vocab_size") or config["padded_vocab_size"]
    return np.frombuffer(run.stdout, [("position", "i4"), ("logits", "f4", vocabulary)])


def distance(logits, expected):
    return (np.sqrt(((logits - expected) ** 2).mean(axis=1)) / expected.std(axis=1)).max()


def logits_of(model, tokens):
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].float().numpy()


def in_bf16(model):
    """As from_pretrained would load it, which leaves RoPE's frequencies in fp32."""
    rounded = copy.deepcopy(model)
    for weights in rounded.parameters():
        weights.data = weights.data.bfloat16()
    return rounded


def measure(build, folder, tokens, prompt_length, model=None):
    """The error of each set of kernels, and that of transformers in bf16 at the same positions."""
    model = model or transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    reference = logits_of(model, tokens)
    errors = {}
    for kernels in KERNELS:
        rows = weir_logits(build, folder, tokens, prompt_length, kernels)
        if rows is not None:
            positions = rows["position"]
            assert set(range(prompt_length - 1, len(tokens))) <= set(positions)
            errors[kernels] = distance(rows["logits"], reference[positions])
    bf16_error = distance(logits_of(in_bf16(model), tokens)[positions], reference[positions])
    print(*(f"{name} {error:.2g}," for name, error in errors.items()), f"bf16 {bf16_error:.2g}")
    return errors, bf16_error


def compare(*arguments):
    for kernels, error in measure(*arguments)[0].items():
        assert error < TOLERANCES[kernels], kernels


def make_model(family, heads, kv_heads, head_size, tied=False, rope="plain"):
    # Qwen2 implies its head size. In the others it differs from hidden / heads.
    sizes = {"hidden_size": heads * head_size}
    if family != "qwen2":
        sizes = {"hidden_size": heads * 96, "head_dim": head_size}
    return random_model(
        family,
        heads,
        num_hidden_layers=2,
        num_attention_heads=heads,
        num_key_value_heads=kv_heads,
        intermediate_size=352,
        vocab_size=1003,
        max_position_embeddings=1024,
        tie_word_embeddings=tied,
        rope_parameters=dict(ROPES[rope]),
        **sizes,
    )


def save_random_model(folder, family, heads, kv_heads, head_size, tied, dtype, sharded, rope):
    model = make_model(family, heads, kv_heads, head_size, tied, rope).to(getattr(torch, dtype))
    model.save_pretrained(folder, max_shard_size="1MB" if sharded else "1GB")
    assert (folder / "model.safetensors.index.json").exists() == sharded


def random_tokens(count):
    return np.random.default_rng(count).integers(0, 1003, count).tolist()


@pytest.mark.parametrize("checkpoint", CHECKPOINTS, ids=lambda row: "-".join(map(str, row)))
def test_random_weights(build, tmp_path, checkpoint):
    save_random_model(tmp_path, *checkpoint)
    compare(build, tmp_path, random_tokens(300), 270)


@pytest.mark.parametrize(
    ("layout", "family", "kv_heads"), [(as_chatglm, "glm", 2), (as_qwen1, "qwen2", 4)]
)
def test_random_weights_in_a_layout_of_their_own(build, tmp_path, layout, family, kv_heads):
    model = make_model(family, 4, kv_heads, 128)
    stored = layout(model)
    save(tmp_path, stored.config, stored.tensors())
    compare(build, tmp_path, random_tokens(300), 270, model)


def test_random_weights_with_key_biases_in_the_hundreds(build, tmp_path):
    """Qwen2 and 2.5 have such biases, in values that RoPE hardly turns. They drown a key's low
    bits, so here the tolerance is what transformers does in bf16."""
    model = make_model("qwen2", 6, 2, 128)
    for layer in model.model.layers:
        layer.self_attn.k_proj.bias.view(2, 2, 64)[:, :, -4:].normal_(std=200)
    model.bfloat16().save_pretrained(tmp_path)
    errors, bf16_error = measure(build, tmp_path, random_tokens(300), 270)
    for kernels, error in errors.items():
        assert error < (2 if kernels == "cuda" else 0.5) * bf16_error, kernels


@pytest.mark.parametrize(("bits", "least", "most"), [(8, 0.003, 0.03), (4, 0.05, 0.3)])
def test_random_weights_quantised_while_loading(build, tmp_path, bits, least, most):
    """Each weight moves by about 0.5% or 8% of their size, and the logits by a few times that."""
    model = make_model("glm", 2, 2, 64)
    stored = as_chatglm(model)
    save(tmp_path, stored.config, stored.tensors())
    tokens = random_tokens(60)
    reference = logits_of(model, tokens)
    for kernels in KERNELS:
        rows = weir_logits(build, tmp_path, tokens, 50, kernels, bits)
        if rows is not None:
            assert least < distance(rows["logits"], reference[rows["position"]]) < most, kernels


def test_random_weights_with_the_config_of_transformers_4(build, tmp_path):
    save_random_model(tmp_path, *CHECKPOINTS[0])
    path = tmp_path / "config.json"
    config = json.loads(path.read_text())
    config["rope_scaling"] = config.pop("rope_parameters")
    config["rope_theta"] = config["rope_scaling"].pop("rope_theta")
    path.write_text(json.dumps(config))
    compare(build, tmp_path, random_tokens(200), 190)


@pytest.mark.parametrize(
    "changes", [{"rope_scaling": {}}, {"original_max_position_embeddings": 512}], ids=str
)
def test_random_weights_with_keys_that_override_others(build, tmp_path, changes):
    save_random_model(tmp_path, *CHECKPOINTS[0])
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    compare(build, tmp_path, random_tokens(200), 190)


@pytest.fixture(scope="session")
def packed(build, tmp_path_factory):
    """The folder of pack_checkpoints.py's work, which is done once and kept in the build folder."""
    script = Path(__file__).with_name("pack_checkpoints.py")
    folder = build / f"packed-{hashlib.sha256(script.read_bytes()).hexdigest()[:8]}"
    if not folder.exists():
        # Only Python sources of these run, and AutoGPTQ has no wheel for a later Python.
        packers = tmp_path_factory.mktemp("packers")
        pip = "-m pip install -q --no-compile --no-deps --only-binary :all: --python-version 3.11"
        subprocess.run([sys.executable, *pip.split(), "--target", packers, *PACKERS], check=True)
        unfinished = build / "unfinished-packed"
        environment = os.environ | {"PYTHONPATH": str(packers)}
        subprocess.run([sys.executable, script, unfinished], env=environment, check=True)
        unfinished.rename(folder)
    return folder


def test_checkpoints_from_their_own_packers(build, packed):
    folders = sorted(packed.iterdir())
    assert folders
    for kernels in KERNELS:
        errors = {}
        for folder in folders:
            expected = np.load(folder / "logits.npy")
            rows = weir_logits(build, folder, range(len(expected)), 30, kernels)
            if rows is not None:
                errors[folder.name] = distance(rows["logits"], expected[rows["position"]])
        print(kernels, f"{max(errors.values(), default=0):.2g}")
        assert all(error < PACKED_TOLERANCES[kernels] for error in errors.values()), errors


def test_smollm2(build, smollm2):
    question = "A weir is a low dam across a river. How does it measure the flow? "
    answer = "Water rises behind it, and the height above its crest gives the flow: Q = C L H^1.5."
    messages = [{"role": "user", "content": question * 2}, {"role": "assistant", "content": answer}]
    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm2)
    tokens = tokenizer.encode(tokenizer.apply_chat_template(messages, tokenize=False))
    compare(build, smollm2, tokens, len(tokens) - 24)
