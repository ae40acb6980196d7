"""Launches and synchronisations in one step of search, of scoring and of the optimizer."""

import sys
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import torch
import yaml
from torch import nn
from toys import pipeline, random_lstm, random_transformer

from mmnmt.decoding import EnsembleBeam
from mmnmt.networks import Transformer
from mmnmt.search.beam import BeamSearch
from mmnmt.search.ensemble import Ensemble
from mmnmt.training.optimizers import Muon
from mmnmt.translator import Translator
from simulated import rules
from simulated.device import install, tally

KINDS = "launches", "uploads", "synchronisations"
NETWORKS = {"lstm": (random_lstm, 2), "transformer": (random_transformer, 6)}  # with their layers
_TRANSFORMER_TINY = Path(__file__).parents[2] / "configs/transformer_tiny.yaml"
_SOURCES, _TARGETS = ["x y z", "y", "z x"], ["a b c a b c a", "b a c c b a", "c c a b a"]
_STEADY_STEP = 3  # the beam is full, no hypothesis may end yet, and no length limit is near


def of_steps(device):
    """By the name of the part that is measured, a count of each kind."""
    table, text = {}, pipeline(["a", "b", "c"])
    for name, (make, layers) in NETWORKS.items():
        for members in 1, 8:
            models = [make(text, seed, layers=layers) for seed in range(members)]
            for part, counts in _decoding(models, device).items():
                table[f"{part}, {name}, {members}"] = counts
    return table | {"Muon step, transformer_tiny": _muon_step(device)}


def of_single_operations(device):
    """Counts whose right values are known, to check the counting itself."""
    host, values = torch.ones(2, 3, 4, 4), torch.ones(2, 3, 4, 4, device=device)
    layer, norm, lstm = (own.to(device) for own in (nn.Linear(4, 4), nn.LayerNorm(4), nn.LSTM(4, 4, 2)))
    mask = values > 0
    operations = {
        "views": lambda: values.transpose(0, 1)[0].unsqueeze(0).new_empty(3),
        "linear": lambda: layer(values),
        "layer_norm": lambda: norm(values),
        "lstm": lambda: lstm(values[0], (values[:, 0], values[:, 0])),
        "attention": lambda: nn.functional.scaled_dot_product_attention(values, values, values),
        "foreach": lambda: torch._foreach_mul([values, values], 2),
        "queued upload": lambda: host.to(device, non_blocking=True),
        "blocking upload": lambda: host.to(device),
        "tolist": values.tolist,
        "bool": lambda: bool(mask[0, 0, 0, 0]),
        "nonzero": values.nonzero,
        "unique": values.unique,
        "boolean index": lambda: values[mask],
    }
    with torch.inference_mode():
        return {name: list(_counts_of(operation).values()) for name, operation in operations.items()}


def _counts_of(operation):
    before = tally.copy()
    operation()
    return {kind: tally[kind] - before[kind] for kind in KINDS}


def _decoding(models, device):
    decoder = EnsembleBeam(beam_size=4, min_length=_STEADY_STEP + 2, max_length=_STEADY_STEP + 5)
    translator = Translator.load(models, decoder, word_penalty=0, device=str(device))
    # `Ensemble.advance` holds every member's `Network.advance`, however the members are grouped.
    with _calls_of(BeamSearch, "step") as steps, _calls_of(Ensemble, "advance") as advances:
        translator.translate(_SOURCES)
    with _calls_of(Ensemble, "advance") as depths:
        translator.score(_SOURCES, _TARGETS)
    return {
        "beam step": _summary(_from_call_to_call(steps)),
        "network": _summary([after - before for before, after in advances]),
        "scoring depth": _summary(_from_call_to_call(depths)),
    }


def _muon_step(device):
    settings = yaml.safe_load(_TRANSFORMER_TINY.read_bytes())["model"]["network"]["init_args"]
    network = Transformer(**settings).build(50, 50, joint=True).to(device)
    optimizer = Muon().build(network)
    for _ in range(2):  # the first step also makes the state
        for weight in network.parameters():
            weight.grad = torch.randn_like(weight)
        counts = _counts_of(optimizer.step)
    return counts


@contextmanager
def _calls_of(owner, name):
    """Gives a list of the tallies before and after each call of a method."""
    method, calls = getattr(owner, name), []

    def recorded(*args, **kwargs):
        before, result = tally.copy(), method(*args, **kwargs)
        calls.append((before, tally.copy()))
        return result

    with patch.object(owner, name, recorded):
        yield calls


def _from_call_to_call(calls):
    """Whole turns of the loop that makes the calls."""
    return [later - earlier for (earlier, _), (later, _) in pairwise(calls)]


def _summary(steps):
    """The steady state's launches and uploads, and the synchronisations of the worst step."""
    worst = max(step["synchronisations"] for step in steps)
    return {kind: steps[_STEADY_STEP][kind] for kind in KINDS} | {"synchronisations": worst}


def _format(table):
    rows = [("part, network, members", *KINDS), *((part, *own.values()) for part, own in table.items())]
    return "".join("{:<32}{:>9}{:>9}{:>18}\n".format(*row) for row in rows)


if __name__ == "__main__":
    sys.stdout.write(_format(of_steps(install(rules.cuda()))))
