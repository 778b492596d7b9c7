"""`weir check` accuses llama.cpp's server of nothing untrue, with one slot or with several."""

import json
import shutil
import subprocess

import pytest

WIDTH = 64
CHECK_TIMEOUT_S = 400
# Confirmed with curl; see docs/real-servers.md.
KNOWN_DEFECTS = {"api/stop", "connection/after-stream"}


@pytest.fixture(scope="module")
def smollm2_gguf(smollm2, tmp_path_factory):
    """A corner of each of SmolLM2's matrices. It writes nonsense, but many times faster."""
    from gguf_export import export
    from safetensors.torch import load_file, save_file

    folder = tmp_path_factory.mktemp("tiny")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(smollm2 / name, folder)
    config = json.loads((smollm2 / "config.json").read_bytes())
    config.update(hidden_size=WIDTH, intermediate_size=WIDTH, num_hidden_layers=1)
    config.update(num_attention_heads=1, num_key_value_heads=1, tie_word_embeddings=False)
    (folder / "config.json").write_text(json.dumps(config))
    weights = {
        name: tensor[tuple(slice(n if n == config["vocab_size"] else WIDTH) for n in tensor.shape)]
        for name, tensor in load_file(smollm2 / "model.safetensors").items()
        if ".layers." not in name or ".layers.0." in name
    }
    # With its embeddings as its head, it would only repeat the line break that ends the prompt.
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"].roll(1000, 0)
    save_file({n: t.contiguous() for n, t in weights.items()}, folder / "model.safetensors")
    export(folder, folder / "tiny.gguf")
    return folder / "tiny.gguf"


def test_only_known_defects_fail(weir, llama_server):
    # One is seen through its gauges and the other through its capacity, side by side.
    servers = {
        "one slot": ("--parallel", 1),
        "four slots": ("--parallel", 4, "--metrics"),
    }
    runs = {}
    for name, options in servers.items():
        url = llama_server("--ctx-size", 8192, "--threads", 1, *options)
        command = [weir, "check", url, "--explore", "0", "--json", "-"]
        runs[name] = subprocess.Popen(command, stdout=subprocess.PIPE)
    for name, run in runs.items():
        checks = json.loads(run.communicate(timeout=CHECK_TIMEOUT_S)[0])["checks"]
        failed = [check for check in checks if check["verdict"] == "fail"]
        assert [check for check in failed if check["id"] not in KNOWN_DEFECTS] == [], name
        assert run.returncode == (1 if failed else 0), name
        passed = {check["id"] for check in checks if check["verdict"] == "pass"}
        assert {"hang/concurrent", "order/isolation", "disconnect/decode"} <= passed, name
