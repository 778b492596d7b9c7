"""Writes small quantised checkpoints with the packers that people publish with.

Each folder also gets `logits.npy`: what transformers computes in fp32 for the tokens 0 to 39, from
the weights as the packer itself unpacks them. test_logits.py installs the packers, runs this and
compares.
"""

import importlib
import importlib.util
import sys
import types
from functools import partial
from pathlib import Path

import numpy as np
import torch
from compressed_tensors import quantization
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization.utils import calculate_qparams
from random_models import as_chatglm, as_qwen1, as_transformers, random_model, save
from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize

TOKENS = 40
LAYOUTS = {"chatglm": ("glm", as_chatglm), "qwen": ("qwen2", as_qwen1)}


def make_model(family, intermediate):
    model = random_model(
        family,
        intermediate,
        num_hidden_layers=1,
        hidden_size=256,
        num_attention_heads=4,
        num_key_value_heads=4 if family == "qwen2" else 2,
        head_dim=64,
        intermediate_size=intermediate,
        vocab_size=64,
    )
    for weights in model.parameters():
        weights.copy_(weights.half())
    return model


def save_logits(folder, model):
    logits = model.float()(torch.arange(TOKENS)[None]).logits[0]
    np.save(folder / "logits.npy", logits.detach().numpy())


def import_alone(name):
    """Skips the initialisers of the packages above it, which need a GPU or an old transformers."""
    words = name.split(".")
    if words[0] not in sys.modules:
        root = Path(importlib.util.find_spec(words[0]).origin).parent
        for folder in [root, *(path.parent for path in root.glob("*/**/__init__.py"))]:
            package = types.ModuleType(".".join(folder.relative_to(root.parent).parts))
            package.__path__ = [str(folder)]
            sys.modules[package.__name__] = package
    return importlib.import_module(name)


def linear_of(weights):
    linear = torch.nn.Linear(weights.shape[1], weights.shape[0], bias=False)
    linear.weight.data = weights
    return linear


def grids(weights, groups, bits, symmetric):
    """Scales and zeros, [rows][groups], that clip nothing. No zero is 0, which AutoGPTQ ruins."""
    parts = [weights[:, groups == group] for group in range(int(groups.max()) + 1)]
    low = torch.stack([part.amin(1) for part in parts], 1)
    high = torch.stack([part.amax(1) for part in parts], 1)
    if symmetric:
        high = torch.maximum(high, -low)
        low = -high
    scales = ((high - low) / (2**bits - 2.1)).half().float()
    zeros = torch.full_like(scales, 2 ** (bits - 1)) if symmetric else (-low / scales).ceil()
    return scales, zeros


def pack_gptq(weights, settings):
    rows, columns = weights.shape
    module = import_alone("auto_gptq.nn_modules.qlinear.qlinear_cuda")
    packed = module.QuantLinear(settings["bits"], settings["group_size"], columns, rows, True)
    groups = packed.g_idx
    if settings["desc_act"]:
        # The order comes from the inputs, so matrices that share those also share it.
        groups = groups[torch.randperm(columns, generator=torch.Generator().manual_seed(columns))]
    scales, zeros = grids(weights, groups, settings["bits"], settings["sym"])
    packed.pack(linear_of(weights), scales, zeros, groups)
    return packed.state_dict() | {"scales": packed.scales.half()}, packed(torch.eye(columns)).T


def pack_awq(weights, settings):
    size = settings["group_size"]
    sys.modules["awq.utils.utils"] = types.SimpleNamespace(get_best_device=lambda: "cpu")
    module = import_alone("awq.modules.linear.gemm")
    scales, zeros = grids(weights, torch.arange(weights.shape[1]) // size, 4, False)
    packed = module.WQLinear_GEMM.from_linear(linear_of(weights), 4, size, False, scales.T, zeros.T)
    unpacked = module.dequantize_gemm(packed.qweight, packed.qzeros, packed.scales.float(), 4, size)
    return packed.state_dict(), unpacked.T


def pack_fp8(weights, settings):
    owner = types.SimpleNamespace(quantization_config=types.SimpleNamespace(**settings))
    packed = Fp8Quantize(owner)._quantize_one("m.weight", weights)
    tensors = {name.removeprefix("m."): tensor for name, tensor in packed.items()}
    return tensors, Fp8Dequantize(owner)._dequantize_one(*tensors.values(), torch.float32)


def pack_chatglm(weights, bits):
    """ChatGLM's own packer runs only on a GPU, so this one follows its description."""
    scales = (weights.abs().amax(1) / (2 ** (bits - 1) - 1)).half()
    codes = (weights / scales[:, None]).round().to(torch.int8)
    stored = codes if bits == 8 else codes[:, 0::2] << 4 | codes[:, 1::2] & 15
    return {"weight": stored, "weight_scale": scales}, codes * scales[:, None].float()


def write_by_matrix(folder, model_type, intermediate, pack, settings, key="quantization_config"):
    family, layout = LAYOUTS.get(model_type, (model_type, as_transformers))
    model = make_model(family, intermediate)
    stored = layout(model)
    tensors = {name: tensor.half() for name, tensor in stored.tensors().items()}
    for name, parts in stored.sources.items():
        if parts[0].dim() == 2 and ".0." in name:
            packed, unpacked = pack(tensors.pop(name).float(), settings)
            tensors = {name.removesuffix("weight") + k: v for k, v in packed.items()} | tensors
            for part, values in zip(parts, unpacked.split([len(p) for p in parts]), strict=True):
                part.copy_(values)
    save(folder, stored.config | {key: settings}, tensors)
    save_logits(folder, model)


def gptq(model_type, intermediate, bits, group_size, sym=False, desc_act=False):
    settings = {"quant_method": "gptq", "bits": bits, "group_size": group_size}
    settings |= {"sym": sym, "desc_act": desc_act}
    return lambda folder: write_by_matrix(folder, model_type, intermediate, pack_gptq, settings)


def awq(model_type, group_size):
    settings = {"quant_method": "awq", "bits": 4, "group_size": group_size, "version": "gemm"}
    return lambda folder: write_by_matrix(folder, model_type, 384, pack_awq, settings)


def fp8_in_blocks(folder):
    settings = {"quant_method": "fp8", "weight_block_size": [128, 128], "scale_fmt": "float"}
    write_by_matrix(folder, "qwen3", 384, pack_fp8, settings)


def chatglm(bits, folder):
    write_by_matrix(folder, "chatglm", 160, pack_chatglm, bits, "quantization_bit")


def calibrate(module):
    """From each block's range, which is all that these tests need of llm-compressor."""
    weights, scale = module.weight, module.weight_scale
    down, across = scale.shape if scale.dim() == 2 else (1, 1)
    blocks = weights.reshape(down, len(weights) // down, across, -1)
    ranges = blocks.amin((1, 3)), blocks.amax((1, 3))
    scales, zeros = calculate_qparams(*ranges, module.quantization_scheme.weights)
    scale.data = scales.reshape(scale.shape)
    if hasattr(module, "weight_zero_point"):
        module.weight_zero_point.data = zeros.reshape(scale.shape)
    if hasattr(module, "input_scale"):
        module.input_scale.data.fill_(1)


def compressed(preset, folder, ignore=("lm_head",)):
    model = make_model("llama", 384)
    scheme = quantization.preset_name_to_scheme(preset, ["Linear"])
    config = quantization.QuantizationConfig(config_groups={"group_0": scheme}, ignore=list(ignore))
    quantization.apply_quantization_config(model, config)
    for module in model.modules():
        if hasattr(module, "weight_scale"):
            calibrate(module)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    save(folder, as_transformers(model).config, model.state_dict())
    compressor.update_config(folder)
    compressor.decompress_model(model)
    model.apply(quantization.disable_quantization)  # of the inputs
    save_logits(folder, model)


# 320 columns leave the last group of 128 half empty.
CHECKPOINTS = {
    "awq-qwen2": awq("qwen2", 128),
    "awq-chatglm-groups-of-64": awq("chatglm", 64),
    "gptq-qwen1-symmetric": gptq("qwen", 384, 4, 128, sym=True),
    "gptq-act-order-short-group": gptq("llama", 320, 4, 128, desc_act=True),
    "gptq-chatglm-groups-of-32": gptq("chatglm", 160, 4, 32, desc_act=True),
    "gptq-int8-whole-rows": gptq("mistral", 320, 8, -1),
    "compressed-w4a16": partial(compressed, "W4A16", ignore=["re:.*down_proj"]),
    "compressed-w4a16-asymmetric": partial(compressed, "W4A16_ASYM"),
    "compressed-w8a16": partial(compressed, "W8A16"),
    "compressed-w8a8": partial(compressed, "W8A8"),
    "compressed-fp8-tensor": partial(compressed, "FP8"),
    "compressed-fp8-rows": partial(compressed, "FP8_DYNAMIC"),
    "compressed-fp8-blocks": partial(compressed, "FP8_BLOCK"),
    "fp8-blocks": fp8_in_blocks,
    "chatglm-int4": partial(chatglm, 4),
    "chatglm-int8": partial(chatglm, 8),
}

if __name__ == "__main__":
    torch.set_grad_enabled(False)
    for name, write in CHECKPOINTS.items():
        write(Path(sys.argv[1]) / name)
