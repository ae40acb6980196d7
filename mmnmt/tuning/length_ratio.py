"""The word penalty that gives a wanted length ratio.

It asks of a decoder only that a larger penalty gives longer output, so it serves any, a user's included.
"""

from collections.abc import Callable
from typing import Literal

# Words are BLEU's tokens. The paper counts subwords, which overshoots where references hold rare words.
LengthUnit = Literal["words", "subwords"]
DEFAULT_RATIOS: dict[LengthUnit, float] = {"words": 0.99, "subwords": 0.98}
MAX_PENALTY = 5.0
TOLERANCE = 0.002
_STEP = 0.01  # between the penalties that are tried


def find_word_penalty(
    ratio_at: Callable[[float], float], wanted: float, tolerance: float = TOLERANCE
) -> tuple[float, str | None]:
    """A penalty that `ratio_at` was called with and, if it is only the nearest, why. By regula falsi."""
    ratios: dict[float, float] = {}
    penalty: float | None = 0.5
    while penalty is not None:
        ratios[penalty] = ratio_at(penalty)
        if abs(ratios[penalty] - wanted) <= tolerance:
            return penalty, None
        penalty = _next_penalty(ratios, wanted)
    nearest = min(ratios, key=lambda penalty: (abs(ratios[penalty] - wanted), penalty))
    return nearest, (
        f"length ratio {wanted} was not reached, since {_obstacle(ratios, wanted)}: "
        f"the nearest is {ratios[nearest]:.4f}, at {nearest:g}"
    )


def _bracket(ratios: dict[float, float], wanted: float) -> tuple[float | None, float | None]:
    """The largest penalty found too short, and the smallest found too long."""
    return (
        max((penalty for penalty, ratio in ratios.items() if ratio < wanted), default=None),
        min((penalty for penalty, ratio in ratios.items() if ratio > wanted), default=None),
    )


def _next_penalty(ratios: dict[float, float], wanted: float) -> float | None:
    """`None` once no penalty is left that could give the ratio."""
    low, high = _bracket(ratios, wanted)
    if low is None:
        return None if high == 0 else 0.0
    if high is None:
        rise = ratios[low] - ratios[first := min(ratios)]
        reach = (wanted - ratios[low]) * (low - first) / rise if rise > 0 else low  # along the secant
        return None if low == MAX_PENALTY else round(min(low + max(0.1, min(reach, low)), MAX_PENALTY), 2)
    if high - low < 1.5 * _STEP:
        return None
    share = (wanted - ratios[low]) / (ratios[high] - ratios[low])
    # Lengths explode past some penalty. Interpolation alone would then creep up from the short side.
    share = min(max(share, 0.2), 0.8)
    return round(min(max(low + share * (high - low), low + _STEP), high - _STEP), 2)


def _obstacle(ratios: dict[float, float], wanted: float) -> str:
    low, high = _bracket(ratios, wanted)
    if low is None:
        return "the translations are longer even with no word penalty"
    if high is None:
        return f"the translations are shorter even at the largest word penalty, {MAX_PENALTY:g}"
    return (
        f"it jumps from {ratios[low]:.4f} to {ratios[high]:.4f} between word penalties {low:g} and {high:g}"
    )
