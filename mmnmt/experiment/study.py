"""The experiment from end to end."""

import shlex
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from mmnmt.errors import UserError, require_range
from mmnmt.experiment import training
from mmnmt.experiment.gpus import Task, spread_over_gpus
from mmnmt.experiment.members import Member, plan_members, start_and_corpus
from mmnmt.experiment.settings import Settings
from mmnmt.experiment.store import fingerprint, remembered, write_json
from mmnmt.experiment.student import distilled_corpus
from mmnmt.experiment.systems import Combination, plan_systems
from mmnmt.experiment.text_files import Texts
from mmnmt.text.lines import read_lines

RESULTS_VERSION = 2
_OWN_FILES = "results.json", "report.html", "figures"
_SAMPLES = 5


def run_member(settings: Settings, beside_config: Path, out: Path, index: int) -> Member:
    """Train one member alone, as a task of a cluster's array does."""
    require_range("member", index, 0, 2 * settings.models_per_direction + settings.reverse_models - 1)
    member = _plan(settings, beside_config, out)[1][index]
    training.train([member], 1)
    return member


def run_study(settings: Settings, beside_config: Path, out: Path, set_up_worker: Task) -> dict[str, Any]:
    """Do whatever is not yet done, write the report, and give what results.json holds.

    `set_up_worker` is called in each process that decodes on a GPU of its own.
    """
    from mmnmt.experiment.report import write_report

    texts, members = _plan(settings, beside_config, out)
    training.train(members, settings.parallel)
    combinations = plan_systems(members, settings, texts, out)
    systems = _measure(combinations, set_up_worker)
    # The largest reranker goes on step by step, and keeps a step only if that gains on dev.
    leader = max(combinations[::-1], key=lambda system: (system.reranks, len(system.members)))
    steps = [Combination.pooled] if settings.pool is None else []
    for step in steps + ([] if settings.maximize else [Combination.with_tuned_weights]):
        combinations.append(step(leader))
        systems += _measure(combinations[-1:], set_up_worker)
        leader = max(leader, combinations[-1], key=lambda system: system.measure()["dev_bleu"])
    best = max(systems, key=lambda system: system["dev_bleu"])  # on a tie, the fewest models
    students = []
    if own := settings.student:
        start, corpus = start_and_corpus(own.model, settings, texts, beside_config, out)
        corpus = distilled_corpus(own, corpus, combinations[systems.index(best)], set_up_worker)
        student = Member(settings, "student", 0, own.model, [own.fit], corpus, beside_config, out, start)
        training.train([student], 1)
        members.append(student)
        plain = Combination("student", "student", [student], settings, texts, out)
        fast = replace(plain, name="student, --fast", settings=replace(settings, fast=True))
        students = [variant.measure() for variant in ([plain] if settings.fast else [plain, fast])]

    outputs = [list(read_lines(out / system["translations"])) for system in systems + students]
    compared = fingerprint(outputs, texts.test.fingerprint, systems[0]["bleu_signature"])
    comparisons = remembered(
        out / "systems" / f"significance-{compared}.json",
        lambda: [asdict(comparison) for comparison in texts.test.evaluator().compare(outputs)],
    )
    for system, comparison in zip(systems + students, comparisons, strict=True):
        system |= comparison
    reranked = zip(texts.test.sources[:_SAMPLES], outputs[len(systems) - 1], strict=False)  # the largest
    results = {
        "format_version": RESULTS_VERSION,
        "settings": asdict(settings),
        "data": texts.data,
        "test_sentences": len(texts.test.sources),
        "single_models_mean_bleu": fmean(system["bleu"] for system in systems if system["models"] == 1),
        "best_on_dev": best["name"],
        "command": _command(best, out),
        "student_command": _command(students[-1], out) if students else None,
        "samples": [{"source": source, "translation": translation} for source, translation in reranked],
        "systems": systems,
        "students": students,
        "word_penalty_sweeps": {
            single.name: [single.score_on_dev(float(penalty)) for penalty in sorted(settings.word_penalties)]
            for single in combinations
            if single.name in ("l2r-1", "r2l-1")
        },
        "training_curves": {member.name: member.curve() for member in members},
    }
    write_json(out / "results.json", results)
    figures = write_report(results, out)
    if settings.wandb_project:
        from mmnmt.experiment.wandb_summary import log_summary

        marker = out / "systems" / f"wandb-{fingerprint(results)}.json"
        remembered(marker, lambda: log_summary(settings, results, figures, out))
    return results


def _measure(combinations: list[Combination], set_up_worker: Task) -> list[dict[str, Any]]:
    unmeasured = [combination for combination in combinations if not combination.test_scores.exists()]
    # The largest first, so that all GPUs end together.
    spread_over_gpus((combination.measure for combination in reversed(unmeasured)), set_up_worker)
    return [combination.measure() for combination in combinations]


def _command(system: dict[str, Any], out: Path) -> str:
    return shlex.join(["mmnmt", "predict", "--config", str(out / system["system_file"])])


def _plan(settings: Settings, beside_config: Path, out: Path) -> tuple[Texts, list[Member]]:
    if not (out / "members").is_dir():
        for path in (out / name for name in (*_OWN_FILES, "text") if (out / name).exists()):
            raise UserError(f"{path} exists and is not an experiment's: name a new folder with --out")
    (out / "members").mkdir(parents=True, exist_ok=True)
    texts = Texts(settings.corpus, beside_config, out)
    if settings.student:  # a model that cannot be had is refused before the training
        start_and_corpus(settings.student.model, settings, texts, beside_config, out)
    return texts, plan_members(settings, texts, beside_config, out)
