"""Text in, text out: the Python interface, and what the commands call."""

import math
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from statistics import fmean

import torch

from mmnmt.checkpoint import load_model
from mmnmt.decoding import Decoder, Hypothesis, Source, System
from mmnmt.decoding.decoder import find_decoder
from mmnmt.decoding.execution import Execution
from mmnmt.decoding.joining import best_joins
from mmnmt.decoding.length import LengthScore
from mmnmt.decoding.rescoring import Reranker
from mmnmt.decoding.team import check_lengths
from mmnmt.errors import MAX_LINE_SUBWORDS, MAX_MODELS, UserError, require_range
from mmnmt.evaluation.scores import MetricName
from mmnmt.log import log, without_line_notices
from mmnmt.networks.ensemble import Averaging
from mmnmt.networks.model import Model
from mmnmt.networks.packed import Precision
from mmnmt.text.characters import is_blank
from mmnmt.text.languages import is_written_as, refuse_swapped
from mmnmt.text.lines import check_aligned, check_line_length, chunks
from mmnmt.text.sentences import split_sentences
from mmnmt.tuning.length_ratio import LengthUnit
from mmnmt.tuning.mert import Setting
from mmnmt.tuning.tuner import Goal, Trial, tune

WINDOW = 2_000  # lines that are sorted by length together

_BLANK = Hypothesis("", (), 0.0, {"length": 0}, 0.0)


class Translator:
    def __init__(
        self, system: System, decoder: Decoder, untuned: str | None = None, split_sentences: bool = True
    ) -> None:
        """`load` is the usual way to make one. `untuned` is a notice to give when it first translates."""
        self.system, self.decoder, self._untuned = system, decoder, untuned
        self.split_sentences = split_sentences
        self._calls = count()
        self._has_doubted_input = False

    @classmethod
    def load(
        cls,
        models: str | Path | Iterable[str | Path | Model],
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
        split_sentences: bool = True,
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
            split_sentences: Translate the sentences of a line of raw text apart, and join the results.
        """
        members = _load_models([models] if isinstance(models, str | Path) else list(models))
        untuned = None
        if word_penalty is None and not length_normalization:
            word_penalty, untuned = _default_word_penalty(members)
        system = System(
            members,
            [1.0] * len(members) if weights is None else list(weights),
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
        return cls(system, decoder, untuned, split_sentences)

    def translate(self, lines: Iterable[str]) -> list[str]:
        """One translation for each line. A blank line gives an empty one."""
        return [entries[0].text for entries in self.n_best(lines, 1)]

    def n_best(self, lines: Iterable[str], n: int) -> list[list[Hypothesis]]:
        """Up to `n` hypotheses for each line, best first."""
        sources = _numbered(_as_lines(lines, "the source"))
        self.check(sources)
        # Each call's samples have noise of their own, and a seed repeats the whole series.
        system = replace(self.system, seed=(self.system.seed + next(self._calls) * 2**32) % 2**63)
        return [entries for window in chunks(sources, WINDOW) for entries in self.decode(window, n, system)]

    def decode(
        self, sources: Sequence[Source], n_best: int, system: System | None = None
    ) -> list[list[Hypothesis]]:
        """One window of numbered lines."""
        system = system or self.system
        self.decoder.check(system, n_best)
        if self._untuned and self.decoder.uses_word_penalty:
            log.warning(self._untuned)
            self._untuned = None
        self._doubt_input([source.text for source in sources[:200]])
        by_line = list(map(self._sentences, sources))
        sentences = [sentence for own in by_line for sentence in own]
        lists = iter(self.decoder.decode(system, sentences, n_best) if sentences else [])
        separator = " " if self.decoder.target(system).rules.spaced else ""
        return [
            best_joins([next(lists) for _ in own] or [[]], separator, n_best) or [_BLANK] for own in by_line
        ]

    def check(self, sources: Iterable[Source], whole: bool = False, side: str = "source") -> None:
        """Refuse a line past the limits now, so that it cannot throw away the work on the lines before it."""
        sides = {getattr(model.text, side).json: getattr(model.text, side) for model in self.system.models}
        for source in sources:
            if len(source.text.encode(errors="replace")) > MAX_LINE_SUBWORDS / 4:  # else it cannot be
                check_line_length(source.text, f"{side} line {source.line + 1}")
                parts = [source] if whole else self._sentences(source)
                for own in sides.values():
                    check_lengths(parts, list(map(len, own.encode(part.text for part in parts))), side)

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        """The natural logarithm of each target's probability, EOS included, under the models' ensemble."""
        sources, targets = _as_pairs(sources, targets, "the target")
        self.check(_numbered(sources), whole=True)
        self.check(_numbered(targets), whole=True, side="target")
        windows = zip(chunks(_numbered(sources), WINDOW), chunks(targets, WINDOW), strict=True)
        return [score for window in windows for score in self.force(*window)]

    def force(self, sources: Sequence[Source], targets: Sequence[str]) -> list[float]:
        """`score` for one window of numbered lines."""
        self._doubt_input([source.text for source in sources[:200]])
        pairs = list(zip(sources, targets, strict=True))
        kept = [(source, [target]) for source, target in pairs if not is_blank(source.text)]
        scores = iter(self.system.team().score_text(*zip(*kept, strict=True)) if kept else [])
        # A blank source has one translation, the empty one.
        return [
            (0.0 if is_blank(target) else -math.inf) if is_blank(source.text) else next(scores)[0]
            for source, target in pairs
        ]

    def tune(
        self,
        sources: Iterable[str],
        references: Iterable[str],
        length_ratio: float | None = None,
        maximize: MetricName | None = None,
        length_unit: LengthUnit = "words",
    ) -> Trial:
        """Set the word penalty so that translations have `length_ratio` times the references' length.

        With `maximize`, set it and a reranker's feature weights for the highest BLEU or chrF instead.
        """
        goal = Goal(length_ratio, maximize, length_unit)
        if not self.decoder.uses_word_penalty or self.system.length_score.exponent:
            setting = "length_normalization" if self.decoder.uses_word_penalty else self.decoder.name
            raise UserError(f"the word penalty has no effect with {setting}, so there is nothing to tune")
        sources, references = _as_pairs(sources, references, "the reference")
        target = self.decoder.target(self.system)
        (source_lang,) = set(self.system.models[0].text.languages) - {target.language} or {target.language}
        refuse_swapped(zip(sources, references, strict=True), source_lang, target.language, "the dev set")
        dev = [s for s in _numbered(sources) if not is_blank(s.text) and not is_blank(references[s.line])]
        if not dev:
            raise UserError("the dev set holds no sentence pair to tune on")
        self.check(dev)
        self._untuned = None

        @without_line_notices()
        def decode(setting: Setting) -> list[list[Hypothesis]]:
            self._apply(setting)
            size = self.decoder.list_size if maximize else 1
            return [entries for window in chunks(dev, WINDOW) for entries in self.decode(window, size)]

        weights = self.decoder.weights(self.system) if maximize and isinstance(self.decoder, Reranker) else {}
        tuned = tune(decode, [references[source.line] for source in dev], target, weights, goal)
        self._apply(Setting(tuned.word_penalty, tuned.weights))
        return tuned

    def place(self, device: torch.device, shared: bool) -> None:
        """Decode on `device`. With `shared`, every process of the group must make the same calls."""
        self.system = replace(
            self.system, execution=replace(self.system.execution, device=device, shared=shared)
        )

    def _apply(self, setting: Setting) -> None:
        self.system = replace(self.system, length_score=LengthScore(setting.word_penalty))
        if setting.weights and isinstance(self.decoder, Reranker):
            self.decoder = replace(self.decoder, feature_weights=setting.weights)

    def _sentences(self, source: Source) -> list[Source]:
        """None for a blank line."""
        check_line_length(source.text, f"line {source.line + 1}")
        rules = self.system.models[0].text.source.rules
        if is_blank(source.text):
            return []
        if rules.pretokenized or self.decoder.needs_whole_lines or not self.split_sentences:
            return [source]
        return [
            Source(text, source.line)
            for text in split_sentences(rules.normalize(source.text), rules.language)
        ]

    def _doubt_input(self, lines: Sequence[str]) -> None:
        """Say once if the lines are in another form than the training text, which ruins a translation."""
        text, lines = self.system.models[0].text, [line for line in lines if not is_blank(line)]
        if self._has_doubted_input or len({model.text.languages for model in self.system.models}) > 1:
            return
        if 2 * sum(map(text.source.is_segmented_otherwise, lines)) > len(lines):
            form = "tokens parted by spaces" if text.pretokenized else "raw text, not tokens"
        elif len(lines) > 1 and self.decoder.name != "rerank" and is_written_as(lines, *text.languages[::-1]):
            form = f"in {text.languages[0]}"
        else:
            return
        self._has_doubted_input = True
        log.warning(f"the input does not look like the model's training text, which was {form}")


def _as_lines(lines: Iterable[str], what: str) -> list[str]:
    # A table would give its column names, and a string its letters.
    if isinstance(lines, str | bytes) or not isinstance(lines, Iterable) or getattr(lines, "ndim", 1) != 1:
        raise UserError(f"{what} must be a list of lines, got {type(lines).__name__}: put its text in a list")
    lines = list(lines)
    for number, line in enumerate(lines, 1):
        if not isinstance(line, str):
            raise UserError(f"{what}, line {number}: expected a string, got {line!r:.40}")
    return lines


def _as_pairs(sources: Iterable[str], others: Iterable[str], what: str) -> tuple[list[str], list[str]]:
    sources, others = _as_lines(sources, "the source"), _as_lines(others, what)
    check_aligned(["the source", what], [len(sources), len(others)])
    return sources, others


def _numbered(lines: Iterable[str]) -> list[Source]:
    return [Source(text, line) for line, text in enumerate(lines)]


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
