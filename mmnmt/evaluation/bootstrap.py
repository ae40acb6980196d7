"""sacreBLEU's paired bootstrap, one resample at a time: all at once, 100,000 lines would take 8 GB."""

import os
from collections.abc import Sequence

import numpy as np
from sacrebleu.significance import _compute_p_value, estimate_ci

from mmnmt.evaluation.metrics import Metric

_RESAMPLES = 1000


def resampled_scores(metric: Metric, counts: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each output's scores on the same resamples, from its (segments, counts)."""
    seed = os.environ.get("SACREBLEU_SEED", "12345")
    random = np.random.default_rng(None if seed.lower() == "none" else int(seed))
    table = np.stack(counts, axis=1).astype(np.float32)  # sacreBLEU's rounding is part of its figures
    draws = (random.choice(len(table), len(table)) for _ in range(_RESAMPLES))
    totals = [table.take(segments, axis=0).sum(axis=0) for segments in draws]
    return [np.array(list(map(metric.score, own))) for own in zip(*totals, strict=True)]


def interval(scores: np.ndarray) -> float:
    """The half-width at 95%."""
    return float(estimate_ci(scores)[1])


def p_value(scores: np.ndarray, baseline: np.ndarray, difference: float) -> float:
    """How often the resamples' differences, centred on 0, exceed the one on the whole test set."""
    differences = np.abs(scores - baseline)
    return _compute_p_value(differences - differences.mean(), abs(difference))
