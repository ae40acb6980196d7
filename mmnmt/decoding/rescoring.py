"""What rerankers share: adding an ensemble's score as a feature, and ranking by weighted features."""

from abc import abstractmethod
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count

from mmnmt.decoding.decoder import Decoder
from mmnmt.decoding.hypothesis import Hypothesis, Source, best_first
from mmnmt.decoding.system import System
from mmnmt.decoding.team import Team
from mmnmt.errors import UserError, require_range

Lists = list[list[Hypothesis]]


@dataclass(kw_only=True)
class Reranker(Decoder):
    """Ranks by the weighted mean of several log-likelihoods, under the length formula.

    Args:
        feature_weights: Weights by n-best feature, such as {l2r: 2}. By default each direction has the mean
            of its models' weights. `tune --maximize` sets them.
    """

    feature_weights: dict[str, float] = field(default_factory=dict)

    @abstractmethod
    def default_weights(self, system: System) -> dict[str, float]:
        """For every feature that can be weighted."""

    def weights(self, system: System) -> dict[str, float]:
        weights = self.default_weights(system)
        for name, weight in self.feature_weights.items():
            if name not in weights:
                raise UserError(f"feature_weights names {name}, but the features are {', '.join(weights)}")
            require_range(f"the weight of {name}", weight, 0)
        if not any((weights := weights | self.feature_weights).values()):
            raise UserError("every feature has weight 0: raise one of them")
        return weights

    def ranked(self, system: System, lists: Iterable[Sequence[Hypothesis]]) -> Lists:
        weights = self.weights(system)
        shares = {name: weight / sum(weights.values()) for name, weight in weights.items() if weight}

        def with_total(entry: Hypothesis) -> Hypothesis:
            mean = sum(share * entry.features[name] for name, share in shares.items())
            return entry.rescored(system.length_score(mean, int(entry.features["length"])), {})

        return [best_first(map(with_total, entries)) for entries in lists]


def unused_name(name: str, taken: Container[str]) -> str:
    """l2r, then l2r_2 and so on."""
    names = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(name for name in names if name not in taken)


def add_scores(team: Team, feature: str, sources: Sequence[Source], lists: Lists, by_ids: bool) -> Lists:
    """Score what lacks the feature. Without `by_ids`, the team spells each text in its own subwords."""
    lacking = [[entry for entry in entries if feature not in entry.features] for entries in lists]
    wanted = [source for source, entries in zip(sources, lacking, strict=True) if entries]
    if not wanted:
        return lists
    if by_ids:
        scores = team.score(wanted, [[entry.tokens for entry in entries] for entries in lacking if entries])
    else:
        scores = team.score_text(
            wanted, [[entry.text for entry in entries] for entries in lacking if entries]
        )
    return with_feature(lists, feature, (score for group in scores for score in group))


def with_feature(lists: Lists, feature: str, scores: Iterable[float]) -> Lists:
    """`scores` are those of the hypotheses that lack the feature, in order."""
    remaining = iter(scores)
    return [
        [
            entry if feature in entry.features else entry.rescored(entry.total, {feature: next(remaining)})
            for entry in entries
        ]
        for entries in lists
    ]
