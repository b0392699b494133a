"""Made-up traffic for the drift simulation: an agent with ten tools, and one evaluator."""

import itertools
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass

from tracegrade.monitors.drift.signals import Run, Signal
from tracegrade.monitors.drift.stream import LAST_TURN
from tracegrade.store.times import DAY, SECOND

TOOL = "refund_policy"
_OTHER_SHARES = (0.7, 0.5, 0.3, 0.2, 0.15, 0.1, 0.05, 0.03, 0.01)
SHARES = {TOOL: 0.3, **{f"tool_{number}": share for number, share in enumerate(_OTHER_SHARES)}}
QUALITY = Signal("pass_rate", "quality", "health")
_START = 1_800_000_000 * SECOND
_OPEN_CONVERSATIONS = 50
_BURST_TURNS = 150


@dataclass(frozen=True)
class Traffic:
    swing: float = 0  # each share and amount moves by this much in a day, at a phase of its own
    runs_a_day: int = 5000
    conversations: bool = False  # turns repeat their conversation's tools and outcomes, and some come in bursts
    runs_a_version: int | None = None  # harmless releases
    change_at: int | None = None
    share_after: float = 0
    with_release: bool = False


def runs_of(traffic: Traffic, seed: int | str) -> Iterator[Run]:
    chance = random.Random(seed)
    phases = [chance.random() for _ in range(len(SHARES) + 1)]
    turns = _turns(chance) if traffic.conversations else itertools.repeat((None, 0, None))
    for number, (conversation, turn, habits) in enumerate(turns):
        has_changed = traffic.change_at is not None and number >= traffic.change_at
        day = number / traffic.runs_a_day
        *tides, load = (1 + traffic.swing * math.sin(math.tau * (day + phase)) for phase in phases)
        shares = SHARES | {TOOL: traffic.share_after} if has_changed else SHARES
        *needs, trouble, quality, size = habits if habits and chance.random() < 0.9 else _draws(chance)
        tools = tuple(
            name for (name, share), need, tide in zip(shares.items(), needs, tides, strict=True) if need < share * tide
        )
        start = _START + int(day * DAY)
        run = Run(number, start, start, _version(traffic, number, has_changed), conversation, turn=turn)
        if chance.random() < 0.01 * load:
            run.failed = True
        else:
            run.tools = run.checked_tools = tools
            run.failed_tools = tools[-1:] if trouble < 0.05 * load else ()
            run.llm_calls = 1 + len(tools)
            run.tokens = int(run.llm_calls * (300 + 100 * turn) * (0.5 + size))
            run.latency_ms = run.llm_calls * 600 * load * chance.lognormvariate(0, 0.6)
            run.verdicts = {QUALITY: quality > 0.1 * load}
        yield run


def _version(traffic: Traffic, number: int, has_changed: bool) -> str | None:
    if traffic.runs_a_version:
        return f"commit-{number // traffic.runs_a_version}"
    return ("1.5" if has_changed else "1.4") if traffic.with_release else None


def _draws(chance: random.Random) -> list[float]:
    return [chance.random() for _ in range(len(SHARES) + 3)]


def _turns(chance: random.Random) -> Iterator[tuple[int, int, list[float]]]:
    """Conversations of four turns on average overlap. Once in 1,000 turns, one of them sends a burst."""
    names = itertools.count(1)

    def conversation() -> Iterator[tuple[int, int, list[float]]]:
        name, habits = next(names), _draws(chance)
        return ((name, min(turn, LAST_TURN), habits) for turn in itertools.count())

    going_on = [conversation() for _ in range(_OPEN_CONVERSATIONS)]
    while True:
        which = chance.randrange(_OPEN_CONVERSATIONS)
        yield from itertools.islice(going_on[which], _BURST_TURNS if chance.random() < 0.001 else 1)
        if chance.random() < 0.25:
            going_on[which] = conversation()
