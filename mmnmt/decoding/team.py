"""An ensemble at the level of text: it encodes, batches and minds the direction for search and scoring."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from mmnmt.data.batches import sorted_batches
from mmnmt.decoding.hypothesis import Hypothesis, Source
from mmnmt.decoding.model import Direction, Model, reorder, stacks
from mmnmt.errors import MAX_LINE_SUBWORDS, UserError
from mmnmt.log import line_log
from mmnmt.networks.contract import Network, to_device
from mmnmt.runtime.execution import Execution
from mmnmt.runtime.shortlist import Columns
from mmnmt.runtime.stacking import StackedMembers
from mmnmt.search.ensemble import Averaging, Ensemble
from mmnmt.search.forced import force
from mmnmt.search.grid import Finished
from mmnmt.search.length import LengthLimits
from mmnmt.search.ranking import Ranking
from mmnmt.text.tokenizer import Tokenizer, unspellable

Result = TypeVar("Result")


class _Batch(NamedTuple):
    rows: list[int]
    source_lengths: list[int]
    sources: list[tuple[Tensor, Tensor]]  # (B, S) ids and mask for each network
    ensemble: Ensemble
    columns: Columns


@dataclass(frozen=True)
class Team:
    """Models of one direction and one target vocabulary."""

    models: Sequence[Model]
    shares: Sequence[float]  # of the ensemble
    averaging: Averaging
    execution: Execution
    weight: float  # of the whole team, in reranking
    to_unload: Sequence[Model]

    def __post_init__(self) -> None:
        first = self.models[0]
        for model in self.models:
            if model.direction != first.direction:
                raise UserError(
                    f"{first.name} is {first.direction} and {model.name} is {model.direction}, but an "
                    "ensemble has one direction: combine them with the bidirectional_rerank decoder"
                )
            if model.text.target.fingerprint != first.text.target.fingerprint:
                raise UserError(
                    f"{first.name} and {model.name} have different target vocabularies, so they cannot form "
                    "an ensemble: combine them with the bidirectional_rerank decoder"
                )

    @property
    def direction(self) -> Direction:
        return self.models[0].direction

    @property
    def target(self) -> Tokenizer:
        return self.models[0].text.target

    def search(
        self, sources: Sequence[Source], ranking: Ranking, width: int, limits: LengthLimits
    ) -> list[list[Finished]]:
        """For each source, all that finished in the beam, best key first."""
        room = min(
            (own.max_subwords for own in self.models if own.max_subwords < MAX_LINE_SUBWORDS), default=10**6
        )

        search_class = self.execution.search_class(ranking)

        def run(batch: _Batch) -> list[tuple[list[Finished], int]]:
            device, columns = self.execution.device, batch.columns
            lines = to_device(np.array([sources[row].line for row in batch.rows]), device)
            longest = [min(limits.longest(length), room) for length in batch.source_lengths]
            search = search_class(batch.ensemble, ranking, columns.constraints(limits.minimum, device), width)
            results = search.run(batch.sources, lines, np.array(longest))
            for finished in chain(*results):
                finished.tokens[:] = columns.to_ids(finished.tokens)
            return list(zip(results, longest, strict=True))

        results = self._in_batches(sources, width, run, (lambda _: ()) if ranking.allows_shortlist else None)
        cut = []
        for source, (found, longest) in zip(sources, results, strict=True):
            if not found:
                names = ", ".join(model.name for model in self.models)
                raise UserError(f"line {source.line + 1}: no translation has a finite score under {names}")
            if limits.maximum is None and len(found[0].tokens) == longest:
                cut.append(source)
        if cut:
            line_log.warning(
                f"{_naming(cut)}: the translation was ended at the length limit (--decoder.max_length)"
            )
        unknown = self.target.special.unknown
        if gaps := [
            own for own, (found, _) in zip(sources, results, strict=True) if unknown in found[0].tokens
        ]:
            line_log.warning(
                f"{_naming(gaps)}: the translation lacks a character that the model cannot spell"
            )
        return [found for found, _ in results]

    def hypotheses(self, found: Sequence[Finished], feature: str | None = None) -> Iterator[Hypothesis]:
        """Search results as text, lazily, since a caller may want only the first."""
        for key, _, log_probability, written in found:
            tokens = reorder(written, self.direction)
            features = {feature or self.direction: log_probability, "length": len(tokens) + 1}
            yield Hypothesis(self.target.decode(tokens), tokens, log_probability, features, key)

    def score(
        self, sources: Sequence[Source], candidates: Sequence[Sequence[Sequence[int]]]
    ) -> list[list[float]]:
        """Log-probabilities of each source's candidates, which are this team's ids in reading order."""
        check_lengths(sources, [max(map(len, group)) for group in candidates], "target", self.models)
        start, end = self.target.special.start, self.target.special.end

        def run(batch: _Batch) -> list[list[float]]:
            written = [
                [batch.columns.of_ids([*reorder(ids, self.direction), end]) for ids in candidates[row]]
                for row in batch.rows
            ]
            return force(batch.ensemble, batch.sources, batch.columns.of_ids(start), written)

        width = max(map(len, candidates), default=1)
        return self._in_batches(sources, width, run, lambda row: chain(*candidates[row]))

    def score_text(self, sources: Sequence[Source], candidates: Sequence[Sequence[str]]) -> list[list[float]]:
        ids = iter(self.target.encode(chain(*candidates)))
        return self.score(sources, [[next(ids) for _ in texts] for texts in candidates])

    def _in_batches(
        self,
        sources: Sequence[Source],
        width: int,
        run: Callable[[_Batch], list[Result]],
        needed_ids: Callable[[int], Iterable[int]] | None,
    ) -> list[Result]:
        """Without `needed_ids`, which a row's shortlist must hold, there is no shortlist."""
        execution, groups = self.execution, stacks(self.models, self.execution)
        tokenizers = [self.models[group[0]].text.source for group in groups]
        distinct = {tokenizer.fingerprint: tokenizer for tokenizer in tokenizers}
        encoded = {key: own.encode(source.text for source in sources) for key, own in distinct.items()}
        lengths = [max(map(len, versions)) for versions in zip(*encoded.values(), strict=True)]
        check_lengths(sources, lengths, "source", self.models)
        for key, tokenizer in distinct.items():
            _report_unknown(sources, encoded[key], tokenizer)
        for model in self.to_unload:
            model.unload()
        networks, shares = list(map(self._network, groups)), [sum(self.shares[i] for i in g) for g in groups]

        has_shortlist = execution.shortlists(len(self.target)) and all(own.shortlist for own in self.models)

        def start_and_run(rows: list[int]) -> list[Result]:
            ids = {key: [sentences[row] for row in rows] for key, sentences in encoded.items()}
            columns = Columns(self.target)
            if needed_ids and has_shortlist:
                columns = self._shortlisted(ids, map(needed_ids, rows))
            ensemble = Ensemble(columns.restrict(networks, execution.device), shares, self.averaging)
            padded = [_pad(ids[tokenizer.fingerprint], execution.device) for tokenizer in tokenizers]
            return run(_Batch(rows, [lengths[row] for row in rows], padded, ensemble, columns))

        # A batch holds up to 16 hypotheses a sentence. Wider beams get fewer sentences, which bounds memory.
        batches = list(sorted_batches(lengths, max(1, execution.batch_size * 16 // max(width, 16))))
        results = dict(zip(chain(*batches), chain(*execution.map(start_and_run, batches)), strict=True))
        return [results[row] for row in range(len(sources))]

    def _shortlisted(
        self, sources: Mapping[str, list[list[int]]], needed: Iterable[Iterable[int]]
    ) -> Columns:
        """A sentence's list is the union of the members'. `sources` are by their tokenizer's fingerprint."""
        tables = [
            (own.shortlist, sources[own.text.source.fingerprint]) for own in self.models if own.shortlist
        ]
        own = [
            np.concatenate(
                [
                    np.fromiter(ids, np.int64),
                    *(table.translations[source[row]].ravel() for table, source in tables),
                ]
            )
            for row, ids in enumerate(needed)
        ]
        return Columns(self.target, np.concatenate([table.common for table, _ in tables]), own)

    def _network(self, group: Sequence[int]) -> Network:
        first, *others = (self.models[index] for index in group)
        network = first.network(self.execution, others)
        return StackedMembers(network, [self.shares[i] for i in group], self.averaging) if others else network


def _pad(sentences: Sequence[list[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    """The mask marks the padding, so any id can fill it."""
    lengths = np.array(list(map(len, sentences)))
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = np.concatenate(sentences)
    return to_device(ids, device), to_device(mask, device)


def _report_unknown(sources: Sequence[Source], encoded: Sequence[list[int]], tokenizer: Tokenizer) -> None:
    if (unknown := tokenizer.special.unknown) is not None:
        lines = [source for source, ids in zip(sources, encoded, strict=True) if unknown in ids]
        if lines:
            shown = (
                " ".join(unspellable((source.text for source in lines), tokenizer))
                or "a special token's name"
            )
            line_log.warning(
                f"{_naming(lines)}: the model's tokenizer cannot spell {shown}, and reads on without it"
            )


def _naming(sources: Iterable[Source]) -> str:
    numbers = list(dict.fromkeys(str(source.line + 1) for source in sources))
    return f"line {', '.join(numbers[:10])}" + (f" and {len(numbers) - 10} more" if numbers[10:] else "")


def check_lengths(
    sources: Sequence[Source], lengths: Iterable[int], side: str, models: Sequence[Model]
) -> None:
    limit = min(model.max_subwords for model in models)
    for source, length in zip(sources, lengths, strict=True):
        if length > limit:
            raise UserError(
                f"line {source.line + 1}: the {side} has {length:,} subwords, over the limit of "
                f"{limit:,}. Put one sentence on each line"
            )
