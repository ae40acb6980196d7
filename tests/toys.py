"""Models whose probabilities are known by construction, and plain references to check search against."""

import itertools
import math
import random
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch

from mmnmt.data.shortlist import Shortlist
from mmnmt.decoding.model import Model
from mmnmt.networks.contract import Network
from mmnmt.networks.lstm import Lstm
from mmnmt.networks.transformer import Transformer
from mmnmt.text.bpe_tokenizer import BpeTokenizer
from mmnmt.text.pipeline import TextPipeline
from mmnmt.text.subwords import BOS, EOS, RESERVED, Subwords
from mmnmt.text.word_rules import WordRules

END = "</s>"


def pipeline(pieces, source_pieces=(), languages=("xx", "yy"), pretokenized=True):
    """Each piece is a whole word, unless it is written with a leading `+`."""
    spelt = [piece[1:] if piece.startswith("+") else " " + piece for piece in pieces]
    source = BpeTokenizer(
        WordRules.for_source(languages[0], pretokenized), Subwords([*RESERVED, *source_pieces], [])
    )
    return TextPipeline(
        source, BpeTokenizer(WordRules.for_target(languages[1], pretokenized), Subwords(RESERVED + spelt, []))
    )


def as_model(network, text, direction="l2r", name="toy"):
    shortlist = Shortlist(np.arange(len(text.target)), np.zeros((len(text.source), 1), int))
    model = Model(name, text, direction, shortlist, lambda: deepcopy(network), 0.0)
    model.plain = network  # as it was built: neither accelerated nor packed
    return model


@dataclass
class TableState:
    prefixes: list

    def select(self, selection):
        return TableState([self.prefixes[parent] for parent in selection.parents.tolist()])


class TableNetwork(Network):
    """`table(prefix)` gives the next piece's probabilities. It shares no code with the LSTM."""

    def __init__(self, pieces, table, shift=0.0, dtype=torch.float32):
        super().__init__()
        self.ids = {END: EOS} | {piece: len(RESERVED) + index for index, piece in enumerate(pieces)}
        self.names = {index: piece for piece, index in self.ids.items()}
        self.table, self.shift, self.dtype, self.size = table, shift, dtype, len(RESERVED) + len(pieces)
        self.first_prefix = lambda source: ()  # replace it to let the table see the source

    def start(self, source, mask):
        return TableState([self.first_prefix(ids) for ids in source.tolist()])

    def advance(self, tokens, state):
        prefixes = [
            prefix if token == BOS else (*prefix, self.names[token])
            for prefix, token in zip(state.prefixes, tokens[:, 0].tolist(), strict=True)
        ]
        logits = np.full((len(prefixes), 1, self.size), -np.inf, np.float32)
        for row, prefix in enumerate(prefixes):
            for piece, probability in self.table(prefix).items():
                logits[row, 0, self.ids[piece]] = math.log(probability) + self.shift
        return torch.from_numpy(logits), TableState(prefixes)

    def logits(self, hidden):
        return hidden.to(self.dtype)


def table_model(pieces, table, direction="l2r", name="toy", **options):
    """`table` is a function, or a dict by space-joined prefix in which a missing prefix ends for certain."""
    lookup = (lambda prefix: table.get(" ".join(prefix), {END: 1.0})) if isinstance(table, dict) else table
    return as_model(TableNetwork(pieces, lookup, **options), pipeline(pieces), direction, name)


def random_table(pieces, seed):
    def table(prefix):
        draws = random.Random(f"{seed} {prefix}")
        weights = {piece: draws.random() ** 2 + 0.01 for piece in [END, *pieces]}
        return {piece: weight / sum(weights.values()) for piece, weight in weights.items()}

    return table


def random_lstm(text, seed, direction="l2r", name="lstm", **settings):
    """Untrained, but with sharp distributions over the learnt pieces, and likely to end."""
    torch.manual_seed(seed)
    settings = {"embedding_size": 8, "hidden_size": 12, "initial_range": 1.0} | settings
    return _likely_to_end(Lstm(**settings), text, direction, name)


def random_transformer(text, seed, direction="l2r", name="transformer", layers=2):
    torch.manual_seed(seed)
    model = _likely_to_end(Transformer(12, 20, 3, layers, layers, tie_output=False), text, direction, name)
    model.plain.output.weight *= 2
    model.plain.output.weight[EOS] /= 10
    return model


def random_members(kind, text, count, direction="l2r"):
    """`kind` is lstm, transformer or mixed."""
    makers = {"lstm": [random_lstm], "transformer": [random_transformer]}.get(
        kind, [random_transformer, random_lstm]
    )
    return [
        makers[seed % len(makers)](text, seed + 2, direction, layers=2 - seed % 2) for seed in range(count)
    ]


def _likely_to_end(architecture, text, direction, name):
    network = architecture.build(*text.sizes).eval().requires_grad_(False)
    network.output.bias[EOS + 1 : len(RESERVED)] = -30
    network.output.bias[EOS] = 1
    model = as_model(network, text, direction, name)
    model.architecture = architecture
    return model


def log_probability(table, sentence):
    return sum(math.log(table(sentence[:index])[piece]) for index, piece in enumerate([*sentence, END]))


def enumerate_all(table, pieces, max_length, score):
    """Every non-empty sentence as (text, total), best first."""
    sentences = (s for length in range(1, max_length + 1) for s in itertools.product(pieces, repeat=length))
    totals = [
        (" ".join(sentence), score(log_probability(table, sentence), len(sentence) + 1))
        for sentence in sentences
    ]
    return sorted(totals, key=lambda entry: -entry[1])


def plain_beam(table, width, min_length, max_length, score, gap=math.inf):
    """Beam search on lists: all that finished in the beam as (text, total), best first."""
    beam, finished = [((), 0.0)], {}
    while any(prefix[-1:] != (END,) for prefix, _ in beam):
        candidates = [entry for entry in beam if entry[0][-1:] == (END,)]
        for prefix, total in (entry for entry in beam if entry not in candidates):
            for piece, probability in table(prefix).items():
                if len(prefix) >= min_length if piece == END else len(prefix) < max_length:
                    candidates.append(((*prefix, piece), total + math.log(probability)))
        keys = {entry: score(entry[1], len(entry[0])) for entry in candidates}
        beam = sorted(candidates, key=lambda entry: -keys[entry])[:width]
        beam = [entry for entry in beam if keys[entry] >= keys[beam[0]] - gap]
        finished |= {" ".join(entry[0][:-1]): keys[entry] for entry in beam if entry[0][-1] == END}
    return sorted(finished.items(), key=lambda entry: -entry[1])
