"""The Transformer against torch's own layers, and through the commands."""

import numpy as np
import pytest
import torch
from conftest import TRANSFORMER_CONFIG, tiny_fit
from torch import nn
from torch.nn import functional

from mmnmt import Translator
from mmnmt.checkpoint import read_checkpoint
from mmnmt.data.batches import BatchSize, shuffled_batches
from mmnmt.data.corpus import Corpus
from mmnmt.networks.transformer import Transformer
from mmnmt.runtime.layers import accelerate
from mmnmt.runtime.linear import deferring_weight_gradients


def torch_logits(network, source, inputs):
    """nn.Transformer, called with our parameters."""
    weights = {
        f"{side}.norm.{kind}": getattr(norm, kind)
        for side, norm in [("encoder", network.source_norm), ("decoder", network.target_norm)]
        for kind in ("weight", "bias")
    }
    for side, layers in ("encoder", network.source_layers), ("decoder", network.target_layers):
        for depth, layer in enumerate(layers):
            own, inner = layer.self_attention, layer.feed_forward
            parts = {"self_attn.in_proj_": own.to_qkv, "self_attn.out_proj.": own.out, "norm1.": own.norm}
            parts |= {"linear1.": inner.up, "linear2.": inner.down}
            parts["norm2." if side == "encoder" else "norm3."] = inner.norm
            if side == "decoder":
                cross = layer.cross_attention
                parts |= {"norm2.": cross.norm, "multihead_attn.out_proj.": cross.out}
            for kind in "weight", "bias":
                weights |= {
                    f"{side}.layers.{depth}.{name}{kind}": getattr(part, kind) for name, part in parts.items()
                }
                if side == "decoder":
                    both = [getattr(part, kind) for part in (cross.to_queries, network.to_memory[depth])]
                    weights[f"decoder.layers.{depth}.multihead_attn.in_proj_{kind}"] = torch.cat(both)

    def embed(tokens, table):
        angles = np.arange(tokens.shape[1])[:, None] / 10_000 ** (np.arange(6) / 6)
        return table[tokens] * 12**0.5 + torch.tensor(np.hstack([np.sin(angles), np.cos(angles)])).float()

    reference = nn.Transformer(12, 3, 2, 2, 20, dropout=0, batch_first=True, norm_first=True)
    masks = {"src_key_padding_mask": source == 0, "memory_key_padding_mask": source == 0}
    masks["tgt_mask"] = reference.generate_square_subsequent_mask(inputs.shape[1])
    embedded = embed(source, network.source_embedding), embed(inputs, network.target_embedding)
    hidden = torch.func.functional_call(reference, weights, embedded, masks, strict=True)
    return functional.linear(hidden, network.target_embedding, network.output.bias)


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize("speed_up", [accelerate, lambda network: network])
def test_logits_and_gradients_equal_torchs_transformer(joint, speed_up):
    torch.manual_seed(0)
    network = Transformer(12, 20, 3, 2, 2, dropout=0).build(30, 30, joint)
    assert (network.source_embedding is network.output.weight) == joint
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    source, inputs, direction = (
        torch.randint(3, 30, (4, 6)),
        torch.randint(3, 30, (4, 5)),
        torch.randn(4, 5, 30),
    )
    source[0, 4:], source[3, 1:] = 0, 0
    with deferring_weight_gradients(speed_up(network)):
        ours = network.logits(network.advance(inputs, network.start(source, source > 0))[0])
    theirs = torch_logits(network, source, inputs)
    torch.testing.assert_close(ours, theirs)
    gradients = [
        torch.autograd.grad(logits, list(network.parameters()), direction) for logits in (ours, theirs)
    ]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_token_batches_are_even_and_as_many_in_every_epoch():
    sources, targets = np.random.default_rng(0).integers(1, 50, (2, 3000))
    epochs = [shuffled_batches(sources, targets, BatchSize(500, "tokens"), (1, epoch)) for epoch in range(3)]
    assert len({len(batches) for batches in epochs}) == 1
    assert sorted(np.concatenate(epochs[0])) == list(range(3000))
    sizes = sorted(np.maximum(sources, targets + 1)[rows].sum() for rows in epochs[0])
    assert sizes[1] > 450 and sizes[-1] < 550


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("decoder", ["greedy", "ensemble_beam", "bidirectional_rerank", "mbr"])
def test_a_trained_transformer_translates_alone_and_among_lstms(run, transformer, decoder, fast):
    teams = [[transformer], [transformer, run.r2l]]
    for models in [[*team, run.l2r] for team in teams] if decoder == "bidirectional_rerank" else teams:
        lines = Translator.load(models, decoder, fast=fast).translate(run.dev_ja.read_text().splitlines())
        assert sum(map(str.__eq__, lines, run.dev_en.read_text().splitlines())) >= 18


def test_a_joint_vocabulary_is_shared_by_all_embeddings(run, mmnmt, tmp_path):
    assert mmnmt(*run.prepare(tmp_path / "corpus", "--joint_vocab")).status == 0
    text = Corpus(tmp_path / "corpus").text
    assert {"ます", " has"} <= set(text.source.subwords.pieces) == set(text.target.subwords.pieces)
    options = ["--config", TRANSFORMER_CONFIG, "--trainer.max_epochs", 1, "--length_ratio.target", "null"]
    assert mmnmt(*tiny_fit(tmp_path / "corpus", tmp_path, *options)).status == 0
    weights = read_checkpoint(tmp_path / "last.ckpt")["state_dict"]
    assert torch.equal(weights["network.source_embedding"], weights["network.output.weight"])


def test_average_gives_the_mean_of_the_kept_epochs(run, transformer, mmnmt, tmp_path):
    epochs = sorted(transformer.parent.glob("epoch-*.ckpt"))
    assert [path.name for path in epochs] == ["epoch-7.ckpt", "epoch-8.ckpt"]
    assert mmnmt("average", "--models", *epochs, "--out", tmp_path / "mean.ckpt").status == 0
    one, two, mean = map(read_checkpoint, [*epochs, tmp_path / "mean.ckpt"])
    expected = {name: (weight + two["state_dict"][name]) / 2 for name, weight in one["state_dict"].items()}
    torch.testing.assert_close(mean["state_dict"], expected)
    assert mean["mmnmt"]["word_penalty"] is None
    mmnmt("average", "--models", run.l2r, run.l2rb, "--out", tmp_path / "x").refused("seed", "ensemble")


@pytest.mark.parametrize(("config", "millions"), [("transformer_tiny", 1), ("transformer_base", 44)])
def test_the_shipped_configs_train(run, mmnmt, tmp_path, config, millions):
    options = ["--data.batch_size", 50, "--trainer.max_steps", 1, "--trainer.limit_val_batches", 0]
    options += ["--length_ratio.target", "null", "--trainer.default_root_dir", tmp_path]
    result = mmnmt("fit", "--config", config, "--data.dir", run.corpus, *options)
    assert result.status == 0 and f"training l2r, {millions}," in result.err
    for path in tmp_path.glob("*.ckpt"):
        path.unlink()  # hundreds of megabytes
