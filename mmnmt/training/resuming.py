"""Starting from a checkpoint: resuming the same run, or fine-tuning on another corpus."""

from pathlib import Path

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks.early_stopping import EarlyStoppingReason

from mmnmt.checkpoint import (
    read_checkpoint,
    stored_architecture,
    stored_shortlist,
    stored_text,
    stored_weights,
)
from mmnmt.errors import UserError
from mmnmt.log import log
from mmnmt.text.pipeline import TextPipeline
from mmnmt.training.module import TranslationModule

# With any of these changed, the saved position or optimizer state would mean something else.
_FIXED = {
    "seed",
    "direction",
    "network",
    "updates of",
    "accumulate_grad_batches",
    "kind of optimizer",
}
# These change what a network's weights mean, and not their shapes.
_MEANINGS = (
    "name",
    "tie_output",
    "tie_source",
    "heads",
    "activation",
    "positions",
    "scale_embeddings",
    "scale_output",
)


def prepare_resume(module: TranslationModule, path: Path, seed_was_given: bool) -> None:
    """Refuse a change that cannot be applied, and announce one that can."""
    checkpoint = read_checkpoint(path)
    if "optimizer_states" not in checkpoint:
        raise UserError(
            f"{path} holds weights only: resume from last.ckpt, or start anew with --finetune_from"
        )
    entry = checkpoint["mmnmt"]
    if not seed_was_given:
        module.seed = entry["training"]["seed"]
    before = {
        **entry["training"],
        "direction": entry["direction"],
        "network": stored_architecture(checkpoint, path),
    }
    now = {**module.recipe(), "direction": module.direction, "network": module.architecture}
    if before["corpus"] != now["corpus"]:
        raise UserError(
            f"the corpus has changed since {path} was trained: resume on the same one, or use --finetune_from"
        )
    for name in (name for name in now if before[name] != now[name]):
        if name in _FIXED:
            hint = ". An update is --data.batch_size times the devices" if name == "updates of" else ""
            raise UserError(
                f"{path} was trained with {name} {before[name]}, not {now[name]}: keep that to resume{hint}"
            )
        log.warning(f"resuming with {name} {now[name]}, in place of {before[name]}")
    log.info(f"carrying on from {path}, after step {checkpoint['global_step']:,}")


class StayStopped(Callback):
    """Lightning restores an EarlyStopping callback's counts, but not its decision to stop."""

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for callback in trainer.early_stopping_callbacks:
            if callback.stopping_reason != EarlyStoppingReason.NOT_STOPPED:
                trainer.should_stop = True
                log.info(
                    f"this run stopped early, on {callback.monitor}: to train on, leave EarlyStopping out"
                )


def require_corpus_of(path: Path, model_text: TextPipeline, corpus_text: TextPipeline) -> None:
    if model_text.fingerprint != corpus_text.fingerprint:
        raise UserError(
            f"the corpus has another text pipeline than {path}: prepare it with --text_from {path}"
        )


def load_for_finetuning(module: TranslationModule, path: Path) -> None:
    checkpoint = read_checkpoint(path)
    entry = checkpoint["mmnmt"]
    require_corpus_of(path, stored_text(checkpoint, path), module.text)
    if (entry["direction"], module.direction) == ("r2l", "l2r"):  # l2r is the default, so it may be a slip
        raise UserError(f"{path} is r2l: pass --model.direction r2l")
    weights = stored_weights(checkpoint)
    shapes = {name: weight.shape for name, weight in module.network.state_dict().items()}
    stored = stored_architecture(checkpoint, path)
    meanings = {
        tuple(getattr(architecture, name, None) for name in _MEANINGS)
        for architecture in (stored, module.architecture)
    }
    if shapes != {name: weight.shape for name, weight in weights.items()} or len(meanings) > 1:
        raise UserError(f"{path} is {stored}: give --model.network null, to take that")
    module.network.load_state_dict(weights)
    module.origin, module.shortlist = entry.get("origin"), stored_shortlist(checkpoint)
