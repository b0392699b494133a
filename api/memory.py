"""How a process that handles batches of spans uses memory."""

import gc

_BLOCK_BYTES = 31 * 1024 * 1024


def tune_for_batches() -> None:
    """Call it once the imports are done, which make no garbage and so can run with the collector off."""
    gc.freeze()
    gc.set_threshold(20_000)  # a batch makes many short-lived objects, and next to no cycles
    gc.enable()
    # Having freed a block, glibc keeps up to twice as much for reuse. Otherwise each batch is given fresh pages.
    bytes(_BLOCK_BYTES)
