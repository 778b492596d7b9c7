"""Teacher-forced logits against transformers, which runs the same files in fp32.

WEIR_DEVICE picks the device (default cpu). The tests with "random" in their name need no network.
An error is the root mean square of the differences at one position, as a share of the standard
deviation of that position's logits; the worst position counts.
"""

import json
import os
import subprocess

import numpy as np
import pytest
import torch
import transformers

DEVICE = os.environ.get("WEIR_DEVICE", "cpu")
KERNELS = ["portable", "avx2", "avx512"] if DEVICE == "cpu" else [DEVICE]

# portable is fp32 throughout; avx2 keeps keys and values in fp16; the others also round the inputs
# of products to bf16.
TOLERANCES = {"portable": 1e-4, "avx2": 5e-3, "avx512": 4e-2, "cuda": 8e-2}

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
QWEN_ROPE = {"rope_type": "default", "rope_theta": 1000000.0}

# family, query heads, KV heads, head size, tied head, dtype, sharded
CHECKPOINTS = [
    ("llama", 6, 2, 64, True, "bfloat16", False),
    ("llama", 4, 1, 128, False, "float16", True),
    ("llama", 2, 2, 64, False, "float32", False),
    ("qwen2", 7, 1, 64, True, "bfloat16", True),
    ("qwen2", 5, 1, 128, False, "float32", False),
    ("qwen3", 4, 2, 128, True, "float16", False),
    ("qwen3", 10, 2, 64, False, "bfloat16", True),
]


def weir_logits(build, folder, tokens, prompt_length, kernels):
    """The rows that the driver wrote, by position; None if this processor lacks the kernels."""
    driver = build / "tests" / "logits" / "logits"
    run = subprocess.run(
        [driver, DEVICE, folder, str(prompt_length), *map(str, tokens)],
        env={**os.environ, "WEIR_CPU_KERNELS": kernels},
        capture_output=True,
        check=False,
    )
    if kernels != "portable" and b"names no kernels" in run.stderr:
        return None
    assert run.returncode == 0, run.stderr.decode()
    vocabulary = json.loads((folder / "config.json").read_text())["vocab_size"]
    return np.frombuffer(run.stdout, [("position", "i4"), ("logits", "f4", vocabulary)])


def compare(build, folder, tokens, prompt_length):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        reference = model(torch.tensor([tokens])).logits[0].numpy()
    for kernels in KERNELS:
        rows = weir_logits(build, folder, tokens, prompt_length, kernels)
        if rows is None:
            continue
        assert set(range(prompt_length - 1, len(tokens))) <= set(rows["position"])
        expected = reference[rows["position"]]
        difference = rows["logits"] - expected
        error = (np.sqrt((difference**2).mean(axis=1)) / expected.std(axis=1)).max()
        print(f"{kernels}: error {error:.2g}, largest difference {abs(difference).max():.2g}")
        assert error < TOLERANCES[kernels], kernels


def save_random_model(folder, family, heads, kv_heads, head_size, tied, dtype, sharded):
    # Qwen2 implies its head size. In the others it differs from hidden / heads.
    sizes = {"hidden_size": heads * head_size}
    if family != "qwen2":
        sizes = {"hidden_size": heads * 96, "head_dim": head_size}
    config = transformers.AutoConfig.for_model(
        family,
        num_hidden_layers=2,
        num_attention_heads=heads,
        num_key_value_heads=kv_heads,
        intermediate_size=352,
        vocab_size=1003,
        max_position_embeddings=1024,
        tie_word_embeddings=tied,
        rope_parameters=dict(LLAMA3_ROPE if family == "llama" else QWEN_ROPE),
        **sizes,
    )
    torch.manual_seed(heads)
    model = transformers.AutoModelForCausalLM.from_config(config)
    # The default weights are so small that attention is uniform, norms are 1 and biases are 0, all
    # of which would hide mistakes.
    for name, weights in model.named_parameters():
        if weights.dim() == 2:
            torch.nn.init.normal_(weights, std=weights.shape[1] ** -0.5)
        else:
            torch.nn.init.normal_(weights, mean=1 if "norm" in name else 0, std=0.3)
    model.to(getattr(torch, dtype))
    model.save_pretrained(folder, max_shard_size="1MB" if sharded else "1GB")
    assert (folder / "model.safetensors.index.json").exists() == sharded


def random_tokens(count):
    return np.random.default_rng(count).integers(0, 1003, count).tolist()


@pytest.mark.parametrize("checkpoint", CHECKPOINTS, ids=lambda row: "-".join(map(str, row)))
def test_random_weights(build, tmp_path, checkpoint):
    save_random_model(tmp_path, *checkpoint)
    compare(build, tmp_path, random_tokens(300), 270)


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


def test_smollm2(build, smollm2):
    question = "A weir is a low dam across a river. How does it measure the flow? "
    answer = "Water rises behind it, and the height above its crest gives the flow: Q = C L H^1.5."
    messages = [{"role": "user", "content": question * 2}, {"role": "assistant", "content": answer}]
    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm2)
    tokens = tokenizer.encode(tokenizer.apply_chat_template(messages, tokenize=False))
    compare(build, smollm2, tokens, len(tokens) - 24)
