"""The experiment's summary run, in the same wandb group as its members."""

from pathlib import Path
from typing import Any

import wandb

from mmnmt.experiment.members import wandb_group
from mmnmt.experiment.settings import Settings
from mmnmt.training.wandb_run import starting_wandb


def log_summary(settings: Settings, results: dict[str, Any], figures: dict[str, Path], out: Path) -> str:
    """Gives the run's id."""
    project, group = settings.wandb_project, wandb_group(settings, out)
    with starting_wandb():
        run = wandb.init(project=project, group=group, dir=out, name="summary", job_type="summary")
    systems, changes = results["systems"] + results["students"], results["systems"][-1]["changes"]
    columns = [name for name in systems[0] if name != "feature_weights"]
    scores = [[system[name] for name in columns] for system in systems]
    examples = [
        [own["source"], own["reference"], own["before"]["text"], own["after"]["text"], own["gain"]]
        for own in changes["wins"] + changes["losses"]
    ]
    tables = {
        "systems": wandb.Table(columns, scores),
        "reranking_changes": wandb.Table(
            ["source", "reference", "before", "reranked", "chrf_gain"], examples
        ),
    }
    with run:
        run.config.update(results["settings"])
        run.log(tables | {name: wandb.Image(str(path)) for name, path in figures.items()})
        run.summary.update({name: results[name] for name in ("best_on_dev", "single_models_mean_bleu")})
    return run.id
