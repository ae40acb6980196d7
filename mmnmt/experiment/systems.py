"""The systems that an experiment compares, and what is measured on each."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmnmt.evaluation.scores import AdditiveScore
from mmnmt.experiment.changes import reranking_changes
from mmnmt.experiment.gpus import decoding_device
from mmnmt.experiment.members import Member
from mmnmt.experiment.settings import Settings
from mmnmt.experiment.store import fingerprint, remembered, write_text
from mmnmt.experiment.text_files import Texts
from mmnmt.log import log, without_line_notices

if TYPE_CHECKING:
    from mmnmt.translator import Translator


@dataclass(frozen=True)
class Combination:
    """Some members as one system. torch is imported only if something about it is not yet measured."""

    name: str
    kind: str  # l2r, r2l, student, rerank, or a step on from that: reverse, pooled or tuned
    members: Sequence[Member]
    settings: Settings
    texts: Texts
    out: Path

    @property
    def folder(self) -> Path:
        slug = re.sub(r"[^\w+]+", "-", self.name.replace(" + ", "+"))
        return self.out / "systems" / f"{slug}-{self._fingerprint(asdict(self.settings.goal))}"

    @property
    def test_scores(self) -> Path:
        """The last file that `measure` writes."""
        return self.folder / f"test-{self.texts.test.fingerprint}.json"

    def measure(self) -> dict[str, Any]:
        """Tunes on dev, and then decodes test."""
        system_file, translations = self.folder / "system.yaml", self.test_scores.with_suffix(".txt")
        dev = remembered(self.folder / "dev.json", lambda: self._tune(system_file))
        test = remembered(self.test_scores, lambda: self._decode_test(dev, translations))
        return {
            "name": self.name,
            "kind": self.kind,
            "models": len(self.members),
            "configs": " and ".join(dict.fromkeys(member.config for member in self.members)),
            **dev,
            **test,
            "system_file": system_file.relative_to(self.out).as_posix(),
            "translations": translations.relative_to(self.out).as_posix(),
        }

    def pooled(self) -> "Combination":
        settings = replace(self.settings, pool=True)
        return replace(self, name=f"{self.name}, pooled", kind="pooled", settings=settings)

    def with_tuned_weights(self) -> "Combination":
        settings = replace(self.settings, maximize="bleu")
        return replace(self, name=f"{self.name}, tuned weights", kind="tuned", settings=settings)

    @without_line_notices()
    def score_on_dev(self, word_penalty: float) -> dict[str, float]:
        """BLEU and length ratio."""
        dev, setting = self.texts.dev, {"word_penalty": word_penalty}
        path = self.out / "sweeps" / f"{self.name}-{self._fingerprint(setting)}.json"
        return remembered(
            path, lambda: setting | dev.evaluator().bleu(self.load(setting).translate(dev.sources))
        )

    def load(self, tuned: Mapping[str, Any]) -> "Translator":
        """`tuned` holds the word penalty, and any feature weights."""
        from mmnmt.decoding.decoder import find_decoder
        from mmnmt.translator import Translator

        options = {"beam_size": self.settings.beam_size, **self._decoder_options}
        if tuned.get("feature_weights"):
            options["feature_weights"] = tuned["feature_weights"]
        return Translator.load(
            [member.checkpoint for member in self.members],
            lambda system: find_decoder(None, system)(**options),
            word_penalty=tuned["word_penalty"],
            fast=self.settings.fast,
            compile=self.settings.compile,
            device=decoding_device(),
            source_lang=self.settings.corpus.source_lang,
        )

    @property
    def reranks(self) -> bool:
        return any(member.kind != self.members[0].kind for member in self.members)

    @property
    def _decoder_options(self) -> dict[str, Any]:
        return {"pool": True} if self.settings.pool and self.reranks else {}

    def _fingerprint(self, setting: Mapping[str, Any]) -> str:
        weights = [member.checksum for member in self.members]
        decoding = self.settings.beam_size, self.settings.fast, setting, *self._decoder_options
        return fingerprint(weights, self.texts.dev.fingerprint, *decoding)

    @without_line_notices()
    def _tune(self, path: Path) -> dict[str, Any]:
        from mmnmt.system_file import format_system, relative_to

        dev, translator = self.texts.dev, self.load({"word_penalty": 0})
        tuned = translator.tune(dev.sources, dev.references, **asdict(self.settings.goal))
        options = {
            "fast": self.settings.fast,
            "plugins": relative_to([*map(Path, self.settings.plugins)], path),
            "source_lang": self.members[-1].kind == "reverse" and self.settings.corpus.source_lang,
        }
        write_text(path, format_system(translator, tuned, path, {k: v for k, v in options.items() if v}))
        log.info(f"{self.name}: {tuned.describe(self.settings.goal)}")
        return {
            "word_penalty": tuned.word_penalty,
            "dev_length_ratio": tuned.length_ratio,
            "dev_bleu": tuned.bleu,
            "feature_weights": tuned.weights,
        }

    def _decode_test(self, tuned: Mapping[str, Any], path: Path) -> dict[str, Any]:
        test, translator = self.texts.test, self.load(tuned)
        log.info(f"{self.name} translates the test set")
        with without_line_notices():  # loads the weights and warms up before the clock starts
            translator.translate(test.sources[:200])
        began = time.perf_counter()
        lists = translator.n_best(test.sources, translator.decoder.list_size(translator.system))
        seconds = time.perf_counter() - began
        translations = [entries[0].text for entries in lists]
        write_text(path, "".join(line + "\n" for line in translations))
        scores = asdict(test.evaluator().score(translations))
        del scores["paper_bleu"]
        if self.reranks:
            scores["changes"] = reranking_changes(test, lists, tuned["word_penalty"])
        bleu = AdditiveScore("bleu", test.references, translator.decoder.target(translator.system))
        oracle = bleu.oracle([[entry.text for entry in entries] for entries in lists])
        return {**scores, "oracle_bleu": oracle, "sentences_per_second": len(lists) / seconds}


def plan_systems(members: Sequence[Member], settings: Settings, texts: Texts, out: Path) -> list[Combination]:
    """By number of models, so that a reranker stands beside the ensembles of its total size."""
    combine, sizes = partial(Combination, settings=settings, texts=texts, out=out), settings.sizes
    l2r, r2l, reverse = ([m for m in members if m.kind == kind] for kind in ("l2r", "r2l", "reverse"))
    systems = [combine(member.name, member.kind, [member]) for member in l2r + r2l]
    for direction, own in ("l2r", l2r), ("r2l", r2l):
        systems += [combine(name, direction, group) for name, group in _ensembles(own, sizes)]
    pretrained = [member for member in members if member.is_pretrained]
    rerankers = {f"reranking {size} + {size}": members[: 2 * size] for size in sizes}
    has_both_directions = len({member.kind for member in pretrained}) == 2
    if has_both_directions and pretrained not in rerankers.values() and len(pretrained) < 2 * sizes[-1]:
        rerankers["reranking, pretrained alone"] = pretrained
    systems += [combine(name, "rerank", own) for name, own in rerankers.items()]
    if reverse:
        largest = f"reranking {sizes[-1]} + {sizes[-1]}"
        systems.append(combine(f"{largest}, with reverse", "reverse", [*rerankers[largest], *reverse]))
    return sorted(systems, key=lambda system: len(system.members))


def _ensembles(members: Sequence[Member], sizes: Sequence[int]) -> Iterator[tuple[str, list[Member]]]:
    """Of one direction's members, by name. Only those with one vocabulary can form one."""
    corpora = dict.fromkeys(member.corpus for member in members)
    for corpus in corpora:
        own = [member for member in members if member.corpus == corpus]
        wanted = {*sizes, *(2 * size for size in sizes), *([len(own)] if len(corpora) > 1 else [])}
        for size in sorted(size for size in wanted if 1 < size <= len(own)):
            first = f" from {own[0].name}" if len(corpora) > 1 else ""
            yield f"{own[0].kind} ensemble of {size}{first}", own[:size]
