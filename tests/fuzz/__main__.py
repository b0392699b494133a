"""The long run: new seeds, full-size bodies, and no network but loopback."""

import argparse
import os
import random
import sys
from pathlib import Path

import pytest

from benchmarks.isolation import enter_loopback_namespace

parser = argparse.ArgumentParser(prog="make fuzz", description=__doc__, epilog="Other arguments go to pytest.")
parser.add_argument("--rounds", type=int, default=20, help="How many times the short run's examples. 20 by default.")
parser.add_argument("--seed", type=int, default=random.randrange(2**32), help="To repeat a run.")
options, for_pytest = parser.parse_known_args()

if not enter_loopback_namespace():
    print("This system allows no network namespace. Every address that is sent is still a mock's, on loopback.")
print(f"To repeat this run: make fuzz ARGS='--rounds {options.rounds} --seed {options.seed}'")
os.environ.update(TEST_FUZZ_ROUNDS=str(options.rounds), TEST_FUZZ_SEED=str(options.seed))
sys.exit(pytest.main([str(Path(__file__).parent), "-rP", "--show-capture=stdout", *for_pytest]))
