"""Cohen's kappa of an evaluator's verdicts against labels, and how sure it is."""

from collections.abc import Sequence
from functools import lru_cache
from random import Random
from statistics import quantiles

_DRAWS = 2000
_JEFFREYS = (0.5, 0.5, 0.5, 0.5)
_HOPEFUL = (0.5, 0.25, 0.25, 0.5)  # under Jeffreys' prior, one slip in ten labels would rule out a kappa of 0.95


def kappa(both_pass: float, false_pass: float, false_fail: float, both_fail: float) -> float | None:
    """None where chance alone would agree every time: labels and verdicts are all of one and the same kind."""
    chance = (both_pass + false_pass) * (false_pass + both_fail) + (both_pass + false_fail) * (false_fail + both_fail)
    return 2 * (both_pass * both_fail - false_pass * false_fail) / chance if chance else None


@lru_cache(maxsize=1024)
def kappa_interval(*counts: int) -> tuple[float, float] | None:
    """A 95% interval from Dirichlet posteriors of the four cells, widened to hold the estimate.

    The usual standard error and the bootstrap both give an interval of no width at perfect agreement.
    """
    if (estimate := kappa(*counts)) is None:
        return None
    return min(_cuts(counts, _JEFFREYS)[0], estimate), max(_cuts(counts, _HOPEFUL)[-1], estimate)


def _cuts(counts: Sequence[int], prior: Sequence[float]) -> list[float]:
    """The posterior's quantiles, from 2.5% to 97.5%."""
    random = Random(0)  # the same labels always give the same interval
    shapes = [count + weight for count, weight in zip(counts, prior, strict=True)]
    return quantiles((kappa(*(random.gammavariate(shape, 1) for shape in shapes)) or 0 for _ in range(_DRAWS)), n=40)
