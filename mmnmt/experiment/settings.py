"""What an experiment's YAML file holds."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from mmnmt.data.prepare import DEFAULT_MAX_LENGTH
from mmnmt.errors import MAX_BEAM_SIZE, MAX_MODELS, UserError, require_range
from mmnmt.evaluation.scores import MetricName
from mmnmt.text.languages import language_code
from mmnmt.text.pairs import Corpora, Pair, read_corpora
from mmnmt.tuning.length_ratio import LengthUnit
from mmnmt.tuning.tuner import Goal


@dataclass
class Download:
    """A file to fetch.

    Args:
        unpack: The address gives gzip, and the name and the sum are those of what it holds.
    """

    url: str
    sha256: str
    unpack: bool = False


@dataclass
class CorpusSettings:
    """The parallel text, and how to prepare it.

    Args:
        source_lang: Language code of the source.
        target_lang: Language code of the target.
        train: Corpora, each a source and a target file or one TSV file.
        dev: The same for the pairs that choose checkpoints, word penalties and the best system.
        test: The same for the pairs that are only reported on.
        folder: Where the files are, in place of downloading them. By default beside the config file.
        downloads: A url and a sha256 for each file name that is to be fetched.
        synthetic: Generate the demo's hospital sentences in place of reading files.
        credit: The corpus's origin and licence, for the report.
        pretokenized: As for prepare.
        vocab_size: As for prepare.
        joint_vocab: As for prepare.
        max_length: As for prepare.
        encoding: As for prepare.
        columns: As for prepare.
    """

    source_lang: str
    target_lang: str
    train: list[str | list[str]]
    dev: list[str | list[str]]
    test: list[str | list[str]]
    folder: str | None = None
    downloads: dict[str, Download] = field(default_factory=dict)
    synthetic: bool = False
    credit: str = ""
    pretokenized: bool = False
    vocab_size: int = 20_000
    joint_vocab: bool = False
    max_length: int = DEFAULT_MAX_LENGTH
    encoding: str = "utf-8"
    columns: list[int | str] | None = None

    @property
    def languages(self) -> tuple[str, str]:
        return self.source_lang, self.target_lang

    def read(self, corpora: Corpora, keep_long: bool = False) -> Iterator[Pair]:
        return read_corpora(corpora, self.encoding, keep_long, languages=self.languages, columns=self.columns)


@dataclass
class Student:
    """One left-to-right model that trains on the best system's translations of the training source.

    Args:
        model: Its config, or a pretrained model to fine-tune.
        fit: Options that override that.
        translations: How many of the teacher's best translations of each sentence it trains on.
        references: Train on the corpus's own translations as well.
    """

    model: str = "quick"
    fit: dict[str, Any] = field(default_factory=dict)
    translations: int = 1
    references: bool = False


@dataclass
class Settings:
    """An experiment.

    Args:
        title: The report's heading.
        model: The members' config, as for fit --config, or a pretrained model to fine-tune: its Hugging Face
            name, folder or checkpoint. With several, each direction's members take turns.
        r2l_model: The same for the r2l members, if they are to differ.
        fit: Options that override every config, such as {trainer: {max_epochs: 3}}.
        fit_for: Further options for single configs, by the name given in model.
        models_per_direction: Members to train for each of l2r and r2l.
        reverse_models: Target-to-source members, which join the largest reranker in a further system.
        ensemble_sizes: Of the ensembles, and of each half of the rerankers. By default 1, 2, 4 and so on.
        beam_size: Of every system.
        length_ratio: What each word penalty is tuned to. By default 0.99 in words, or 0.98 in subwords.
        length_unit: What that ratio counts: the words that BLEU counts, or subwords as in the paper.
        maximize: Tune every system's penalty and weights for dev BLEU or chrF instead. By default that is
            tried on the largest reranker alone.
        pool: Whether every reranker ranks the union of both directions' lists. By default that is tried on
            the largest alone.
        fast: Decode as predict --fast does.
        compile: Decode as predict --compile does.
        word_penalties: Where the word penalty figure is measured.
        parallel: Members to train at once. By default as many as have GPUs of their own, or one a core.
        student: Distil the best system into one model, as the last stage.
        plugins: Python files that register the networks that the configs name.
        wandb_project: Send the members' curves and the report's tables to this wandb project.
    """

    corpus: CorpusSettings
    title: str = "mmnmt experiment"
    model: str | list[str] = "quick"
    r2l_model: str | list[str] | None = None
    fit: dict[str, Any] = field(default_factory=dict)
    fit_for: dict[str, dict[str, Any]] = field(default_factory=dict)
    models_per_direction: int = 2
    reverse_models: int = 0
    ensemble_sizes: list[int] | None = None
    beam_size: int = 10
    length_ratio: float | None = None
    length_unit: LengthUnit = "words"
    maximize: MetricName | None = None
    pool: bool | None = None
    fast: bool = False
    compile: bool = False
    word_penalties: list[float] = field(default_factory=lambda: [0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2])
    parallel: int | None = None
    student: Student | None = None
    plugins: list[str] = field(default_factory=list)
    wandb_project: str | None = None

    def __post_init__(self) -> None:
        require_range("models_per_direction", self.models_per_direction, 1, MAX_MODELS // 2)
        require_range("reverse_models", self.reverse_models, 0, MAX_MODELS - 2 * self.models_per_direction)
        if self.reverse_models and len(set(map(language_code, self.corpus.languages))) == 1:
            raise UserError("reverse_models needs two languages, by which to tell such models from the rest")
        for option, direction in ("model", "l2r"), ("r2l_model", "r2l"):
            count = len(self.configs(direction))
            require_range(f"the number of configs in {option}", count, 1, self.models_per_direction)
        for name in self.fit_for.keys() - {*self.configs("l2r"), *self.configs("r2l")}:
            raise UserError(f"fit_for names {name}, which model does not list")
        require_range("beam_size", self.beam_size, 1, MAX_BEAM_SIZE)
        self.length_ratio = self.goal.ratio
        require_range("parallel", 1 if self.parallel is None else self.parallel, 1)
        for size in self.ensemble_sizes or []:
            require_range("an ensemble's size", size, 1, self.models_per_direction)
        if self.student:
            require_range("student.translations", self.student.translations, 1, self.beam_size)
        if not self.word_penalties:
            raise UserError("word_penalties is empty: give at least one")
        for penalty in self.word_penalties:
            require_range("a word penalty", penalty, 0, 100)

    @property
    def goal(self) -> Goal:
        return Goal(self.length_ratio, self.maximize, self.length_unit)

    def configs(self, direction: str) -> list[str]:
        names = self.r2l_model if direction == "r2l" and self.r2l_model is not None else self.model
        return [names] if isinstance(names, str) else names

    @property
    def sizes(self) -> list[int]:
        most = self.models_per_direction
        return sorted(
            {1, *(self.ensemble_sizes or [most, *(2**power for power in range(most.bit_length()))])}
        )
