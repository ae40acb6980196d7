"""Text in, text out: the Python interface, and what the commands call."""

import math
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import get_args

import torch

from mmnmt.checkpoint import load_model
from mmnmt.decoding import Decoder, Hypothesis, Source, System
from mmnmt.decoding.decoder import find_decoder
from mmnmt.decoding.execution import Execution
from mmnmt.decoding.length import LengthScore
from mmnmt.decoding.rescoring import Reranker
from mmnmt.decoding.tuning import DEFAULT_RATIO, Trial, tune_word_penalty
from mmnmt.decoding.weight_tuning import Setting, tune_for_score
from mmnmt.errors import MAX_MODELS, UserError, require_range
from mmnmt.evaluation.scores import AdditiveScore, MetricName
from mmnmt.log import log, without_line_notices
from mmnmt.networks.ensemble import Averaging
from mmnmt.networks.model import Model
from mmnmt.networks.packed import Precision
from mmnmt.text.lines import check_aligned, check_line_length, chunks

WINDOW = 2_000  # lines that are sorted by length together

_BLANK = Hypothesis("", (), 0.0, {"length": 0}, 0.0)


class Translator:
    def __init__(self, system: System, decoder: Decoder, untuned: str | None = None) -> None:
        """`load` is the usual way to make one. `untuned` is a notice to give when it first translates."""
        self.system, self.decoder, self._untuned = system, decoder, untuned

    @classmethod
    def load(
        cls,
        models: str | Path | Sequence[str | Path | Model],
        decoder: str | Decoder | Callable[[System], Decoder] | None = None,
        weights: list[float] | None = None,
        word_penalty: float | None = None,
        length_normalization: float = 0.0,
        averaging: Averaging = "arithmetic",
        fast: bool = False,
        precision: Precision | None = None,
        prune: float | None = None,
        shortlist: bool | None = None,
        batch_size: int = 64,
        seed: int | None = None,
        device: str | None = None,
    ) -> "Translator":
        """Load one or more checkpoints, of either direction and in any order.

        Args:
            models: Checkpoint files.
            decoder: A decoder, its name, or a function that makes one for the system. By default beam,
                ensemble_beam or bidirectional_rerank, as suits the models.
            weights: Each model's share of its ensemble. In reranking, a direction weighs its models' mean.
            word_penalty: Added to the score for each subword. By default the mean of the models' tuned ones.
            length_normalization: Divide the log-likelihood by length to this power, in place of a penalty.
            averaging: Of an ensemble's probabilities: their mean, or the mean of their logarithms.
            fast: Turn on the best mix of the next three, which trade a little quality for speed.
            precision: Of the linear layers. float32 by default.
            prune: Drop hypotheses that are this many nats behind the best. 0, the default, drops none.
            shortlist: Consider only the target subwords that go with the batch's source subwords.
            batch_size: Sentences decoded together. Without a shortlist it changes speed, not results.
            seed: Seed for sampling. Drawn at random by default.
            device: A torch device. By default a GPU if there is one.
        """
        members = _load_models([models] if isinstance(models, str | Path) else models)
        untuned = None
        if word_penalty is None and not length_normalization:
            word_penalty, untuned = _default_word_penalty(members)
        system = System(
            members,
            [1.0] * len(members) if weights is None else weights,
            LengthScore(word_penalty or 0.0, length_normalization),
            Execution(_find_device(device), batch_size, fast, precision, prune, shortlist),
            averaging,
            secrets.randbits(32) if seed is None else seed % 2**63,
        )
        if decoder is None or isinstance(decoder, str):
            decoder = find_decoder(decoder, system)()
        elif not isinstance(decoder, Decoder):
            decoder = decoder(system)
        decoder.check(system, 1)
        return cls(system, decoder, untuned)

    def translate(self, lines: Iterable[str]) -> list[str]:
        """One translation for each line. A blank line gives an empty one."""
        return [entries[0].text for window in _windows(lines) for entries in self.decode(window, 1)]

    def n_best(self, lines: Iterable[str], n: int) -> list[list[Hypothesis]]:
        """Up to `n` hypotheses for each line, best first."""
        return [entries for window in _windows(lines) for entries in self.decode(window, n)]

    def decode(self, sources: Sequence[Source], n_best: int) -> list[list[Hypothesis]]:
        """One window of numbered lines."""
        self.decoder.check(self.system, n_best)
        if self._untuned and self.decoder.uses_word_penalty:
            log.warning(self._untuned)
            self._untuned = None
        worded = self._not_blank(sources)
        lists = self.decoder.decode(self.system, worded, n_best) if worded else []
        found = {source.line: entries[:n_best] for source, entries in zip(worded, lists, strict=True)}
        return [found.get(source.line) or [_BLANK] for source in sources]

    def score(self, sources: Sequence[str], targets: Sequence[str]) -> list[float]:
        """The natural logarithm of each target's probability, EOS included, under the models' ensemble."""
        check_aligned(["the source", "the target"], [len(sources), len(targets)])
        return [
            score
            for window in _windows(sources)
            for score in self.force(window, [targets[s.line] for s in window])
        ]

    def force(self, sources: Sequence[Source], targets: Sequence[str]) -> list[float]:
        """`score` for one window of numbered lines."""
        team = self.system.team()
        target_of = {source.line: target for source, target in zip(sources, targets, strict=True)}
        for line, target in target_of.items():
            check_line_length(target, f"target line {line + 1}")
        worded = self._not_blank(sources)
        scores = team.score_text(worded, [[target_of[source.line]] for source in worded]) if worded else []
        found = {source.line: score for source, (score,) in zip(worded, scores, strict=True)}
        # A blank source has one translation, the empty one.
        return [
            found[line] if line in found else -math.inf if team.target.rules.normalize(target) else 0.0
            for line, target in target_of.items()
        ]

    def tune(
        self,
        sources: Sequence[str],
        references: Sequence[str],
        length_ratio: float = DEFAULT_RATIO,
        maximize: MetricName | None = None,
    ) -> Trial:
        """Set the word penalty so that translations have `length_ratio` times the references' subwords.

        With `maximize`, set it and a reranker's feature weights for the highest BLEU or chrF instead.
        """
        check_aligned(["the source", "the reference"], [len(sources), len(references)])
        require_range("length_ratio", length_ratio, 0.1, 10)
        if maximize not in (None, *get_args(MetricName)):
            raise UserError(f"maximize must be bleu or chrf, got {maximize!r}")
        if not self.decoder.uses_word_penalty or self.system.length_score.exponent:
            setting = "length_normalization" if self.decoder.uses_word_penalty else self.decoder.name
            raise UserError(f"the word penalty has no effect with {setting}, so there is nothing to tune")
        target = self.decoder.target(self.system)
        lengths = list(map(len, target.encode(references)))
        worded = self._not_blank([Source(text, line) for line, text in enumerate(sources) if lengths[line]])
        if not worded:
            raise UserError("the dev set holds no sentence pair to tune on")
        reference_length = sum(lengths[source.line] for source in worded)
        self._untuned = None

        @without_line_notices()
        def decode(setting: Setting) -> list[list[Hypothesis]]:
            self._apply(setting)
            size = self.decoder.list_size
            return [entries for window in chunks(worded, WINDOW) for entries in self.decode(window, size)]

        if maximize is None:
            tuned = tune_word_penalty(lambda wp: decode(Setting(wp, {})), reference_length, length_ratio)
            self._apply(Setting(tuned.word_penalty, {}))
            return tuned
        weights = self.decoder.weights(self.system) if isinstance(self.decoder, Reranker) else {}
        metric = AdditiveScore(maximize, [references[source.line] for source in worded], target.rules)
        found, score, best = tune_for_score(
            decode, Setting(self.system.length_score.word_penalty, weights), metric
        )
        self._apply(found)
        return Trial(found.word_penalty, sum(len(entry.tokens) for entry in best) / reference_length, score)

    def place(self, device: torch.device, shared: bool) -> None:
        """Decode on `device`. With `shared`, every process of the group must make the same calls."""
        self.system = replace(
            self.system, execution=replace(self.system.execution, device=device, shared=shared)
        )

    def _apply(self, setting: Setting) -> None:
        self.system = replace(self.system, length_score=LengthScore(setting.word_penalty))
        if setting.weights and isinstance(self.decoder, Reranker):
            self.decoder = replace(self.decoder, feature_weights=setting.weights)

    def _not_blank(self, sources: Sequence[Source]) -> list[Source]:
        for source in sources:
            check_line_length(source.text, f"line {source.line + 1}")
        rules = self.system.models[0].text.source.rules
        return [source for source in sources if rules.normalize(source.text)]


def _windows(lines: Iterable[str]) -> Iterable[list[Source]]:
    if isinstance(lines, str):
        raise UserError("expected a list of lines, got one string: put it in a list")
    return chunks((Source(text, line) for line, text in enumerate(lines)), WINDOW)


def _load_models(models: Sequence[str | Path | Model]) -> list[Model]:
    require_range("the number of models", len(models), 1, MAX_MODELS)
    keys = [model if isinstance(model, Model) else Path(model).resolve() for model in models]
    loaded: dict[Path | Model, Model] = {}
    for key, model in zip(keys, models, strict=True):
        if key not in loaded:
            loaded[key] = model if isinstance(model, Model) else load_model(Path(model))
    for key, times in Counter(keys).items():
        if times > 1:
            log.warning(f"{loaded[key].name} is listed {times} times, and counts that often")
    return [loaded[key] for key in keys]


def _default_word_penalty(models: Sequence[Model]) -> tuple[float, str | None]:
    tuned = [model.word_penalty for model in models if model.word_penalty is not None]
    advice = "`mmnmt tune` finds the right one"
    if not tuned:
        return 0.0, f"no word penalty has been tuned for these weights, so it is 0: {advice}"
    if len(models) == 1:
        return tuned[0], None
    mean = fmean(tuned)
    return (
        mean,
        f"this combination is untuned, so the word penalty is its members' mean, {mean:.2f}: {advice}",
    )


def _find_device(name: str | None) -> torch.device:
    try:
        return torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError):
        raise UserError(f"device {name!r} is not available here: try cpu") from None
