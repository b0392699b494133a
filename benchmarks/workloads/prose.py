"""Seeded text that compresses about as badly as English: common words, then a long tail of names and numbers."""

from itertools import accumulate
from random import Random

_COMMON = """
the of and to a in is you that it for on with as are this be at have from or your by not but what all we can will
there an which their if do how up about out then them these so some would other into has more two like time could no
make than first been its who now people my made over did only way find use may long very after just where most know
get through back much before good new our any same right look think also around another come work three must because
does part even place well such here take why help different away again number great tell small every found still
between name should give line set under last never left end while might next below something both few those always
show large often together asked order account booking payment refund invoice customer delivery address price total
flight hotel room ticket travel station airport morning evening week month year today tomorrow please thanks confirm
cancel change update check available option policy request answer question result report summary detail example
reason problem issue support service product balance amount discount schedule meeting message document record status
estimate compare explain recommend include provide receive return arrive depart reserve approve review require expect
budget family weather museum restaurant breakfast distance insurance warranty shipment supplier contract deadline
"""
_SYLLABLES = "al an ar ba ber ca con da del en er fa gor ha in ka la lin ma mer na nor on pa ri sa son ta ter va wen"


def _vocabulary() -> list[str]:
    random, syllables = Random(0), _SYLLABLES.split()
    names = ["".join(random.choices(syllables, k=random.randint(2, 4))) for _ in range(8000)]
    rare = names + [str(random.randrange(10_000)) for _ in range(800)]
    random.shuffle(rare)
    return _COMMON.split() + rare


WORDS = _vocabulary()
_ZIPF = list(accumulate(1 / (rank + 2) for rank in range(len(WORDS))))


def prose(random: Random, length: int) -> str:
    """Exactly `length` ASCII characters, none of which needs escaping in JSON."""
    text = ""
    while len(text) < length:
        text += " ".join(random.choices(WORDS, cum_weights=_ZIPF, k=random.randint(5, 20))).capitalize() + ". "
    return text[: length - 1].rstrip(" .").ljust(length - 1, "s") + "."
