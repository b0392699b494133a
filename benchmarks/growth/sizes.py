"""The usual size of everything that can grow."""

from enum import Enum

FACTOR = 10


class Size(Enum):
    CALLS = 20, "rounds of calls in a trace"
    PARALLEL = 10, "parallel calls in a reply"
    AGENTS = 5, "agents in a trace"
    SPANS = 200, "other spans in a trace"
    DEPTH = 20, "levels of nested spans"
    TEXT = 5000, "characters in each text"
    HISTORY = 20, "earlier messages in a prompt"
    TURNS = 10, "turns in a conversation"
    COMPARED_TURNS = 2, "turns in each compared conversation"
    STORED = 2000, "traces of one service, with three results each"
    IMPORTED = 300, "traces in a file"
    CASES = 200, "cases in an evalset"
    EVALSETS = 5, "evalsets"
    REPLAYED = 10, "cases in a suite"
    TRIALS = 60, "trials in a suite run"
    SUITE_RUNS = 10, "runs of a suite"
    SUITES = 3, "suites"
    LABELS = 50, "labels"
    VOTES = 500, "votes"
    ALERTS = 50, "alerts and deliveries"
    MONITORS = 10, "monitors"
    RUNS = 3, "runs of a monitor"
    SERVICES = 10, "services"
    VERSIONS = 20, "versions of a service"
    EVALUATORS = 10, "evaluators"
    EDITS = 10, "versions of an evaluator"
    ENDPOINTS = 3, "providers, webhooks and destinations"
    KEYS = 10, "keys"

    def at(self, scale: float) -> int:
        return max(round(self.value[0] * scale), 1)

    def label(self, scale: float) -> str:
        return f"{self.at(scale):,} {self.value[1]}"
