"""The LSTM's values and gradients against a textbook version made of torch's own layers."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from mmnmt.networks.lstm import Lstm
from mmnmt.runtime.layers import FastDropout, accelerate
from mmnmt.runtime.linear import deferring_weight_gradients
from mmnmt.training.loss import cross_entropy
from mmnmt.training.muon import Muon, orthogonalize


def textbook_logits(network, source, inputs):
    embedded = functional.embedding(source.T, network.source_embedding)
    states, finals = network.encoder(
        pack_padded_sequence(embedded, (source > 0).sum(1), enforce_sorted=False)
    )
    states = pad_packed_sequence(states)[0].transpose(0, 1)
    hidden, cells = (
        [torch.cat([part[i], part[i + 1]], 1) for i in range(0, len(part), 2)] for part in finals
    )
    w_a, w_c = network.to_keys.weight.T, torch.cat([network.to_values.weight, network.to_output.weight], 1)
    feed, outputs = torch.zeros_like(hidden[0]), []
    for tokens in inputs.T:
        below = torch.cat([network.target_embedding[tokens], feed], 1)
        for layer, (up, back) in enumerate(zip(network.from_below, network.from_before, strict=True)):
            w_feed, w_hidden = back.weight.tensor_split([-len(w_a)], dim=1)
            state = hidden[layer], cells[layer]
            w_input = torch.cat([up.weight, w_feed], 1)
            hidden[layer], cells[layer] = torch.lstm_cell(below, state, w_input, w_hidden, up.bias, back.bias)
            below = hidden[layer]
        scores = torch.einsum("bsh,bh->bs", states, below @ w_a.T).masked_fill(source == 0, -torch.inf)
        context = torch.einsum("bs,bsh->bh", scores.softmax(1), states)
        feed = torch.tanh(torch.cat([context, below], 1) @ w_c.T)
        outputs.append(functional.linear(feed, network.output.weight, network.output.bias))
    return torch.stack(outputs, 1).flatten(0, 1)


@pytest.mark.parametrize("onednn", [True, False])  # without it, products take the path of other devices
@pytest.mark.parametrize(("layers", "tied", "smoothing"), [(2, False, 0.0), (1, True, 0.1)])
@pytest.mark.parametrize("speed_up", [accelerate, lambda network: network])
def test_loss_and_gradients_equal_the_textbook(speed_up, layers, tied, smoothing, onednn, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", onednn)
    torch.manual_seed(0)
    network = Lstm(12 if tied else 8, 12, layers, dropout=0, tie_output=tied, initial_range=0.5).build(20, 30)
    source, target = torch.randint(3, 20, (5, 6)), torch.randint(3, 30, (5, 7))
    source[0, 4:], source[3, 1:] = 0, 0
    following = target[:, 1:].flatten()

    with deferring_weight_gradients(speed_up(network)):
        hidden, _ = network.advance(target[:, :-1], network.start(source, source > 0))
        ours = cross_entropy(network.logits(hidden.flatten(0, 1)), following, smoothing) / 5
    logits = textbook_logits(network, source, target[:, :-1])
    theirs = functional.cross_entropy(logits, following, label_smoothing=smoothing, reduction="sum") / 5
    torch.testing.assert_close(ours, theirs)
    parameters = list(network.parameters())
    torch.testing.assert_close(torch.autograd.grad(ours, parameters), torch.autograd.grad(theirs, parameters))


def test_the_default_is_the_papers_network():
    with torch.device("meta"):
        network = Lstm().build(21_000, 21_000)
    assert isinstance(network.encoder, nn.LSTM)
    assert round(sum(weight.numel() for weight in network.parameters()) / 1e6) == 73


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.9])
def test_dropout_drops_at_its_rate_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = FastDropout(rate)(torch.ones(333, 601))
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert float((dropped == 0).float().mean()) == pytest.approx(rate, abs=0.004)


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_muon_keeps_singular_vectors_and_evens_singular_values(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalize(matrix[None])[0].float() @ right.T
    assert core.diagonal().min() > 0.6 and core.diagonal().max() < 1.3
    assert (core - core.diagonal().diag()).abs().max() < 0.06


def test_muon_updates_each_matrix_as_it_would_alone():
    torch.manual_seed(0)
    stacked = {
        nn.Parameter(torch.randn(shape)): parts for shape, parts in [((8, 4), 2), ((4, 4), 1), ((9, 3), 1)]
    }
    expected = [weight.detach().clone() for weight in stacked]
    momenta = [torch.zeros_like(weight) for weight in stacked]
    optimizer = Muon(
        [*stacked, nn.Parameter(torch.zeros(1))], list(stacked.items()), 0.1, {"weight_decay": 0.5}
    )
    for _ in range(3):
        for (weight, parts), own, momentum in zip(stacked.items(), expected, momenta, strict=True):
            weight.grad = torch.randn_like(weight)
            momentum.copy_(0.95 * momentum + 0.05 * weight.grad)
            matrices = (0.95 * momentum + 0.05 * weight.grad).chunk(parts)
            update = torch.cat([orthogonalize(matrix[None])[0] for matrix in matrices]).float()
            own.copy_(0.95 * own - 0.1 * max(1, len(own) / parts / own.shape[1]) ** 0.5 * update)
        optimizer.step()
    torch.testing.assert_close([weight.detach() for weight in stacked], expected, atol=0.01, rtol=0)
