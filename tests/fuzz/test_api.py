"""No request to a route or a page gets a 5xx or no reply, or leaves something behind on which a worker fails."""

import html
import json
import re
from collections import Counter
from contextlib import ExitStack, suppress
from random import Random
from urllib.parse import parse_qsl, quote, urlsplit

import httpx
import pytest
import schemathesis
from fastapi import FastAPI
from hypothesis import given
from hypothesis import strategies as st
from schemathesis import GenerationMode

from tests.fuzz.damage import ODD_TEXTS, damaged_bytes, damaged_json
from tests.fuzz.effort import IS_LONG, ROUNDS, SEED, fuzzed
from tests.fuzz.stock import Stock, fill, variables
from tests.support.model_server import ModelServer
from tests.support.receiver import Receiver
from tests.support.server import Server
from tracegrade.api.dashboard.site import page_routers

METHODS = ["GET", "POST", "PATCH", "PUT", "DELETE"]  # what destroys goes last
SAMPLED_OPERATIONS = 12  # in the short run


@pytest.fixture(scope="module", params=["sqlite", "postgresql"] if IS_LONG else ["sqlite"])
def stock(request, tmp_path_factory):
    url = request.getfixturevalue("new_postgres_database")() if request.param == "postgresql" else None
    with ExitStack() as stack:
        model, receiver = stack.enter_context(ModelServer()), stack.enter_context(Receiver())
        server = stack.enter_context(Server(tmp_path_factory.mktemp("stock"), url, **variables(model.url)))
        stock = Stock(server, model.url, receiver.url, f"{SEED} {request.param}")
        fill(stock)
        yield stock


class Asker:
    """Gathers every fault, so that one does not hide the next."""

    def __init__(self, stock):
        self.stock, self.statuses, self.faults = stock, Counter(), {}
        self.random, self.log_start = Random(stock.seed), len(stock.server.log)

    def __call__(self, method, path, query=(), body=None, content=None):
        headers = {"accept": "text/html,*/*", "content-type": "application/json" if content is None else "text/csv"}
        content = content if body is None else json.dumps(self.stock.pinned(body))
        query = [(name, "0" if name == "wait" else value) for name, value in query]
        try:
            response = self.stock.server.http.request(method, path, params=query, content=content, headers=headers)
        except (httpx.InvalidURL, UnicodeEncodeError):  # no client could send it
            return None
        except httpx.TransportError as error:
            response = httpx.Response(599, text=repr(error))
        self.statuses[response.status_code] += 1
        if response.is_server_error:
            asked = f"{path} {query!a} {content!a}"
            self.faults.setdefault(f"{response.status_code} {method} {path[:60]}", asked[:1500])
            with suppress(httpx.TransportError):  # use up the connection, which the server closes
                self.stock.server.http.get("/healthz")
        return response


@pytest.fixture
def ask(stock):
    return Asker(stock)


def check(ask):
    print(f"{ask.statuses.total()} requests, by status: {dict(sorted(ask.statuses.items()))}")
    log = ask.stock.server.log[ask.log_start :]
    assert not ask.faults, "\n".join(f"{fault}: {asked}" for fault, asked in ask.faults.items())
    assert "Traceback" not in log, log[-5000:]
    assert any(200 <= status < 300 for status in ask.statuses)


def operations(stock):
    """Those of the OpenAPI document, and the dashboard's, which it leaves out."""
    pages = FastAPI()
    for router in page_routers():
        pages.include_router(router)
    documents = stock.server.http.get("/openapi.json").json(), pages.openapi()
    found = [
        each.ok() for document in documents for each in schemathesis.openapi.from_dict(document).get_all_operations()
    ]
    return sorted(found, key=lambda operation: (METHODS.index(operation.method.upper()), -len(operation.path)))


def real_path(stock, template, given=None):
    """Each parameter names a stored object, unless it is `given`."""

    def value(match):
        collection, name = match.groups()
        real = stock.ids.get(name) or ("tutor" if collection == "services" else "1" if name == "run_id" else "one")
        return f"{collection}/{quote(str((given or {}).get(name, real)), safe='', errors='replace')}"

    return re.sub(r"([\w-]*)/\{(\w+)\}", value, template)


def test_pages_and_lists_take_odd_parameters(stock, ask):
    """Some pages read parameters that they do not declare. Their links and forms name those."""
    reads = [operation for operation in operations(stock) if operation.method.upper() == "GET"]
    places = {each.path: {parameter.name: None for parameter in each.query} for each in reads}
    links = {real_path(stock, path): names for path, names in places.items()}
    for path in list(links):
        page = ask("GET", path).text
        links[path] |= dict.fromkeys(re.findall(r'<(?:input|select)[^>]* name="([\w.]+)"', page))
        for link in map(urlsplit, map(html.unescape, re.findall(r'href="([^"]*\?[^"]*)"', page))):
            links.get(link.path or path, {}).update(parse_qsl(link.query))
    odd = [(path, name, text) for path, names in links.items() for name in names for text in ODD_TEXTS]
    for path, name, text in ask.random.sample(odd, min(len(odd), 150 * ROUNDS)):
        others = {key: value for key, value in links[path].items() if value and ask.random.random() < 0.7}
        ask("GET", path, (others | {name: text}).items())
    odd = [(path, name, text) for path in places for name in re.findall(r"\{(\w+)\}", path) for text in ODD_TEXTS]
    for path, name, text in ask.random.sample(odd, min(len(odd), 50 * ROUNDS)):
        ask("GET", real_path(stock, path, {name: text}))
    check(ask)


def test_an_id_too_large_for_the_database_is_no_fault(stock, ask):
    for operation in operations(stock):
        for name in re.findall(r"\{(\w+_id)\}", operation.path):
            for number in (2**63, -(2**64)):
                ask(operation.method.upper(), real_path(stock, operation.path, {name: number}))
    ask("GET", "/readyz")
    check(ask)


def test_good_requests_with_one_odd_value(stock, ask):
    """A generated body seldom names a real evaluator or trace, so it stops at the door. These get further."""
    twins = {"/api/v1/monitors": "/fragments/estimate"}
    for number in range(100 * ROUNDS):
        method, path, body = ask.random.choice(stock.requests)
        if "name" in body and method == "POST":
            body = body | {"name": f"new-{number}"}
        if ask.random.random() < 0.3 and re.search(r"(monitors|preview|try|keys|webhooks)$", path):
            path = twins.get(path, path.replace("/api/v1", "/fragments"))
        response = ask(method, path, body=damaged_json(body, ask.random))
        if response.status_code == 201 and "name" in body:
            look_at_and_remove(ask, path.removeprefix("/api/v1"), response.json()["name"])
    for form in ("json", "ballerina", "yaml", "csv") * 5 * ROUNDS:
        file = damaged_bytes(stock.server.api.get(f"/evalsets/one/export?format={form}").content, ask.random)
        ask("POST", "/api/v1/evalsets/imported/import", {"format": form, "replace": True}.items(), content=file)
    check(ask)


def look_at_and_remove(ask, collection, name):
    for path in (f"/api/v1{collection}/{name}", f"{collection}/{name}", f"{collection}/{name}/edit"):
        ask("GET", path)
    for form in ("ballerina", "yaml", "csv") if collection == "/evalsets" else ():
        ask("GET", f"/api/v1/evalsets/{name}/export", [("format", form)])
    if name.startswith("new-"):
        ask("DELETE", f"/api/v1{collection}/{name}")


def test_requests_generated_from_the_openapi_document(stock, ask):
    found = operations(stock)
    chosen = found if IS_LONG else sorted(ask.random.sample(found, SAMPLED_OPERATIONS), key=found.index)
    for operation in chosen:
        cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode])

        @fuzzed(3, shrink=False)
        @given(cases)
        def send(case):
            path = real_path(stock, case.path, case.path_parameters if ask.random.random() < 0.25 else None)
            listed = {name: value if isinstance(value, list) else [value] for name, value in (case.query or {}).items()}
            query = [(name, str(value)) for name, values in listed.items() for value in values if value is not None]
            is_json = isinstance(case.body, dict | list | str | int | float)
            ask(case.method, path, query, case.body if is_json else None)

        send()
    print(f"{len(chosen)} operations")
    check(ask)
