"""Ways to spoil good input a little, so that it gets past the first checks."""

import copy

ODD_TEXTS = [
    *("", " ", "\0", "a\0b", "\n", "%", "%00", "_", "*", '"', "'", "\\", "{", "{x}", "../..", "a/b", "<b>", "é" * 300),
    *("x" * 5000, "\u202e\U0001f600", "İß", "²", "٣", "null", "true", "NaN", "inf", "-1", "0", "1e999", "9" * 19),
    *("9" * 5000, "[" * 2000, '{"a":' * 300, "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "999999999d"),
    *("1970-01-01T00:00:00Z", "2262-04-12T00:00:00Z", "0" * 32, "f" * 32),
]
ODD_NUMBERS = [0, -1, 1, 2**31, 2**63 - 1, -(2**63), 0.5, 1e-320, 1e308, -1e308, float("nan"), float("inf")]
ODD_VALUES = [*ODD_TEXTS, *ODD_NUMBERS, None, True, False, [], {}, [None], [[]], [{}], {"": None}, {"\0": "\0"}]
ODD_JSON = [*ODD_VALUES, "\ud800", {"\udc00": 1}, 2**63, 10**400]  # protobuf cannot hold these


def damaged_bytes(body, random):
    body = bytearray(body)
    for _ in range(random.randint(1, 4)):
        at, other = (random.randrange(len(body) + 1) for _ in range(2))
        length = random.choice([1, 1, 1, 2, 8, 64])
        body[at : at + length] = random.choice(
            [random.randbytes(length), b"", b"\xff" * length, bytes(length), body[other : other + length]]
        )
    return bytes(body)


def damaged_json(document, random, odd=ODD_JSON):
    """A copy in which one value is replaced, dropped, doubled, renamed or buried."""
    holder = [copy.deepcopy(document)]
    places = list(_places(holder))
    parent, key = random.choice(places)
    match random.randrange(10) if parent is not holder else None:
        case 0:
            del parent[key]
        case 1:
            parent[key] = [parent[key]] * 2 if isinstance(parent[key], dict) else (parent[key] or "") * 2
        case 2 if isinstance(parent, dict):
            parent[random.choice(ODD_TEXTS)] = parent.pop(key)
        case 3:
            for _ in range(random.choice([1, 20, 150])):
                parent[key] = random.choice([[parent[key]], {"a": parent[key]}])
        case 4:
            other, other_key = random.choice(places)
            parent[key] = copy.deepcopy(other[other_key])
        case _:
            parent[key] = copy.deepcopy(random.choice(odd))
    return holder[0]


def _places(parent):
    for key in parent if isinstance(parent, dict) else range(len(parent)):
        yield parent, key
        if isinstance(parent[key], dict | list):
            yield from _places(parent[key])
