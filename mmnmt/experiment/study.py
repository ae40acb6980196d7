"""The experiment from end to end."""

import shlex
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from mmnmt.errors import UserError, require_range
from mmnmt.experiment import crew
from mmnmt.experiment.members import Member, plan_members
from mmnmt.experiment.settings import Settings
from mmnmt.experiment.store import fingerprint, remembered, write_json
from mmnmt.experiment.systems import Bench, plan_systems
from mmnmt.experiment.text_files import Texts, gather
from mmnmt.text.lines import read_lines

RESULTS_VERSION = 1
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
    bench, plans = Bench(settings, texts, members, out), plan_systems(members, settings.sizes)
    systems = [bench.measure(plan) for plan in plans]

    outputs = [list(read_lines(out / system["translations"])) for system in systems]
    comparisons = remembered(
        out
        / "systems"
        / f"significance-{fingerprint(outputs, texts.test.fingerprint, systems[0]['bleu_signature'])}.json",
        lambda: [asdict(comparison) for comparison in bench.test_evaluator.compare(outputs)],
    )
    for system, comparison in zip(systems, comparisons, strict=True):
        system |= comparison
    best = max(systems, key=lambda system: system["dev_bleu"])  # on a tie, the fewest models
    reranked = zip(texts.test.sources[:_SAMPLES], outputs[-1], strict=False)  # the largest system reranks
    results = {
        "format_version": RESULTS_VERSION,
        "settings": asdict(settings),
        "test_sentences": len(texts.test.sources),
        "single_models_mean_bleu": fmean(system["bleu"] for system in systems if system["models"] == 1),
        "best_on_dev": best["name"],
        "command": shlex.join(["mmnmt", "predict", "--config", str(out / best["system_file"])]),
        "samples": [{"source": source, "translation": translation} for source, translation in reranked],
        "systems": systems,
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


def _plan(settings: Settings, beside_config: Path, out: Path) -> tuple[Texts, list[Member]]:
    if not (out / "members").is_dir():
        for path in (out / name for name in (*_OWN_FILES, "text") if (out / name).exists()):
            raise UserError(f"{path} exists and is not an experiment's: name a new folder with --out")
    (out / "members").mkdir(parents=True, exist_ok=True)
    texts = gather(settings.corpus, beside_config, out)
    return texts, plan_members(settings, texts.corpus, beside_config, out)
