"""The pieces that rules' explanations share."""

from collections.abc import Iterable
from itertools import islice

from tracegrade.evaluators.outcomes import Skip

NOTHING_EXPECTED = Skip("nothing_expected", "Neither the params nor a test case give anything to check.")
_NAMES_SHOWN = 20
_CHARACTERS_SHOWN = 200


def listed(names: Iterable[str]) -> str:
    shown = list(islice(names, _NAMES_SHOWN + 1))
    return ", ".join(shown[:_NAMES_SHOWN]) + (" and more" if len(shown) > _NAMES_SHOWN else "")


def brief(text: str) -> str:
    """The first line, without its middle if it is long."""
    line, half = text.strip().partition("\n")[0], _CHARACTERS_SHOWN // 2
    return line if len(line) <= _CHARACTERS_SHOWN else f"{line[:half]}…{line[-half:]}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
