"""The keys and sign-ins, held in memory, so that no request costs a query of its own."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from tracegrade.api.access.keys import Caller, digest_of, key_holders, record_use
from tracegrade.api.access.sign_ins import claimed_key_id, cookie_digest, current_sign_ins
from tracegrade.store.database import Database
from tracegrade.store.errors import StorageUnavailable
from tracegrade.store.times import MINUTE

_REFRESH_SECONDS = 1  # older than this, the copy still serves while it is read again
_TRUSTED_SECONDS = 2  # older than this, a request waits
_PAUSE_SECONDS = 0.1  # between reads, however many wrong keys ask for one
_WAIT_SECONDS = 5


@dataclass(frozen=True, slots=True)
class _Copy:
    read_at: float = -math.inf
    has_had_keys: bool = True
    by_digest: dict[bytes, Caller] = field(default_factory=dict)
    by_id: dict[str, Caller] = field(default_factory=dict)
    sign_ins: set[bytes] = field(default_factory=set)

    def holder(self, keys: Sequence[str], cookie: str) -> Caller | None:
        for key in keys:
            if caller := self.by_digest.get(digest_of(key)):
                return caller
        caller = self.by_id.get(claimed_key_id(cookie))
        return caller if caller and cookie_digest(caller, cookie) in self.sign_ins else None


class Keyring:
    """Its coroutines raise `StorageUnavailable` sooner than answer from an old copy."""

    def __init__(
        self, database: Database, admin_key: str | None, clock: Callable[[], int], timer: Callable[[], float]
    ) -> None:
        self._database = database
        self._configured = [Caller(0, "TRACEGRADE_ADMIN_KEY", "admin", None, digest_of(admin_key))] if admin_key else []
        self._clock = clock
        self._timer = timer
        self._copy = _Copy()
        self._changed_at = self._tried_at = -math.inf
        self._reading: Future[StorageUnavailable | None] | None = None
        self._used_at: dict[int, int] = {}
        self._unsaved: dict[int, int] = {}
        # Two threads, since a write can wait long for its turn.
        self._reader, self._writer = ThreadPoolExecutor(1, "keys"), ThreadPoolExecutor(1, "key-use")

    async def has_had_keys(self) -> bool:
        return (await self._recent()).has_had_keys

    async def holder(self, keys: Sequence[str], cookie: str = "") -> Caller | None:
        asked_at = self._timer()
        caller = (await self._recent()).holder(keys, cookie)
        if caller is None and (keys or cookie):  # another replica may have just made it
            caller = (await self._read_since(asked_at)).holder(keys, cookie)
        if caller:
            self._note_use(caller)
        return caller

    def has_configured(self, keys: Sequence[str]) -> bool:
        """Whether one of these is TRACEGRADE_ADMIN_KEY, which takes no read to tell."""
        return any(caller.digest == digest_of(key) for caller in self._configured for key in keys)

    def changed(self) -> None:
        """Call after the commit, for this process to honour it from the next request on."""
        self._changed_at = self._timer()

    async def _recent(self) -> _Copy:
        now = self._timer()
        if now - self._copy.read_at > _REFRESH_SECONDS:
            self._shared_read()
        return await self._read_since(max(self._changed_at, now - _TRUSTED_SECONDS))

    async def _read_since(self, moment: float) -> _Copy:
        while self._copy.read_at < moment:
            # Unlike a plain await, this leaves the read running for the others if our caller goes away.
            done, _ = await asyncio.wait([asyncio.wrap_future(self._shared_read())], timeout=_WAIT_SECONDS)
            if fault := done.pop().result() if done else "it does not answer":
                raise StorageUnavailable(str(fault))
        return self._copy

    def _shared_read(self) -> Future[StorageUnavailable | None]:
        if self._reading is None or self._reading.done():
            self._reading = self._reader.submit(self._read)
        return self._reading

    def _read(self) -> StorageUnavailable | None:
        time.sleep(max(self._tried_at + _PAUSE_SECONDS - self._timer(), 0))
        self._tried_at = self._timer()
        try:
            with self._database.read() as connection:
                stored, sign_ins = key_holders(connection), current_sign_ins(connection, self._clock())
        except StorageUnavailable as fault:
            return fault
        callers = [*(stored or ()), *self._configured]
        self._copy = _Copy(
            self._tried_at,
            stored is not None or bool(self._configured),
            {caller.digest: caller for caller in callers},
            {str(caller.key_id): caller for caller in callers},
            sign_ins,
        )
        return None

    def _note_use(self, caller: Caller) -> None:
        now = self._clock()
        if now - self._used_at.get(caller.key_id, 0) >= MINUTE:
            self._used_at[caller.key_id] = self._unsaved[caller.key_id] = now
            self._writer.submit(self._save_use)

    def _save_use(self) -> None:
        if times := {key_id: self._unsaved.pop(key_id) for key_id in list(self._unsaved)}:
            with suppress(StorageUnavailable), self._database.write() as connection:
                record_use(connection, times)
