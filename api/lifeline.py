"""A child's standard input closes when its parent stops it, and also when its parent is killed."""

import os
import sys
import threading
from collections.abc import Callable


def when_the_parent_goes(stop: Callable[[], object]) -> None:
    def watch() -> None:
        while os.read(sys.stdin.fileno(), 1024):
            pass
        stop()

    threading.Thread(target=watch, daemon=True).start()
