"""The systems that an experiment compares, and what is measured on each."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmnmt.evaluation.scores import AdditiveScore, Evaluator
from mmnmt.experiment.members import Member
from mmnmt.experiment.settings import Settings
from mmnmt.experiment.store import fingerprint, remembered, sha256, write_text
from mmnmt.experiment.text_files import Split, Texts
from mmnmt.log import log, without_line_notices

if TYPE_CHECKING:
    from mmnmt.translator import Translator


@dataclass(frozen=True)
class Plan:
    name: str
    kind: str  # l2r, r2l, rerank or student
    members: Sequence[Member]
    fast: bool = False  # whatever the experiment's setting


def plan_systems(members: Sequence[Member], sizes: Sequence[int]) -> list[Plan]:
    """By number of models, so that a reranker stands beside the ensembles of its total size."""
    plans = [
        Plan(member.name, member.direction, [member]) for member in sorted(members, key=lambda m: m.direction)
    ]
    for size in sorted({*sizes, *(2 * size for size in sizes if 4 * size <= len(members))}):
        for direction in ("l2r", "r2l") if size > 1 else ():
            own = [member for member in members if member.direction == direction]
            plans.append(Plan(f"{direction} ensemble of {size}", direction, own[:size]))
    plans += [Plan(f"reranking {size} + {size}", "rerank", members[: 2 * size]) for size in sizes]
    return sorted(plans, key=lambda plan: len(plan.members))


class Bench:
    """Measures systems, or recalls what was measured. torch is imported only if something is new."""

    def __init__(self, settings: Settings, texts: Texts, out: Path) -> None:
        self.settings, self.texts, self.out = settings, texts, out
        self._sha256 = cache(sha256)

    def measure(self, plan: Plan) -> dict[str, Any]:
        """Tunes on dev, and then decodes test."""
        slug = re.sub(r"[^\w+]+", "-", plan.name.replace(" + ", "+"))
        goal = asdict(self.settings.goal)
        folder = self.out / "systems" / f"{slug}-{self._fingerprint(plan, goal)}"
        dev = remembered(folder / "dev.json", lambda: self._tune(plan, folder))
        test_path = folder / f"test-{self.texts.test.fingerprint}.json"
        test = remembered(test_path, lambda: self._decode_test(plan, self.load(plan, dev), test_path))
        files = {"system_file": folder / "system.yaml", "translations": test_path.with_suffix(".txt")}
        paths = {name: path.relative_to(self.out).as_posix() for name, path in files.items()}
        configs = " and ".join(dict.fromkeys(member.config for member in plan.members))
        described = {"name": plan.name, "kind": plan.kind, "models": len(plan.members), "configs": configs}
        return described | dev | test | paths

    @without_line_notices()
    def sweep(self, plan: Plan) -> list[dict[str, float]]:
        """BLEU and length ratio on dev at each word penalty."""
        dev = self.texts.dev

        def at(word_penalty: float) -> dict[str, float]:
            translations = self.load(plan, {"word_penalty": word_penalty}).translate(dev.sources)
            return {"word_penalty": word_penalty, **self._dev_evaluator.bleu(translations)}

        return [
            remembered(
                self.out
                / "sweeps"
                / f"{plan.name}-{self._fingerprint(plan, {'word_penalty': penalty})}.json",
                partial(at, penalty),
            )
            for penalty in sorted(map(float, self.settings.word_penalties))
        ]

    def _fingerprint(self, plan: Plan, setting: Mapping[str, Any]) -> str:
        weights = [self._sha256(member.checkpoint) for member in plan.members]
        return fingerprint(
            weights,
            self.texts.dev.fingerprint,
            self.settings.beam_size,
            self._is_fast(plan),
            setting,
            *self._decoder_options(plan),
        )

    def _is_fast(self, plan: Plan) -> bool:
        return plan.fast or self.settings.fast

    def _decoder_options(self, plan: Plan) -> dict[str, Any]:
        return {"pool": True} if self.settings.pool and plan.kind == "rerank" else {}

    def load(self, plan: Plan, tuned: Mapping[str, Any]) -> "Translator":
        """`tuned` holds the word penalty, and any feature weights."""
        from mmnmt.decoding import System
        from mmnmt.decoding.decoder import find_decoder
        from mmnmt.translator import Translator

        options = {"beam_size": self.settings.beam_size, **self._decoder_options(plan)}
        if tuned.get("feature_weights"):
            options["feature_weights"] = tuned["feature_weights"]

        def decoder(system: System) -> Any:
            return find_decoder(None, system)(**options)

        checkpoints = [member.checkpoint for member in plan.members]
        return Translator.load(
            checkpoints, decoder, word_penalty=tuned["word_penalty"], fast=self._is_fast(plan)
        )

    @without_line_notices()
    def _tune(self, plan: Plan, folder: Path) -> dict[str, Any]:
        from mmnmt.system_file import format_system, relative_to

        dev, path = self.texts.dev, folder / "system.yaml"
        translator = self.load(plan, {"word_penalty": 0})
        tuned = translator.tune(dev.sources, dev.references, **asdict(self.settings.goal))
        options = {
            "fast": self._is_fast(plan),
            "plugins": relative_to([*map(Path, self.settings.plugins)], path),
        }
        write_text(path, format_system(translator, tuned, path, {k: v for k, v in options.items() if v}))
        log.info(f"{plan.name}: {tuned.describe(self.settings.goal)}")
        return {
            "word_penalty": tuned.word_penalty,
            "dev_length_ratio": tuned.length_ratio,
            "dev_bleu": tuned.bleu,
            "feature_weights": tuned.weights,
        }

    def _decode_test(self, plan: Plan, translator: "Translator", path: Path) -> dict[str, Any]:
        from mmnmt.experiment.changes import reranking_changes

        test = self.texts.test
        translator.translate(test.sources[:200])  # loads the weights and warms up before the clock starts
        began = time.perf_counter()
        lists = translator.n_best(test.sources, translator.decoder.list_size(translator.system))
        seconds = time.perf_counter() - began
        translations = [entries[0].text for entries in lists]
        write_text(path.with_suffix(".txt"), "".join(line + "\n" for line in translations))
        scores = asdict(self.test_evaluator.score(translations))
        del scores["paper_bleu"]
        if plan.kind == "rerank":
            scores["changes"] = reranking_changes(test, lists, translator.system.length_score.word_penalty)
        bleu = AdditiveScore("bleu", test.references, translator.system.models[0].text.target)
        oracle = bleu.oracle([[entry.text for entry in entries] for entries in lists])
        return {**scores, "oracle_bleu": oracle, "sentences_per_second": len(lists) / seconds}

    @cached_property
    def _dev_evaluator(self) -> Evaluator:
        return self._evaluator(self.texts.dev)

    @cached_property
    def test_evaluator(self) -> Evaluator:
        return self._evaluator(self.texts.test)

    def _evaluator(self, split: Split) -> Evaluator:
        return Evaluator(
            [split.references], self.settings.corpus.target_lang, self.settings.corpus.pretokenized
        )
