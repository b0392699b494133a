"""How often a comparison gives each verdict, on simulated services: `python -m benchmarks.compare`."""

import itertools
from collections import Counter
from dataclasses import dataclass, replace
from random import Random

from tracegrade.monitors.compare import evidence
from tracegrade.monitors.drift.signals import Run, Signal, signals_of

_QUALITY = Signal("pass_rate", "quality", "monitor")
_OTHER_TOOLS = (0.9, 0.6, 0.5, 0.2, 0.1, 0.1, 0.05, 0.02, 0.01)
_TRIALS = 200


@dataclass(frozen=True)
class Service:
    tool_share: float = 0.3
    failure_rate: float = 0.02
    pass_rate: float = 0.9
    latency_ms: float = 2000
    most_turns: int = 1  # the turns of a conversation are all alike, which is the hardest case


STEADY = Service()
CHATTY = Service(most_turns=12)
STORIES = {
    "nothing changes": (STEADY, STEADY),
    "nothing changes, in conversations of 1 to 12 like turns": (CHATTY, CHATTY),
    "a tool used in 30% of runs vanishes": (STEADY, replace(STEADY, tool_share=0)),
    "that tool's use halves": (STEADY, replace(STEADY, tool_share=0.15)),
    "failed runs go from 2% to 15%": (STEADY, replace(STEADY, failure_rate=0.15)),
    "a pass rate goes from 90% to 70%": (STEADY, replace(STEADY, pass_rate=0.7)),
    "latency doubles": (STEADY, replace(STEADY, latency_ms=4000)),
}


def simulate(random: Random, service: Service, conversations: int) -> list[Run]:
    runs: list[Run] = []
    keys = itertools.count()
    for conversation in range(conversations):
        shares = enumerate((service.tool_share, *_OTHER_TOOLS))
        tools = tuple(f"tool{index}" for index, share in shares if random.random() < share)
        failed_tools = tuple(name for name in tools if random.random() < 0.03)
        has_failed, has_passed = random.random() < service.failure_rate, random.random() < service.pass_rate
        size = random.lognormvariate(0, 0.8)
        for _ in range(random.randint(1, service.most_turns)):
            run = Run(next(keys), 0, 0, None, conversation, has_failed, tools, tools, failed_tools)
            run.llm_calls, run.tokens, run.latency_ms = 1 + len(tools), round(900 * size), service.latency_ms * size
            run.verdicts = {_QUALITY: has_passed}
            runs.append(run)
    return runs


def verdicts(story: tuple[Service, Service], baseline: int, candidate: int, trials: int) -> Counter[str]:
    random, found = Random(1), Counter[str]()
    for _ in range(trials):
        runs = simulate(random, story[0], baseline), simulate(random, story[1], candidate)
        before, after = map(evidence.conversations_of, runs)
        weighed = evidence.weigh(signals_of(itertools.chain(*runs)), before, after)
        found[evidence.overall_verdict([verdict for _, verdict in weighed], before, after)] += 1
    return found


if __name__ == "__main__":
    sizes = (30, 100, 500)
    print("Called worse, against 500 conversations", *sizes, sep=" | ")
    for name, story in STORIES.items():
        print(name, *(f"{verdicts(story, 500, size, _TRIALS)['worse'] / _TRIALS:.1%}" for size in sizes), sep=" | ")
