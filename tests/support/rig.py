"""The real parts behind the real routes, in one process, with a clock that the test moves."""

import asyncio

from sqlalchemy import select
from starlette.testclient import TestClient

from tests.support.server import Server
from tests.support.spans import EPOCH, SECOND
from tracegrade.api.access.gate import Gate
from tracegrade.api.app import build_app
from tracegrade.api.context import Context
from tracegrade.api.schema import metadata
from tracegrade.collector.chunk_store import TraceLoader
from tracegrade.collector.ingest import Ingest
from tracegrade.collector.otlp.signals import MEBIBYTE
from tracegrade.collector.refusals import RefusalLog
from tracegrade.collector.settling import QuietTimes
from tracegrade.monitors.judging.queue import JudgeQueue
from tracegrade.monitors.judging.worker import JudgeWorker
from tracegrade.monitors.tables import monitors
from tracegrade.monitors.worker import Worker
from tracegrade.store.database import Database
from tracegrade.store.migrate import migrate
from tracegrade.store.vault import Vault

SETTLE_SECONDS = 6
ORPHAN_SECONDS = 30
IDLE_SECONDS = 300


class Rig:
    send, get, create = Server.send, Server.get, Server.create

    def __init__(self, where, runner: asyncio.Runner):
        self.now = EPOCH
        self.database = Database(where)
        self.vault = Vault("a secret for tests")
        migrate(self.database, metadata, self.vault)
        self.loader = TraceLoader(["app.chat"])
        self.ingest = Ingest(self.database, 64 * MEBIBYTE, self.clock)
        self._runner = runner
        self.start_with(self.vault)

    def start_with(self, vault):
        self.vault = vault
        context = Context(self.database, self.loader, vault, RefusalLog(), lambda: True, lambda: False, self.clock)
        app = build_app(context, self.ingest, Gate(self.database, always_closed=False, clock=self.clock))
        self.http = TestClient(app, base_url="http://127.0.0.1")
        self.api = TestClient(app, base_url="http://127.0.0.1/api/v1")
        self.restart()

    def clock(self):
        return self.now

    async def _sleep(self, seconds):
        self.now += round(seconds * SECOND)

    def restart(self):
        self.worker = Worker(self.database, self.loader, QuietTimes(SETTLE_SECONDS, ORPHAN_SECONDS), self.clock)

    def close(self):
        self.ingest.close()
        self.database.close()

    def every_monitor(self):
        with self.database.read() as connection:
            return list(connection.scalars(select(monitors.c.id)))

    def wait(self, seconds=SETTLE_SECONDS, ticks=True, judges=True):
        """Let time pass, and do all the work that is then due."""
        self.now += int(seconds * SECOND)
        while self.worker.step(self.every_monitor if ticks else list):
            pass
        if judges:
            self._runner.run(self._judge_what_is_due())
        self.worker.check_alerts()

    async def _judge_what_is_due(self):
        worker = JudgeWorker(self.database, JudgeQueue(self.loader, IDLE_SECONDS), self.vault, self.clock, self._sleep)
        while await worker.take_due():
            await worker.finish(60)

    def settle(self, *traces, **resource):
        for trace in traces:
            self.send(trace.export(**resource))
        self.wait()

    def scores(self, trace_id):
        return self.get(f"/traces/{trace_id}/scores")

    def monitor(self, *evaluators, name="health", **fields):
        uses = list(evaluators) or [{"evaluator": "step_success_rate"}]
        return self.create("/monitors", name=name, evaluators=uses, **fields)

    def judge(self, model, prompt="Is {trace.output} right?", level="trace", name="quality", provider=None, **params):
        """Save a provider and a judge, and return the entry that puts them in a monitor."""
        address = {"model": "openai/judge", "api_base": model.url, "api_key": "sk-provider-key"}
        self.create("/providers", name=name, **address | (provider or {}))
        self.create("/evaluators", name=name, kind="llm_judge", level=level, prompt=prompt)
        return {"evaluator": name, "params": {"provider": name, "max_retries": 0, **params}}
