"""Keys and roles, on the real application in one process."""

import asyncio
import base64
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from fastapi.routing import iter_route_contexts
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from sqlalchemy import select
from starlette.routing import Mount
from starlette.testclient import TestClient

from tests.support.server import PROTOBUF, eventually
from tests.support.spans import SECOND, a_run, key_values
from tracegrade.api.access.credentials import offered_keys
from tracegrade.api.access.gate import Gate, is_exposed
from tracegrade.api.access.keys import first_admin_key
from tracegrade.api.access.roles import role_needed
from tracegrade.api.access.sign_ins import COOKIE
from tracegrade.api.access.tables import api_keys
from tracegrade.api.app import build_app
from tracegrade.api.context import Context
from tracegrade.collector.refusals import RefusalLog
from tracegrade.store.errors import StorageUnavailable
from tracegrade.store.times import DAY

ROLES = ("ingest", "read", "write", "admin")
PAGE = {"accept": "text/html"}
CONFIGURED = "an-admin-key-from-the-environment"
EXPORT_PATHS = [
    f"{prefix}/v1/{signal}" for prefix in ("", "/otel", "/api/public/otel") for signal in ("traces", "logs", "metrics")
]


def bearer(key):
    return {"authorization": f"Bearer {key}"} if key else {}


class Replica:
    """One more server on the rig's database. It counts its gate's transactions, and its timer can be moved."""

    def __init__(self, rig, always_closed=False, admin_key=None):
        self.rig, self.seconds, self.reads, self.writes, self.is_down = rig, 0.0, 0, 0, False
        self.gate = Gate(self, always_closed=always_closed, admin_key=admin_key, clock=rig.clock, timer=self._timer)
        context = Context(rig.database, rig.loader, rig.vault, RefusalLog(), lambda: True, lambda: False, rig.clock)
        self.app = build_app(context, rig.ingest, self.gate)
        self.http = self.browser()

    def _timer(self):
        self.seconds += 1e-6
        return self.seconds

    @contextmanager
    def read(self):
        if self.is_down:
            raise StorageUnavailable("no route to db.internal")
        self.reads += 1
        with self.rig.database.read() as connection:
            yield connection

    @contextmanager
    def write(self):
        with self.rig.database.write() as connection:
            yield connection
        self.writes += 1

    def browser(self, url="http://127.0.0.1"):
        return TestClient(self.app, base_url=url, follow_redirects=False)

    def make(self, role, name=None, by=CONFIGURED, **fields):
        body = {"name": name or role, "role": role, **fields}
        response = self.http.post("/api/v1/keys", json=body, headers=bearer(by))
        assert response.status_code == 201, response.text
        return response.json()["key"]

    def revoke(self, name, by=CONFIGURED):
        assert self.http.delete(f"/api/v1/keys/{name}", headers=bearer(by)).status_code == 204

    def status(self, key=None, path="/api/v1/services", **headers):
        return self.http.get(path, headers=bearer(key) | headers).status_code

    def export(self, key, body=b"", signal="traces"):
        return self.http.post(f"/v1/{signal}", content=body, headers=PROTOBUF | bearer(key))

    def signed_in(self, key):
        browser = self.browser()
        assert browser.post("/sign-in", json={"key": key}).status_code == 204
        return browser


@pytest.fixture
def closed(sqlite_rig):
    return Replica(sqlite_rig, admin_key=CONFIGURED)


def every_route(app):
    while not hasattr(app, "routes"):
        app = app._app
    for route in iter_route_contexts(app.routes):
        if isinstance(route.original_route, Mount):
            yield "GET", f"{route.path}/app.css"
        else:
            yield from ((method, re.sub(r"{.*?}", "1", route.path)) for method in route.methods)


def roles_meant_for(method, path):
    """The manual's table, said again in other words."""
    words = path.removeprefix("/api/v1").split("/")
    if path in ("/healthz", "/readyz", "/sign-in", "/static/app.css"):
        return {None, *ROLES}
    if path in EXPORT_PATHS:
        return {"ingest", "admin"}
    if words[1] == "keys":
        return {"admin"}
    if method in ("GET", "HEAD") or path == "/sign-out":
        return {"read", "write", "admin"}
    if path.startswith("/api/v1/") and words[1] in ("evalsets", "suite-runs", "feedback", "labels"):
        return {"write", "admin"}
    return {"admin"}


def test_every_route_admits_the_roles_that_it_should_and_no_others(closed):
    keys = {None: None} | {role: closed.make(role) for role in ROLES}
    routes = {*every_route(closed.app), *(("POST", path) for path in EXPORT_PATHS)} - {("POST", "/sign-in")}
    assert routes > {("GET", "/"), ("GET", "/openapi.json"), ("GET", "/static/app.css"), ("POST", "/api/v1/apply")}
    routes |= {("GET", "/not-yet-built"), ("POST", "/api/v1/not-yet-built"), ("OPTIONS", "/api/v1/traces")}

    def refusal(method, path, key):
        status = closed.http.request(method, path, headers=bearer(key)).status_code
        return status if status in (401, 403) else None

    found = {(*route, role): refusal(*route, key) for route in sorted(routes) for role, key in keys.items()}
    meant = {case: None if case[2] in roles_meant_for(*case[:2]) else 403 if case[2] else 401 for case in found}
    assert {case: status for case, status in found.items() if status != meant[case]} == {}


def test_a_name_or_a_line_break_in_a_path_earns_no_lower_role():
    for path in ("/api/v1/monitors/feedback", "/api/v1/evaluators/labels", "/api/v1/evaluators/labels/preview"):
        assert role_needed("POST", path) == role_needed("DELETE", path) == "admin"
    assert role_needed("GET", "/api/v1/keys\n") == "admin"
    assert role_needed("GET", "/static/../api/v1/traces") == "read"


def test_only_loopback_is_not_exposed():
    addresses = ("127.0.0.1", "127.8.0.1", "::1", "0.0.0.0", "::", "192.0.2.1", "2001:db8::1")
    assert [is_exposed(address) for address in addresses] == [False] * 3 + [True] * 4


def test_a_key_is_taken_in_three_forms(closed):
    key = closed.make("read")
    basic = "Basic " + base64.b64encode(f"pk-lf-1:{key}".encode()).decode()
    for headers in ({"authorization": f"bearer {key}"}, {"authorization": basic}, {"x-amp-api-key": key}):
        assert closed.status(**headers) == 200
    assert closed.status("a-proxys-own-token", **{"x-amp-api-key": key}) == 200
    assert closed.status(key[:-1]) == closed.status(authorization=key) == 401


@given(st.sampled_from(["Basic ", "Bearer ", ""]), st.text())
def test_any_header_gives_at_most_one_key(scheme, text):
    assert len(offered_keys({"authorization": scheme + text})) <= 1


def test_a_key_is_shown_once_and_listed_with_its_last_use(rig):
    server = Replica(rig, admin_key=CONFIGURED)
    key = server.make("ingest", service="nul\0")

    def listed():
        return server.http.get("/api/v1/keys", headers=bearer(CONFIGURED)).json()["items"][0]

    assert (listed()["hint"], listed()["service"], listed()["last_used_at"]) == (key[:10], "nul\0", None)
    server.export(key)
    first_use = eventually(lambda: listed()["last_used_at"])
    rig.now += 61 * SECOND
    server.export(key)
    eventually(lambda: listed()["last_used_at"] > first_use)
    with rig.database.read() as connection:
        assert key[10:] not in f"{listed()}{connection.execute(select(api_keys)).all()}"


def test_a_bad_key_request_names_its_fault(closed):
    closed.make("read")
    for body, status, words in (
        ({"name": "read", "role": "read"}, 409, "already a key"),
        ({"name": "tied", "role": "read", "service": "tutor"}, 422, "service: Only an ingest key"),
    ):
        response = closed.http.post("/api/v1/keys", json=body, headers=bearer(CONFIGURED))
        assert (response.status_code, words in response.json()["detail"]) == (status, True)
    closed.revoke("read")
    assert closed.http.delete("/api/v1/keys/read", headers=bearer(CONFIGURED)).status_code == 404
    assert closed.status(closed.make("read")) == 200


def test_the_first_key_closes_the_server_for_good_and_locks_nobody_out(rig):
    server = Replica(rig)
    assert (server.status("a-placeholder"), server.status(host="traces.example")) == (200, 403)
    made = server.http.post("/api/v1/keys", json={"name": "agent", "role": "ingest"}).json()
    assert (server.status(), server.export(made["key"]).status_code) == (401, 200)
    assert server.status(made["admin_key"], host="traces.example") == 200

    for name in ("agent", "admin"):
        server.revoke(name, by=made["admin_key"])
    assert (server.status(), server.status(made["admin_key"]), Replica(rig).status()) == (401, 401, 401)
    assert Replica(rig, admin_key=CONFIGURED).status(CONFIGURED) == 200


def test_of_replicas_that_start_at_once_one_makes_the_admin_key(rig):
    def start(_):
        with rig.database.write() as connection:
            return first_admin_key(connection, rig.now)

    assert Replica(rig, always_closed=True).status() == 401
    with ThreadPoolExecutor(8) as pool:
        (key,) = filter(None, pool.map(start, range(8)))
    assert Replica(rig).status(key, "/api/v1/keys") == 200


def test_another_replica_takes_a_new_key_at_once_and_drops_a_revoked_one_in_two_seconds(rig):
    one, other = Replica(rig, admin_key=CONFIGURED), Replica(rig, admin_key=CONFIGURED)
    assert other.status() == 401
    key = one.make("read")
    assert other.status(key) == 200
    one.revoke("read")
    other.seconds += 2
    assert (one.status(key), other.status(key)) == (401, 401)


def test_neither_exports_nor_wrong_keys_cost_a_query_each(closed, runner):
    key = closed.make("ingest")
    closed.export(key)
    reads = closed.reads
    assert {closed.export(key).status_code for _ in range(40)} == {200}
    assert (closed.reads, closed.writes <= 2) == (reads, True)

    async def many_wrong_keys():
        return await asyncio.gather(*(closed.gate.keyring.holder([f"tgk_{number}"]) for number in range(500)))

    assert set(runner.run(many_wrong_keys())) == {None}
    assert closed.reads - reads < 50


@pytest.mark.parametrize("admin_key", [None, CONFIGURED])
def test_while_the_database_is_down_the_answer_is_503(sqlite_rig, admin_key):
    server = Replica(sqlite_rig, admin_key=admin_key)
    assert server.status(admin_key) == 200
    server.is_down = True
    server.seconds += 2
    assert {server.status(key) for key in (None, "wrong", CONFIGURED)} == {503}
    refused = server.export(admin_key)
    assert (refused.status_code, refused.headers["retry-after"], b"db.internal" in refused.content) == (503, "1", False)
    assert server.status(path="/healthz") == 200
    for key in (None, "wrong", CONFIGURED):
        scraped = server.http.get("/metrics", headers=bearer(key)).raise_for_status().text
        samples = [line for line in scraped.splitlines() if not line.startswith("#")]
        assert (samples == ["tracegrade_database_up 0.0"]) == (key != CONFIGURED or admin_key is None)
    server.is_down = False
    assert server.status(admin_key) == 200


def test_the_readiness_check_does_not_tell_strangers_where_the_database_is(closed, monkeypatch):
    closed.is_down = True
    monkeypatch.setattr(closed.rig.database, "read", closed.read)
    response = closed.http.get("/readyz")
    assert (response.status_code, response.json()["detail"]) == (503, "The database is not available.")


def test_a_refusal_comes_before_the_body_is_read(closed, runner):
    async def receive():
        raise AssertionError("The body was read.")

    async def send(message):
        statuses.append(message.get("status"))

    for path in ("/v1/traces", "/api/v1/evalsets"):
        statuses = []
        scope = {"type": "http", "method": "POST", "path": path, "query_string": b"", "headers": []}
        runner.run(closed.app(scope, receive, send))
        assert statuses[0] == 401


def test_a_tied_key_stores_only_its_own_service(closed):
    key = closed.make("ingest", service="tutor")
    own, other = a_run(), a_run()
    mixed = closed.export(key, own.export() + other.export(service="shop"))
    partial = ExportTraceServiceResponse.FromString(mixed.content).partial_success
    assert (partial.rejected_spans, "'tutor'" in partial.error_message) == (len(other.spans), True)

    twice = TracesData.FromString(other.export())
    twice.resource_spans[0].resource.attributes.extend(key_values({"service.name": "shop"}))
    for body in (other.export(service="shop"), twice.SerializeToString()):
        assert closed.export(key, body).status_code == 403
    assert [closed.status(CONFIGURED, f"/api/v1/traces/{trace.id}") for trace in (own, other)] == [200, 404]

    def logs(**resource):
        record = {"trace_id": b"t" * 16, "span_id": b"s" * 8, "event_name": "gen_ai.user.message"}
        scoped = {"resource": {"attributes": key_values(resource)}, "scope_logs": [{"log_records": [record]}]}
        return LogsData(resource_logs=[scoped]).SerializeToString()

    assert closed.export(key, logs(), "logs").status_code == 403
    mixed = closed.export(key, logs() + logs(**{"service.name": "tutor"}), "logs")
    assert ExportLogsServiceResponse.FromString(mixed.content).partial_success.rejected_log_records == 1


def test_strangers_cannot_push_other_refusals_off_the_list(closed):
    closed.export(closed.make("read", "dashboard"))
    for number in range(30):
        closed.http.post(f"/{number}/v1/traces", headers={"host": f"{number}.example"})
        closed.http.post("/v1/traces", headers={"origin": f"http://{number}.example"})
    refused = closed.http.get("/api/v1/status", headers=bearer(CONFIGURED)).json()["refused_exports"]
    assert [each["count"] for each in refused] == [30, 30, 1]
    assert refused[2]["message"] == "The key 'dashboard' has the role read. This needs ingest or admin."


def test_a_write_key_cannot_choose_a_judges_model(sqlite_rig, model):
    stored = sqlite_rig.judge(model)
    server = Replica(sqlite_rig, admin_key=CONFIGURED)
    key = server.make("write")

    def post(path, key, **body):
        return server.http.post(f"/api/v1/suite-runs{path}", json=body, headers=bearer(key))

    def begin(use, key):
        trial = {"thread": "a", "trial": 1, "session_id": "s", "trace_ids": [a_run().id]}
        return post("", key, suite="tutor", evaluators=[[use]], trials=[trial])

    run_id = begin(stored, key).json()["id"]
    for params in ({"model": "openai/dear"}, {"provider": "quality", "model": "openai/dear"}):
        use = {"evaluator": "quality", "params": params}
        turn = {"case": {"message": "Hi", "evaluators": [use]}, "sent_at": 0, "replied_at": 0}
        assert begin(use, key).status_code == 403
        assert post(f"/{run_id}/trials", key, session_id="s", evaluators=[use], turns=[]).status_code == 403
        assert post(f"/{run_id}/trials", key, session_id="s", evaluators=[stored], turns=[turn]).status_code == 403
    assert begin(use, CONFIGURED).status_code == 201


def test_a_sign_in_is_a_cookie_that_is_not_the_key(closed):
    key = closed.make("read")
    sent_away = closed.http.get("/traces?service=a%26b", headers=PAGE)
    assert (sent_away.status_code, sent_away.headers["location"]) == (
        303,
        "/sign-in?next=%2Ftraces%3Fservice%3Da%2526b",
    )
    assert 'data-then="/traces?service=a%26b"' in closed.http.get(sent_away.headers["location"]).text
    for wrong, status in (("tgk_wrong", 401), (closed.make("ingest"), 403)):
        assert closed.http.post("/sign-in", json={"key": wrong}).status_code == status

    def cookie(url, **headers):
        return closed.browser(url).post("/sign-in", json={"key": key}, headers=headers).headers["set-cookie"]

    plain = cookie("http://127.0.0.1")
    assert ("HttpOnly" in plain, "SameSite=lax" in plain, "Secure" in plain, key[4:] in plain) == (1, 1, 0, 0)
    assert "Secure" in cookie("https://127.0.0.1")
    assert "Secure" in cookie("http://traces.example", origin="https://traces.example")
    browser = closed.signed_in(key)
    assert [browser.get(path, headers=PAGE).status_code for path in ("/api/v1/services", "/keys")] == [200, 403]
    assert closed.status(cookie=f"{COOKIE}=0.{browser.cookies[COOKIE].partition('.')[2]}") == 401


def test_a_sign_in_ends_with_sign_out_with_its_key_and_with_time(rig):
    server = Replica(rig, admin_key=CONFIGURED)
    key = server.make("read")
    browsers = [server.signed_in(each) for each in (key, key, CONFIGURED)]
    cookies = [f"{COOKIE}={browser.cookies[COOKIE]}" for browser in browsers]

    def statuses(server):
        return [server.status(cookie=cookie) for cookie in cookies]

    browsers[0].post("/sign-out")
    assert statuses(server) == [401, 200, 200]
    assert statuses(Replica(rig, admin_key="the-admin-key-was-changed")) == [401, 200, 401]
    server.revoke("read")
    assert statuses(server) == [401, 401, 200]
    rig.now += 7 * DAY
    server.seconds += 2
    assert server.status(cookie=cookies[2]) == 401


def test_a_sign_in_leads_only_to_our_own_pages(closed):
    for target in ("https://a.example", "//a.example", "/\\a.example", "/\t/a.example", "javascript:alert(1)", "/{a}"):
        assert 'data-then="/"' in closed.http.get("/sign-in", params={"next": target}).text, target


def test_no_page_offers_a_key_a_call_or_a_link_that_it_would_be_refused(sqlite_rig):
    rig = sqlite_rig
    rig.create("/providers", name="own", model="openai/a")
    rig.create("/evaluators", name="own", prompt="{trace.output}")
    rig.create("/webhooks", name="own", url="http://127.0.0.1/hook", services=["none"])
    rig.monitor(name="own")
    rig.settle(trace := a_run())
    rig.create("/evalsets/own/capture", trace_id=trace.id)
    pages = ["/", "/connect", f"/traces/{trace.id}", "/providers", "/providers/own/edit", "/evalsets/own/case"]
    pages += [
        f"/{kind}{one}" for kind in ("monitors", "evaluators", "evalsets", "alerts/webhooks") for one in ("", "/own")
    ]
    pages += ["/monitors/new", "/monitors/own/edit", "/monitors/own/runs", "/evaluators/new"]
    pages += [f"/evaluators/step_success_rate{tab}" for tab in ("", "/review")]
    server = Replica(rig, admin_key=CONFIGURED)

    def roles_needed_by_what_is_offered(role):
        key = bearer(server.make(role))
        markup = "".join(server.http.get(path, headers=key).raise_for_status().text for path in pages)
        calls = re.findall(r'data-api="(\w+) ([^"?]*)', markup)
        links = [("GET", path) for path in re.findall(r'href="(/[^"?]*)', markup)]
        return {role_needed(*call) for call in calls + links} - {None}

    assert roles_needed_by_what_is_offered("read") == {"read"}
    assert roles_needed_by_what_is_offered("write") == {"read", "write"}
    assert roles_needed_by_what_is_offered("admin") == {"read", "write", "admin"}


def test_other_sites_cannot_post_even_behind_a_proxy(closed):
    browser = closed.signed_in(CONFIGURED)
    public = {"origin": "https://traces.example"}

    def post(headers, path="/api/v1/reindex"):
        return browser.post(path, headers=headers).status_code

    for headers in (public, {"origin": "null"}, {"sec-fetch-site": "same-site"}, {"origin": "http://127.0.0.1:81"}):
        assert post(headers) == post(headers, "/sign-in") == post(headers, "/v1/traces") == 403
    for headers in ({"sec-fetch-site": "same-origin"}, {"x-forwarded-host": "traces.example"}):
        assert post(public | headers) == 200
    assert browser.get("/keys", headers={"sec-fetch-site": "cross-site"}).status_code == 200
