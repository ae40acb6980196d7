"""Each family of transformers' models as settings and weights of mmnmt's one Transformer."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mmnmt.errors import UserError
from mmnmt.networks import Transformer

Weights = dict[str, Tensor]

_ACTIVATIONS = {"relu": "relu", "gelu": "gelu", "gelu_new": "gelu_tanh", "swish": "silu", "silu": "silu"}
_SIDES = ("source", "encoder"), ("target", "decoder")


def _like_bart(model: Any) -> tuple[Transformer, Weights]:
    """Marian, M2M-100, NLLB, BART and mBART differ only in their norms and positions."""
    config, kind, weights = model.config, model.config.model_type, _embeddings(model, model.model)
    if (config.encoder_ffn_dim, config.encoder_attention_heads) != (
        config.decoder_ffn_dim,
        config.decoder_attention_heads,
    ):
        raise UserError("its encoder and decoder differ in their heads or widths, which is not supported")
    settings = Transformer(
        config.d_model,
        config.encoder_ffn_dim,
        config.encoder_attention_heads,
        config.encoder_layers,
        config.decoder_layers,
        config.dropout,
        **_ties(weights),
        activation=_activation(config.activation_function),
        norm_first=kind in ("mbart", "m2m_100"),
        embedding_norm=kind in ("bart", "mbart"),
        scale_embeddings=config.scale_embedding,
        positions="sinusoidal" if kind == "marian" else "m2m" if kind == "m2m_100" else "learned",
        max_positions=config.max_position_embeddings,
    )
    for side, name in _SIDES:
        stack = getattr(model.model, name)
        if settings.embedding_norm:
            weights |= _joined(f"{side}_embedding_norm", stack.layernorm_embedding)
        if settings.norm_first:
            weights |= _joined(f"{side}_norm", stack.layer_norm)
        if settings.positions == "learned":
            weights[f"{side}_positions"] = stack.embed_positions.weight[stack.embed_positions.offset :]
        for depth, layer in enumerate(stack.layers):
            place, own = f"{side}_layers.{depth}", layer.self_attn
            weights |= _joined(f"{place}.self_attention.norm", layer.self_attn_layer_norm)
            weights |= _joined(f"{place}.self_attention.to_qkv", own.q_proj, own.k_proj, own.v_proj)
            weights |= _joined(f"{place}.self_attention.out", own.out_proj)
            weights |= _joined(f"{place}.feed_forward.norm", layer.final_layer_norm)
            weights |= _joined(f"{place}.feed_forward.up", layer.fc1)
            weights |= _joined(f"{place}.feed_forward.down", layer.fc2)
            if side == "target":
                cross = layer.encoder_attn
                weights |= _joined(f"{place}.cross_attention.norm", layer.encoder_attn_layer_norm)
                weights |= _joined(f"{place}.cross_attention.to_queries", cross.q_proj)
                weights |= _joined(f"{place}.cross_attention.out", cross.out_proj)
                weights |= _joined(f"to_memory.{depth}", cross.k_proj, cross.v_proj)
    return settings, weights


def _like_t5(model: Any) -> tuple[Transformer, Weights]:
    config, weights = model.config, _embeddings(model, model)
    settings = Transformer(
        config.d_model,
        config.d_ff,
        config.num_heads,
        config.num_layers,
        config.num_decoder_layers,
        config.dropout_rate,
        **_ties(weights),
        head_width=config.d_kv,
        activation=_activation(config.dense_act_fn),
        gated=config.is_gated_act,
        bias=False,
        norm="rms",
        scale_embeddings=False,
        scale_output=getattr(config, "scale_decoder_outputs", False),
        positions="relative",
        max_positions=config.relative_attention_max_distance,
        position_buckets=config.relative_attention_num_buckets,
    )
    for side, name in _SIDES:
        stack = getattr(model, name)
        weights |= _joined(f"{side}_norm", stack.final_layer_norm)
        weights |= _joined(f"{side}_positions", stack.block[0].layer[0].SelfAttention.relative_attention_bias)
        for depth, block in enumerate(stack.block):
            place, own, dense = (
                f"{side}_layers.{depth}",
                block.layer[0].SelfAttention,
                block.layer[-1].DenseReluDense,
            )
            own.q.weight.mul_(config.d_kv**0.5)  # T5 does not divide its attention scores by √d
            weights |= _joined(f"{place}.self_attention.norm", block.layer[0].layer_norm)
            weights |= _joined(f"{place}.self_attention.to_qkv", own.q, own.k, own.v)
            weights |= _joined(f"{place}.self_attention.out", own.o)
            weights |= _joined(f"{place}.feed_forward.norm", block.layer[-1].layer_norm)
            weights |= _joined(
                f"{place}.feed_forward.up", *([dense.wi_0, dense.wi_1] if settings.gated else [dense.wi])
            )
            weights |= _joined(f"{place}.feed_forward.down", dense.wo)
            if side == "target":
                cross = block.layer[1].EncDecAttention
                cross.q.weight.mul_(config.d_kv**0.5)
                weights |= _joined(f"{place}.cross_attention.norm", block.layer[1].layer_norm)
                weights |= _joined(f"{place}.cross_attention.to_queries", cross.q)
                weights |= _joined(f"{place}.cross_attention.out", cross.o)
                weights |= _joined(f"to_memory.{depth}", cross.k, cross.v)
    return settings, weights


FAMILIES: dict[str, Callable[[Any], tuple[Transformer, Weights]]] = {
    **dict.fromkeys(["marian", "m2m_100", "bart", "mbart"], _like_bart),
    **dict.fromkeys(["t5", "mt5"], _like_t5),
}


def _embeddings(model: Any, body: Any) -> Weights:
    output = model.lm_head.weight
    return {
        "source_embedding": body.encoder.embed_tokens.weight,
        "target_embedding": body.decoder.embed_tokens.weight,
        "output.weight": output,
        "output.bias": getattr(model, "final_logits_bias", output.new_zeros(len(output))).flatten(),
    }


def _ties(weights: Weights) -> dict[str, Any]:
    """By the weights themselves, since configs are often wrong about it."""
    return {
        "tie_output": torch.equal(weights["output.weight"], weights["target_embedding"]),
        "tie_source": torch.equal(weights["source_embedding"], weights["target_embedding"]),
    }


def _joined(name: str, *layers: Any) -> Weights:
    """The layers' weights one below the other, and their biases likewise."""
    kinds = [kind for kind in ("weight", "bias") if getattr(layers[0], kind, None) is not None]
    return {f"{name}.{kind}": torch.cat([getattr(layer, kind) for layer in layers]) for kind in kinds}


def _activation(name: str) -> Any:
    if name not in _ACTIVATIONS:
        raise UserError(f"its activation {name} is not supported: only {', '.join(_ACTIVATIONS)} are")
    return _ACTIVATIONS[name]
