from dataclasses import dataclass

from mmnmt.decoding import Beam, best_first, register


@register("no_repeats")
@dataclass(kw_only=True)
class NoRepeats(Beam):
    """Beam search, reranked to punish repeated words."""

    cost: float = 1.0  # becomes --decoder.cost

    def decode(self, system, sources, n_best):
        lists = super().decode(system, sources, self.beam_size)
        return [best_first(map(self.punish, hypotheses)) for hypotheses in lists]

    def punish(self, hypothesis):
        words = hypothesis.text.lower().split()
        repeats = len(words) - len(set(words))
        return hypothesis.rescored(hypothesis.total - self.cost * repeats, {"repeats": repeats})
