"""An ensemble at the level of text: it encodes, batches and minds the direction for search and scoring."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

import numpy as np
import torch

from mmnmt.data.batches import sorted_batches
from mmnmt.decoding.execution import Execution
from mmnmt.decoding.forced import force
from mmnmt.decoding.hypothesis import Hypothesis, Source
from mmnmt.decoding.length import LengthLimits
from mmnmt.decoding.ranking import Ranking
from mmnmt.decoding.search import Finished, Rules, search
from mmnmt.decoding.vocabulary import Vocabulary
from mmnmt.errors import MAX_LINE_SUBWORDS, UserError
from mmnmt.log import line_log
from mmnmt.networks.contract import Network
from mmnmt.networks.ensemble import Averaging, Ensemble, EnsembleState
from mmnmt.networks.model import Direction, Model, reorder
from mmnmt.text.pipeline import Side
from mmnmt.text.subwords import PAD

Result = TypeVar("Result")


@dataclass(frozen=True)
class _Batch:
    rows: list[int]
    source_lengths: list[int]
    sources: list[np.ndarray]  # (B, S) ids for each model
    networks: list[Network]


class Team:
    """Models of one direction and one target vocabulary, with their weights."""

    def __init__(
        self, models: Sequence[Model], weights: Sequence[float], averaging: Averaging, execution: Execution
    ) -> None:
        first = models[0]
        for model in models:
            if model.direction != first.direction:
                raise UserError(
                    f"{first.name} is {first.direction} and {model.name} is {model.direction}, but an "
                    "ensemble has one direction: combine them with the bidirectional_rerank decoder"
                )
            if model.text.target.json != first.text.target.json:
                raise UserError(
                    f"{first.name} and {model.name} have different target vocabularies, so they cannot form "
                    "an ensemble: train both on one prepared corpus"
                )
        self.models, self.weights, self.execution = list(models), list(weights), execution
        self.averaging: Averaging = averaging
        self.direction: Direction = first.direction
        self.target: Side = first.text.target

    def search(
        self, sources: Sequence[Source], ranking: Ranking, width: int, limits: LengthLimits
    ) -> list[list[Finished]]:
        """For each source, all that finished in the beam, best key first."""

        def run(batch: _Batch) -> list[tuple[list[Finished], int]]:
            lines = torch.tensor([sources[row].line for row in batch.rows], device=self.execution.device)
            longest = [limits.longest(length) for length in batch.source_lengths]
            ensemble, state, vocabulary = self._start(batch, ranking.allows_shortlist)
            rules = Rules(limits.minimum, longest, vocabulary.to_columns(self.target.blank_ids))
            results = search(ensemble, state, lines, ranking, width, rules)
            if vocabulary.ids:
                for finished in chain(*results):
                    finished.tokens[:] = vocabulary.to_ids(finished.tokens)
            return list(zip(results, longest, strict=True))

        results = self._in_batches(sources, width, run)
        cut: list[int] = []
        for source, (found, longest) in zip(sources, results, strict=True):
            if not found:
                names = ", ".join(model.name for model in self.models)
                raise UserError(f"line {source.line + 1}: no translation has a finite score under {names}")
            if limits.maximum is None and len(found[0].tokens) == longest:
                cut += [source.line + 1] if source.line + 1 not in cut[-1:] else []
        if cut:
            shown = ", ".join(map(str, cut[:10])) + (f" and {len(cut) - 10} more" if len(cut) > 10 else "")
            line_log.warning(
                f"line {shown}: the translation was ended at the length limit (--decoder.max_length)"
            )
        return [found for found, _ in results]

    def hypotheses(self, found: Sequence[Finished]) -> Iterator[Hypothesis]:
        """Search results as text, lazily, since a caller may want only the first."""
        for finished in found:
            tokens = reorder(finished.tokens, self.direction)
            features = {self.direction: finished.log_probability, "length": len(tokens) + 1}
            yield Hypothesis(
                self.target.decode(tokens), tokens, finished.log_probability, features, finished.key
            )

    def score(
        self, sources: Sequence[Source], candidates: Sequence[Sequence[Sequence[int]]]
    ) -> list[list[float]]:
        """Log-probabilities of each source's candidates, which are this team's ids in reading order."""

        def run(batch: _Batch) -> list[list[float]]:
            own = [candidates[row] for row in batch.rows]
            ensemble, state, vocabulary = self._start(batch, True, chain(*chain(*own)))
            written = [
                [reorder(vocabulary.to_columns(ids), self.direction) for ids in group] for group in own
            ]
            return force(ensemble, state, written, self.execution.device)

        return self._in_batches(sources, max(map(len, candidates), default=1), run)

    def score_text(self, sources: Sequence[Source], candidates: Sequence[Sequence[str]]) -> list[list[float]]:
        ids = iter(self.target.encode(text for texts in candidates for text in texts))
        encoded = [[next(ids) for _ in texts] for texts in candidates]
        check_lengths(sources, [max(map(len, group)) for group in encoded], "target")
        return self.score(sources, encoded)

    def _in_batches(
        self, sources: Sequence[Source], width: int, run: Callable[[_Batch], list[Result]]
    ) -> list[Result]:
        sides = {model.text.source.json: model.text.source for model in self.models}
        encoded = {key: side.encode(source.text for source in sources) for key, side in sides.items()}
        lengths = [max(map(len, versions)) for versions in zip(*encoded.values(), strict=True)]
        check_lengths(sources, lengths, "source")
        networks = [model.network(self.execution.placement) for model in self.models]
        # A batch holds up to 16 hypotheses a sentence. Wider beams get fewer sentences, which bounds memory.
        batch_size = max(1, self.execution.batch_size * 16 // max(width, 16))

        def pad_and_run(rows: list[int]) -> list[Result]:
            padded = {key: _pad([ids[row] for row in rows]) for key, ids in encoded.items()}
            ids = [padded[model.text.source.json] for model in self.models]
            return run(_Batch(rows, [lengths[row] for row in rows], ids, networks))

        batches = list(sorted_batches(lengths, batch_size))
        results = dict(zip(chain(*batches), chain(*self.execution.map(pad_and_run, batches)), strict=True))
        return [results[row] for row in range(len(sources))]

    def _start(
        self, batch: _Batch, may_shortlist: bool, needed: Iterable[int] = ()
    ) -> tuple[Ensemble, EnsembleState, Vocabulary]:
        """Encode the sources. A shortlist is the union over the batch and the members, plus `needed`."""
        device, vocabulary, ids = self.execution.device, Vocabulary(), None
        if may_shortlist and self.execution.placement.shortlist:
            wanted = [
                model.shortlist.allowed(source)
                for model, source in zip(self.models, batch.sources, strict=True)
            ]
            vocabulary = Vocabulary.of([*wanted, np.fromiter(needed, np.int64)], len(self.target))
            ids = torch.tensor(vocabulary.ids, device=device)
        ensemble = Ensemble(batch.networks, self.weights, ids, self.averaging)
        return (
            ensemble,
            ensemble.start([torch.from_numpy(ids).to(device) for ids in batch.sources]),
            vocabulary,
        )


def _pad(sentences: Sequence[list[int]]) -> np.ndarray:
    longest = max(map(len, sentences))
    return np.array([ids + [PAD] * (longest - len(ids)) for ids in sentences], np.int64)


def check_lengths(sources: Sequence[Source], lengths: Sequence[int], side: str) -> None:
    for source, length in zip(sources, lengths, strict=True):
        if length > MAX_LINE_SUBWORDS:
            raise UserError(
                f"line {source.line + 1}: the {side} has {length:,} subwords, over the limit of "
                f"{MAX_LINE_SUBWORDS:,}. Put one sentence on each line"
            )
