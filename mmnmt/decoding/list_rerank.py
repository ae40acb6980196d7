"""Reranking of n-best lists that were made elsewhere."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mmnmt.decoding.hypothesis import Hypothesis, Source
from mmnmt.decoding.rescoring import Lists, Reranker, add_scores, unused_name, with_feature
from mmnmt.decoding.system import System
from mmnmt.decoding.team import Team
from mmnmt.errors import UserError, require_range
from mmnmt.text.given_scores import GivenScore, given_score
from mmnmt.text.languages import language_code
from mmnmt.text.nbest import NbestEntry
from mmnmt.text.pipeline import Side

GIVEN = "given"  # the feature that holds another toolkit's total
_LOG_LIKELIHOOD = re.compile(rf"({GIVEN}|(reverse_)?(l2r|r2l))(_\d+)?")


@dataclass(frozen=True)
class Listed(Hypothesis):
    entry: NbestEntry


@dataclass(kw_only=True)
class ListRerank(Reranker):
    """Adds a feature for each ensemble among the models, and ranks as `bidirectional_rerank` does.

    Args:
        lists: Each source line's entries.
        source_lang: The source's language. Models that translate into it score the source given the entry.
    """

    name = "rerank"
    needs_whole_lines = True

    lists: Sequence[Sequence[NbestEntry]]
    source_lang: str | None = None
    given: GivenScore = "total"

    def decode(self, system: System, sources: Sequence[Source], n_best: int) -> Lists:
        target = self.target(system)
        lists = [self._hypotheses(self.lists[source.line], target) for source in sources]
        for name, (team, _) in self._teams(system).items():
            if name.startswith("reverse"):
                lists = with_feature(lists, name, _score_in_reverse(team, sources, lists))
            else:
                lists = add_scores(team, name, sources, lists, by_ids=False)
        return self.ranked(system, lists)

    def default_weights(self, system: System) -> dict[str, float]:
        named = {name: 0.0 for name in self._features if name in self.feature_weights}
        added = {name: weight for name, (_, weight) in self._teams(system).items()}
        return named | dict.fromkeys(self._log_likelihoods, 1.0) | added

    def check(self, system: System, n_best: int) -> None:
        require_range("n_best", n_best, 1)
        self.weights(system)

    def check_orientation(self, system: System, sources: Sequence[str]) -> None:
        """Refuse models that spell the source better with their target's subwords, unless told."""
        sample = [line for line in sources[:200] if line.strip()]
        for model in system.models if self.source_lang is None else ():
            own, other = (
                sum(map(len, side.encode(sample))) for side in (model.text.source, model.text.target)
            )
            if own > 1.25 * other:
                raise UserError(
                    f"{model.name} translates {model.text.language_pair}, but the source does not look like "
                    f"{model.text.source.rules.language}: name its language with --source_lang"
                )

    def target(self, system: System) -> Side:
        text = system.models[0].text
        return text.source if self._is_reverse(system, 0) else text.target

    @cached_property
    def list_size(self) -> int:
        return max(map(len, self.lists), default=1)

    @property
    def own_word_penalty(self) -> float | None:
        """The penalty that the lists were made with, if they are mmnmt's and their totals show it."""
        names = self._log_likelihoods
        if GIVEN in names or "length" not in self._features:
            return None
        penalties = [
            (entry.total - sum(entry.features[name] for name in names) / len(names))
            / entry.features["length"]
            for entry in self._worded
            if entry.features["length"]
        ]
        return (
            max(0.0, round(penalties[0], 4)) if penalties and max(penalties) - min(penalties) < 1e-4 else None
        )

    @cached_property
    def _worded(self) -> list[NbestEntry]:
        """All but the placeholders that `predict` writes for blank lines."""
        return [entry for entries in self.lists for entry in entries if entry.features != {"length": 0}]

    @cached_property
    def _features(self) -> list[str]:
        """Those that every entry has."""
        first = self._worded[0].features if self._worded else {}
        return [name for name in first if all(name in entry.features for entry in self._worded)]

    @property
    def _log_likelihoods(self) -> list[str]:
        return list(filter(_LOG_LIKELIHOOD.fullmatch, self._features)) or [GIVEN]

    def _hypotheses(self, entries: Sequence[NbestEntry], target: Side) -> list[Hypothesis]:
        hypotheses: list[Hypothesis] = []
        is_foreign = self._log_likelihoods[0] not in self._features
        for entry, ids in zip(entries, target.encode(entry.text for entry in entries), strict=True):
            features = {name: entry.features.get(name, -math.inf) for name in self._features}
            if is_foreign:
                features[GIVEN] = given_score(entry, self.given)
            if is_foreign or not features.get("length", 0) > 0:
                features["length"] = len(ids) + 1
            hypotheses.append(Listed(entry.text, tuple(ids), entry.total, features, entry.total, entry))
        return hypotheses

    def _teams(self, system: System) -> dict[str, tuple[Team, float]]:
        teams: dict[str, tuple[Team, float]] = {}
        for prefix in "", "reverse_":
            rows = [row for row in range(len(system.models)) if self._is_reverse(system, row) == bool(prefix)]
            if not rows:
                continue
            models, weights = ([column[row] for row in rows] for column in (system.models, system.weights))
            part = replace(system, models=models, weights=weights)  # type: ignore[arg-type]
            for direction in sorted(part.directions):
                for team, weight in part.teams(direction):
                    teams[unused_name(prefix + direction, [*self._features, *teams])] = team, weight
        return teams

    def _is_reverse(self, system: System, row: int) -> bool:
        first, own = system.models[0].text.languages, system.models[row].text.languages
        if own not in (first, first[::-1]):
            system.require_one_language_pair()
        if self.source_lang is None:
            if own != first:
                raise UserError(
                    "the models translate both ways: name the source's language with --source_lang"
                )
            return False
        if language_code(self.source_lang) not in own:
            raise UserError(f"--source_lang is {self.source_lang}, but the models are for {'-'.join(own)}")
        return own[0] != language_code(self.source_lang)


def _score_in_reverse(team: Team, sources: Sequence[Source], lists: Lists) -> list[float]:
    pairs = [(source, entry) for source, entries in zip(sources, lists, strict=True) for entry in entries]
    worded = [(source, entry) for source, entry in pairs if entry.tokens]
    as_sources = [Source(entry.text, source.line) for source, entry in worded]
    scores = iter(team.score_text(as_sources, [[source.text] for source, _ in worded]) if worded else [])
    return [next(scores)[0] if entry.tokens else -math.inf for _, entry in pairs]
