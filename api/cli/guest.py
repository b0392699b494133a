"""`tracegrade serve` for another command. It stops when its standard input closes, so it cannot outlive that one."""

import os
import signal
import sys

from tracegrade.api.cli.main import app
from tracegrade.api.lifeline import when_the_parent_goes

if __name__ == "__main__":
    when_the_parent_goes(lambda: os.kill(os.getpid(), signal.SIGTERM))
    app(["serve", *sys.argv[1:]])
