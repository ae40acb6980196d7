"""What reranking changed, picked by a fixed rule so that the losses show as well as the wins."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sacrebleu.metrics import CHRF

from mmnmt.experiment.text_files import Split

if TYPE_CHECKING:
    from mmnmt.decoding import Hypothesis

SHOWN = 5


def reranking_changes(
    test: Split, lists: Sequence[Sequence["Hypothesis"]], word_penalty: float
) -> dict[str, Any]:
    """Counts, and the largest gains and losses in sentence chrF against the generator's own choice."""
    chrf, changes = CHRF(), []
    for (source, reference), entries in zip(test.pairs, lists, strict=True):
        before = max(entries, key=lambda entry: entry.log_probability + word_penalty * entry.length)
        if before is not (after := entries[0]):
            old, new = (chrf.sentence_score(entry.text, [reference]).score for entry in (before, after))
            pair = {
                "before": {"text": before.text, **before.features},
                "after": {"text": after.text, **after.features},
            }
            changes.append({"source": source, "reference": reference, "gain": new - old, **pair})
    wins = sorted((change for change in changes if change["gain"] > 0), key=lambda change: -change["gain"])
    losses = sorted((change for change in changes if change["gain"] < 0), key=lambda change: change["gain"])
    counts = {"changed": len(changes), "better": len(wins), "worse": len(losses)}
    return {**counts, "wins": wins[:SHOWN], "losses": losses[:SHOWN]}
