import signal
import subprocess
import sys

BUSY_UNTIL_KILLED = """
import signal
from tracegrade.evaluators.code.sandbox import loaded
from tracegrade.evaluators.code.source import Source

with loaded(Source("def evaluate(trace): pass"), seconds=60) as sandbox:
    signal.setitimer(signal.ITIMER_REAL, 0.2)  # nothing handles the signal, so nothing is cleaned up
    sandbox.feed("while True: pass")
"""


def python(program):
    """Returns once every process that shares the program's stderr, as its workers do, has ended."""
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=30)


def test_a_busy_worker_ends_with_the_process_that_started_it():
    result = python(BUSY_UNTIL_KILLED)
    assert (result.returncode, result.stderr) == (-signal.SIGALRM, "")


def test_importing_the_spec_leaves_the_sandbox_unloaded():
    program = "import sys, tracegrade.evaluators.code.spec; print('pydantic_monty' in sys.modules)"
    assert python(program).stdout == "False\n"
