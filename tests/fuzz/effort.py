"""How hard the fuzzers try. `python -m tests.fuzz` sets these variables; without them, a run is short and repeats."""

import os

from hypothesis import HealthCheck, Phase, seed, settings

ROUNDS = int(os.environ.get("TEST_FUZZ_ROUNDS", "1"))
SEED = int(os.environ.get("TEST_FUZZ_SEED", "0"))
IS_LONG = ROUNDS > 1


def fuzzed(examples, shrink=True):
    """`examples` is for one round."""
    phases = [Phase.generate, Phase.shrink] if shrink else [Phase.generate]
    effort = settings(max_examples=examples * ROUNDS, phases=phases, suppress_health_check=list(HealthCheck))
    return lambda test: seed(SEED)(effort(test))
