"""How many tokens a text may take, without a tokenizer: each model has its own, and most must be downloaded."""

import string

_KINDS = {
    **dict.fromkeys(string.ascii_lowercase.encode(), ord("a")),
    **dict.fromkeys(string.ascii_uppercase.encode(), ord("A")),
    **dict.fromkeys(string.digits.encode(), ord("0")),
    **dict.fromkeys(range(0x80, 0xF0), ord("u")),  # of a character outside ASCII
    **dict.fromkeys(range(0xF0, 0x100), ord("e")),  # the start of an emoji or a rare ideograph
    ord(" "): ord(" "),
}
_KIND_OF_BYTE = bytes(_KINDS.get(byte, ord(".")) for byte in range(256))
# In hundredths of a token. Some models take digits one at a time, and a change of kind, as in an id, starts a token.
_WEIGHTS = {b"a": 28, b"A": 60, b"0": 100, b".": 80, b" ": 10, b"u": 55, b"e": 150, b"0a": 70, b"aA": 100, b" 0": 90}


def estimate_tokens(text: str) -> int:
    """Errs high."""
    kinds = text.encode(errors="replace").translate(_KIND_OF_BYTE)
    return -(-sum(weight * kinds.count(kind) for kind, weight in _WEIGHTS.items()) // 100)
