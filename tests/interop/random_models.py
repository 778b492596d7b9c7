"""Small random models of transformers, and the same weights as ChatGLM and Qwen 1 store them.

transformers has no class for those two, but its GLM and Qwen2 compute the same.
"""

import json
from dataclasses import dataclass

import safetensors.torch
import torch
import transformers


def random_model(family, seed, **settings):
    config = transformers.AutoConfig.for_model(family, pad_token_id=None, **settings)
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(config)
    # The default weights are so small that attention is uniform, norms are 1 and biases are 0, all
    # of which would hide mistakes.
    for name, weights in model.named_parameters():
        if weights.dim() == 2:
            torch.nn.init.normal_(weights, std=weights.shape[1] ** -0.5)
        else:
            torch.nn.init.normal_(weights, mean=1 if "norm" in name else 0, std=0.3)
    return model.eval().requires_grad_(False)


@dataclass
class Stored:
    """A config.json, and for each tensor the model's parameters that it stacks."""

    config: dict
    sources: dict

    def tensors(self):
        return {name: torch.cat(parts) for name, parts in self.sources.items()}


def save(folder, config, tensors):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    contiguous = {name: tensor.contiguous() for name, tensor in tensors.items()}
    safetensors.torch.save_file(contiguous, folder / "model.safetensors")


def as_transformers(model):
    config = json.loads(model.config.to_json_string())
    return Stored(config, {name: [weights] for name, weights in model.named_parameters()})


def stacked_qkv(name, attention):
    parts = [attention.q_proj, attention.k_proj, attention.v_proj]
    return {f"{name}.{kind}": [getattr(p, kind) for p in parts] for kind in ["weight", "bias"]}


def as_chatglm(model):
    """From a GlmForCausalLM."""
    settings = model.config
    config = {
        "model_type": "chatglm",
        "architectures": ["ChatGLMModel"],
        "num_layers": settings.num_hidden_layers,
        "hidden_size": settings.hidden_size,
        "ffn_hidden_size": settings.intermediate_size,
        "padded_vocab_size": settings.vocab_size,
        "num_attention_heads": settings.num_attention_heads,
        "multi_query_attention": True,
        "multi_query_group_num": settings.num_key_value_heads,
        "kv_channels": settings.head_dim,
        "layernorm_epsilon": settings.rms_norm_eps,
        "rope_ratio": settings.rope_parameters["rope_theta"] / 10000,
        "add_qkv_bias": True,
    }
    sources = {
        "embedding.word_embeddings.weight": [model.model.embed_tokens.weight],
        "encoder.final_layernorm.weight": [model.model.norm.weight],
        "output_layer.weight": [model.lm_head.weight],
        "rotary_pos_emb.inv_freq": [model.model.rotary_emb.inv_freq],
    }
    for index, layer in enumerate(model.model.layers):
        prefix = f"encoder.layers.{index}"
        sources |= stacked_qkv(f"{prefix}.self_attention.query_key_value", layer.self_attn)
        for name, module in {
            "input_layernorm": layer.input_layernorm,
            "self_attention.dense": layer.self_attn.o_proj,
            "post_attention_layernorm": layer.post_attention_layernorm,
            "mlp.dense_h_to_4h": layer.mlp.gate_up_proj,
            "mlp.dense_4h_to_h": layer.mlp.down_proj,
        }.items():
            sources[f"{prefix}.{name}.weight"] = [module.weight]
    return Stored(config, {f"transformer.{name}": parts for name, parts in sources.items()})


def as_qwen1(model):
    """From a Qwen2ForCausalLM with as many KV heads as heads."""
    settings = model.config
    config = {
        "model_type": "qwen",
        "architectures": ["QWenLMHeadModel"],
        "num_hidden_layers": settings.num_hidden_layers,
        "hidden_size": settings.hidden_size,
        "intermediate_size": 2 * settings.intermediate_size,
        "vocab_size": settings.vocab_size,
        "num_attention_heads": settings.num_attention_heads,
        "kv_channels": settings.hidden_size // settings.num_attention_heads,
        "layer_norm_epsilon": settings.rms_norm_eps,
        "rotary_emb_base": settings.rope_parameters["rope_theta"],
        "seq_length": 2048,
        "use_dynamic_ntk": True,
        "use_logn_attn": True,
    }
    sources = {
        "transformer.wte.weight": [model.model.embed_tokens.weight],
        "transformer.ln_f.weight": [model.model.norm.weight],
        "lm_head.weight": [model.lm_head.weight],
    }
    for index, layer in enumerate(model.model.layers):
        prefix = f"transformer.h.{index}"
        sources |= stacked_qkv(f"{prefix}.attn.c_attn", layer.self_attn)
        for name, module in {
            "ln_1": layer.input_layernorm,
            "attn.c_proj": layer.self_attn.o_proj,
            "ln_2": layer.post_attention_layernorm,
            "mlp.w1": layer.mlp.up_proj,
            "mlp.w2": layer.mlp.gate_proj,
            "mlp.c_proj": layer.mlp.down_proj,
        }.items():
            sources[f"{prefix}.{name}.weight"] = [module.weight]
    return Stored(config, sources)
