"""The experiment from end to end."""

import shlex
from dataclasses import asdict
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from mmnmt.errors import UserError, require_range
from mmnmt.experiment import crew
from mmnmt.experiment.members import Member, Recipe, plan_member, plan_members
from mmnmt.experiment.settings import Settings
from mmnmt.experiment.store import fingerprint, remembered, write_json
from mmnmt.experiment.student import distilled_corpus
from mmnmt.experiment.systems import Bench, Plan, plan_systems
from mmnmt.experiment.text_files import Texts, gather
from mmnmt.text.lines import read_lines

RESULTS_VERSION = 2
_OWN_FILES = "results.json", "report.html", "figures"
_SAMPLES = 5


def run_member(settings: Settings, beside_config: Path, out: Path, index: int) -> Member:
    """Train one member alone, as a task of a cluster's array does."""
    require_range("member", index, 0, 2 * settings.models_per_direction - 1)
    member = _plan(settings, beside_config, out)[1][index]
    crew.train([member], 1)
    return member


def run_study(settings: Settings, beside_config: Path, out: Path) -> dict[str, Any]:
    """Do whatever is not yet done, write the report, and give what results.json holds."""
    from mmnmt.experiment.report import write_report

    texts, members = _plan(settings, beside_config, out)
    crew.train(members, settings.parallel)
    bench, plans = Bench(settings, texts, out), plan_systems(members, settings.sizes)
    systems = [bench.measure(plan) for plan in plans]
    best = max(systems, key=lambda system: system["dev_bleu"])  # on a tie, the fewest models
    students = []
    if settings.student:
        teacher = cache(lambda: bench.load(plans[systems.index(best)], best))
        folder = out / "distilled" / Path(best["system_file"]).parent.name
        corpus = distilled_corpus(settings, settings.student, texts, teacher, folder)
        teacher.cache_clear()
        recipe = Recipe.read(settings.student.model, [settings.student.fit], beside_config)
        student = plan_member(settings, "student", "l2r", 0, recipe, corpus, out)
        crew.train([student], 1)
        members.append(student)
        variants = [
            Plan("student", "student", [student]),
            Plan("student, --fast", "student", [student], True),
        ]
        students = [bench.measure(plan) for plan in variants[: 1 if settings.fast else 2]]

    outputs = [list(read_lines(out / system["translations"])) for system in systems + students]
    compared = fingerprint(outputs, texts.test.fingerprint, systems[0]["bleu_signature"])
    comparisons = remembered(
        out / "systems" / f"significance-{compared}.json",
        lambda: [asdict(comparison) for comparison in bench.test_evaluator.compare(outputs)],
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
            plan.name: bench.sweep(plan) for plan in plans if plan.name in ("l2r-1", "r2l-1")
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


def _command(system: dict[str, Any], out: Path) -> str:
    return shlex.join(["mmnmt", "predict", "--config", str(out / system["system_file"])])


def _plan(settings: Settings, beside_config: Path, out: Path) -> tuple[Texts, list[Member]]:
    if not (out / "members").is_dir():
        for path in (out / name for name in (*_OWN_FILES, "text") if (out / name).exists()):
            raise UserError(f"{path} exists and is not an experiment's: name a new folder with --out")
    (out / "members").mkdir(parents=True, exist_ok=True)
    texts = gather(settings.corpus, beside_config, out)
    return texts, plan_members(settings, texts.corpus, beside_config, out)
