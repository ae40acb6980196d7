"""Text in, text out: the Python interface, and what the commands call."""

import math
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, count
from pathlib import Path
from statistics import fmean

import torch

from mmnmt.checkpoint import load_model
from mmnmt.decoding import Decoder, Hypothesis, ListRerank, Source, System, best_first
from mmnmt.decoding.decoder import find_decoder
from mmnmt.decoding.joining import best_joins
from mmnmt.decoding.model import Model
from mmnmt.decoding.system import languages_of
from mmnmt.decoding.team import check_lengths
from mmnmt.errors import MAX_LINE_SUBWORDS, MAX_MODELS, UserError, require_range
from mmnmt.evaluation.scores import MetricName
from mmnmt.log import log, without_line_notices
from mmnmt.pretrained.language_model import LanguageModel
from mmnmt.runtime.execution import Execution
from mmnmt.runtime.packed import Precision
from mmnmt.search.ensemble import Averaging
from mmnmt.search.length import LengthScore
from mmnmt.text.characters import is_blank
from mmnmt.text.input_checks import as_lines, as_pairs, unlike_training_text
from mmnmt.text.languages import has_spaces, refuse_swapped
from mmnmt.text.lines import check_line_length, chunks
from mmnmt.text.sentences import LIST_NUMBER, source_sentences
from mmnmt.tuning.length_ratio import LengthUnit
from mmnmt.tuning.mert import Setting
from mmnmt.tuning.tuner import Goal, Trial, tune

WINDOW = 2_000  # lines that are sorted by length together

Decode = Callable[[Sequence[Source], int], list[list[Hypothesis]]]


class Translator:
    def __init__(
        self, system: System, decoder: Decoder, split_sentences: bool = True, untuned: str | None = None
    ) -> None:
        """`load` is the usual way to make one. `untuned` is a notice to give when it first translates."""
        self.system, self.decoder, self.split_sentences = system, decoder, split_sentences
        self._untuned, self._has_doubted_input = untuned, False
        self._calls = count()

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
        source_lang: str | None = None,
        stack: bool | None = None,
        language_model: str | None = None,
        compile: bool = False,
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
            shortlist: Consider only the target subwords that go with the sentence's source subwords.
            batch_size: Sentences decoded together. It changes speed, not results.
            seed: Seed for sampling. Drawn at random by default.
            device: A torch device. By default a GPU if there is one.
            split_sentences: Translate the sentences of a line of raw text apart, and join the results.
            source_lang: The source's language. Needed only with target-to-source models, which rescore.
            stack: Run an ensemble's members of one shape as one network. By default, except on a CPU.
            language_model: A causal model to rerank with, as the feature lm: a Hugging Face name or a folder.
            compile: Run each network's step as compiled code. The first use of a shape of model builds it.
        """
        members = load_models([models] if isinstance(models, str | Path) else list(models))
        for model, times in Counter(members).items():
            if times > 1:
                log.warning(f"{model.name} is listed {times} times, and counts that often")
        untuned = None
        if word_penalty is None and not length_normalization:
            word_penalty, untuned = _default_word_penalty(members, source_lang)
        system = System(
            members,
            [1.0] * len(members) if weights is None else list(weights),
            LengthScore(word_penalty or 0.0, length_normalization),
            Execution(_find_device(device), batch_size, fast, precision, prune, shortlist, stack, compile),
            averaging,
            secrets.randbits(32) if seed is None else seed % 2**63,
            source_lang,
        )
        if language_model:
            system = replace(system, scorers={"lm": LanguageModel(language_model, system.execution.device)})
        if decoder is None or isinstance(decoder, str):
            decoder = find_decoder(decoder, system)()
        elif not isinstance(decoder, Decoder):
            decoder = decoder(system)
        decoder.check(system, 1)
        return cls(system, decoder, split_sentences, untuned)

    def translate(self, lines: Iterable[str]) -> list[str]:
        """One translation for each line. A blank line gives an empty one."""
        return [entries[0].text for entries in self.n_best(lines, 1)]

    def n_best(self, lines: Iterable[str], n: int) -> list[list[Hypothesis]]:
        """Up to `n` hypotheses for each line, best first."""
        sources = [Source(text, line) for line, text in enumerate(as_lines(lines, "the source"))]
        return self.next_call()(self.checked(sources), n)

    def next_call(self) -> Decode:
        """`decode` with fresh noise for its samples. A seed repeats the whole series."""
        seed = (self.system.seed + next(self._calls) * 2**32) % 2**63
        return partial(self._decode, replace(self.system, seed=seed))

    def decode(self, sources: Sequence[Source], n_best: int) -> list[list[Hypothesis]]:
        """`n_best` for lines that the caller has numbered."""
        return self._decode(self.system, sources, n_best)

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        """The natural logarithm of each target's probability, EOS included.

        Under several teams, such as both directions, it is their weighted mean, as in reranking.
        """
        scorer, pairs = self.scorer(), as_pairs(sources, targets, "the target")
        given = scorer.checked([Source(s, line, [Hypothesis(t)]) for line, (s, t) in enumerate(pairs)])
        return [entries[0].total for entries in scorer.decode(given, 1)]

    def scorer(self) -> "Translator":
        """The same models, ranking each `Source`'s own candidates with no word penalty."""
        decoder = ListRerank(feature_weights=self.decoder.weights(self.system))
        return Translator(replace(self.system, length_score=LengthScore()), decoder)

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
        pairs = as_pairs(sources, references, "the reference")
        dev = [(Source(source, line), reference) for line, (source, reference) in enumerate(pairs)]
        return self.tune_on(dev, Goal(length_ratio, maximize, length_unit), self.decode)

    def tune_on(self, dev: Sequence[tuple[Source, str]], goal: Goal, decode: Decode) -> Trial:
        """`decode` has this translator decode some lines, itself or under a Trainer."""
        if not self.decoder.uses_word_penalty or self.system.length_score.exponent:
            setting = "length_normalization" if self.decoder.uses_word_penalty else self.decoder.name
            raise UserError(f"the word penalty has no effect with {setting}, so there is nothing to tune")
        dev = [pair for pair in dev if not is_blank(pair[0].text) and not is_blank(pair[1])]
        if not dev:
            raise UserError("the dev set holds no sentence pair to tune on")
        refuse_swapped(
            ((source.text, target) for source, target in dev), *self.system.languages, "the dev set"
        )
        sources = self.checked([source for source, _ in dev])
        self._untuned = None
        if self.system.scorers and not goal.maximize:  # their weights have no good default
            goal = replace(goal, maximize="bleu")

        @without_line_notices()
        def decode_at(setting: Setting) -> list[list[Hypothesis]]:
            self._apply(setting)
            return decode(sources, self.decoder.list_size(self.system) if goal.maximize else 1)

        weights = self.decoder.weights(self.system) if goal.maximize else {}
        references, self.system = [reference for _, reference in dev], replace(self.system, known_scores={})
        try:
            tuned = tune(decode_at, references, self.decoder.target(self.system), weights, goal)
        finally:
            self.system = replace(self.system, known_scores=None)
        self._apply(Setting(tuned.word_penalty, tuned.weights))
        return tuned

    def checked(self, sources: list[Source]) -> list[Source]:
        """Refuse a line past the limits now, so that it cannot throw away the work on the lines before it."""
        for source in sources:
            if _is_long(source.text):
                self._check_lengths(
                    [own for own in self._sentences(source) if isinstance(own, Source)], "source"
                )
            if targets := [Source(own.text, source.line) for own in source.candidates if _is_long(own.text)]:
                self._check_lengths(targets, "target")
        return sources

    def place(self, device: torch.device, shared: bool = False) -> None:
        """Decode on `device`. With `shared`, every process of the group must make the same calls."""
        execution = replace(self.system.execution, device=device, shared=shared)
        self.system = replace(self.system, execution=execution)

    def _decode(self, system: System, sources: Sequence[Source], n_best: int) -> list[list[Hypothesis]]:
        self.decoder.check(system, n_best)
        self._give_notices(sources)
        separator, results = " " if has_spaces(system.languages[1]) else "", []
        for window in chunks(sources, WINDOW):
            by_line = list(map(self._sentences, window))
            sentences = [own for own in chain(*by_line) if isinstance(own, Source)]
            lists = iter(self.decoder.decode(system, sentences, n_best) if sentences else [])
            for source, parts in zip(window, by_line, strict=True):
                found = [next(lists) if isinstance(part, Source) else [part] for part in parts]
                results.append(
                    best_joins(found or [[]], separator, n_best) or _of_blank_line(source)[:n_best]
                )
        return results

    def _sentences(self, source: Source) -> Sequence[Source | Hypothesis]:
        """A blank line has none. A list's number is its own translation."""
        check_line_length(source.text, f"line {source.line + 1}")
        if is_blank(source.text):
            return []
        if (
            self.decoder.needs_whole_lines
            or not self.split_sentences
            or self.system.models[0].text.pretokenized
        ):
            return [source]
        sentences = source_sentences(source.text, self.system.languages[0])
        return [
            Hypothesis(own, features={"length": 0})
            if LIST_NUMBER.fullmatch(own)
            else Source(own, source.line)
            for own in sentences
        ]

    def _check_lengths(self, lines: Sequence[Source], side: str) -> None:
        for line in lines:
            check_line_length(line.text, f"{side} line {line.line + 1}")
        for tokenizer in self.system.tokenizers(side == "target"):
            check_lengths(
                lines, map(len, tokenizer.encode(line.text for line in lines)), side, self.system.models
            )

    def _give_notices(self, sources: Sequence[Source]) -> None:
        """Each is given once."""
        if self._untuned and self.decoder.uses_word_penalty:
            log.warning(self._untuned)
            self._untuned = None
        lines, tokenizer = [source.text for source in sources[:200]], self.system.tokenizers(0)[0]
        if not self._has_doubted_input and (form := unlike_training_text(lines, tokenizer)):
            log.warning(f"the input does not look like the model's training text, which was {form}")
            self._has_doubted_input = True

    def _apply(self, setting: Setting) -> None:
        self.system = replace(self.system, length_score=LengthScore(setting.word_penalty))
        if setting.weights:
            self.decoder = replace(self.decoder, feature_weights=setting.weights)  # type: ignore[call-arg]


def _of_blank_line(source: Source) -> list[Hypothesis]:
    """A blank line has one translation, the empty one."""
    given = (own.rescored(0.0 if is_blank(own.text) else -math.inf, {}) for own in source.candidates)
    return best_first(given) or [Hypothesis("", features={"length": 0})]


def _is_long(text: str) -> bool:
    """Whether it may be past the limit of subwords. Even in bytes and marks, a shorter text is not."""
    return len(text.encode(errors="replace")) > MAX_LINE_SUBWORDS / 4


def load_models(models: Sequence[str | Path | Model]) -> list[Model]:
    require_range("the number of models", len(models), 1, MAX_MODELS)
    keys = [model if isinstance(model, Model) else Path(model).resolve() for model in models]
    loaded: dict[Path | Model, Model] = {}
    for key, model in zip(keys, models, strict=True):
        if key not in loaded:
            loaded[key] = model if isinstance(model, Model) else load_model(Path(model))
    return [loaded[key] for key in keys]


def _default_word_penalty(models: Sequence[Model], source_lang: str | None) -> tuple[float, str | None]:
    languages = languages_of(models, source_lang)
    forward = [model for model in models if model.text.languages == languages]
    tuned = [model.word_penalty for model in forward if model.word_penalty is not None]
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
        return torch.empty(0, device=name or torch.accelerator.current_accelerator(True) or "cpu").device
    except (RuntimeError, AssertionError, ImportError):
        raise UserError(f"device {name!r} is not available here: try cpu") from None
