"""Sending, beside the worker's batches. Each receiver with work due has a thread, so a slow one holds up no other."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Protocol

from sqlalchemy import Connection

from tracegrade.store.database import Database
from tracegrade.store.errors import StorageUnavailable

_POLL_SECONDS = 0.25
_FINISH_SECONDS = 3  # a POST that takes longer is made again after the restart

log = logging.getLogger(__name__)


class Sender(Protocol):
    def due(self, connection: Connection) -> list[int]: ...

    def send_next(self, endpoint_id: int, /) -> bool: ...


@contextmanager
def sending(database: Database, senders: Sequence[Sender]) -> Iterator[None]:
    stop = threading.Event()
    dispatcher = threading.Thread(target=_dispatch, args=(database, senders, stop), name="sending", daemon=True)
    dispatcher.start()
    try:
        yield
    finally:
        stop.set()
        dispatcher.join(_FINISH_SECONDS)


def _dispatch(database: Database, senders: Sequence[Sender], stop: threading.Event) -> None:
    busy: dict[tuple[Sender, int], threading.Thread] = {}
    while not stop.wait(_POLL_SECONDS):
        busy = {lane: thread for lane, thread in busy.items() if thread.is_alive()}
        with _surviving_faults():
            with database.read() as connection:
                due = {(sender, endpoint_id) for sender in senders for endpoint_id in sender.due(connection)}
            for lane in due - busy.keys():
                busy[lane] = threading.Thread(target=_drain, args=(*lane, stop), daemon=True)
                busy[lane].start()
    for thread in busy.values():
        thread.join()


def _drain(sender: Sender, endpoint_id: int, stop: threading.Event) -> None:
    with _surviving_faults():
        while not stop.is_set() and sender.send_next(endpoint_id):
            pass


@contextmanager
def _surviving_faults() -> Iterator[None]:
    try:
        with suppress(StorageUnavailable):  # the worker reports it
            yield
    except Exception:
        log.exception("Sending failed, and will be tried again.")
