"""Decoders made of three parts: a source of candidates, scorers, and a rule that picks."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from mmnmt.decoding.decoder import Decoder
from mmnmt.decoding.hypothesis import Hypothesis, Source, best_first
from mmnmt.decoding.scorers import Scorer
from mmnmt.decoding.system import System
from mmnmt.errors import UserError, require_range

Rule = Callable[[list[Hypothesis]], list[Hypothesis]]  # from one source's candidates to their ranking


@dataclass(kw_only=True)
class Reranker(Decoder):
    """Ranks candidates by the weighted mean of several log-likelihoods, under the length formula.

    Args:
        feature_weights: Weights by n-best feature, such as {l2r: 2}. By default each direction has the mean
            of its models' weights. `tune --maximize` sets them.
    """

    feature_weights: dict[str, float] = field(default_factory=dict)

    def decode(self, system: System, sources: Sequence[Source], n_best: int) -> list[list[Hypothesis]]:
        lists = self.propose(system, sources)
        for name, scorer in self.scorers(system).items():
            lists = add_feature(name, scorer, sources, lists, system.known_scores)
        return list(map(self.rule(system), lists))

    @abstractmethod
    def propose(self, system: System, sources: Sequence[Source]) -> list[list[Hypothesis]]:
        """Each source's candidates."""

    @abstractmethod
    def scorers(self, system: System) -> dict[str, Scorer]:
        """By the name of the feature that each adds."""

    def rule(self, system: System) -> Rule:
        """total = Σ wᵢ · featureᵢ / Σ wᵢ + WP · T"""
        weights = self.weights(system)
        shares = {name: weight / sum(weights.values()) for name, weight in weights.items() if weight}

        def with_total(entry: Hypothesis) -> Hypothesis:
            mean = sum(share * entry.features[name] for name, share in shares.items())
            return entry.rescored(system.length_score(mean, entry.length), {})

        return lambda entries: best_first(map(with_total, entries))

    def default_weights(self, system: System) -> dict[str, float]:
        return {name: scorer.weight for name, scorer in self.scorers(system).items()}

    def weights(self, system: System) -> dict[str, float]:
        weights = self.default_weights(system)
        for name, weight in self.feature_weights.items():
            if name not in weights:
                raise UserError(f"feature_weights names {name}, but the features are {', '.join(weights)}")
            require_range(f"the weight of {name}", weight, 0)
        if not any((weights := weights | self.feature_weights).values()):
            raise UserError("every feature has weight 0: raise one of them")
        return weights


def add_feature(
    name: str,
    scorer: Scorer,
    sources: Sequence[Source],
    lists: list[list[Hypothesis]],
    known: dict[Hashable, float] | None = None,
) -> list[list[Hypothesis]]:
    """A candidate is not scored if its score is `known`, or came from the search that found it."""
    known = {} if known is None else known

    def key(source: Source, entry: Hypothesis) -> Hashable:
        return name, source.text, entry.text, entry.tokens

    work = []
    for source, entries in zip(sources, lists, strict=True):
        if lacking := [e for e in entries if name not in e.features and key(source, e) not in known]:
            work.append((source, lacking))
    if work:
        for (source, lacking), scores in zip(work, scorer.score(*zip(*work, strict=True)), strict=True):
            known.update((key(source, entry), score) for entry, score in zip(lacking, scores, strict=True))
    return [
        [e if name in e.features else e.rescored(e.total, {name: known[key(source, e)]}) for e in entries]
        for source, entries in zip(sources, lists, strict=True)
    ]
