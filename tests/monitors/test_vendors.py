"""The examples in docs/providers.md, each against a mock of its vendor."""

import json
import os
import re
import socket
import threading
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.model_server import GOOD, Refusal, Reply
from tests.support.vendors import REPLIES, error, reply
from tracegrade.evaluators.judge.client import Completion, Request
from tracegrade.evaluators.outcomes import Usage
from tracegrade.monitors.calling.client import LiteLlmClient
from tracegrade.monitors.calling.probe import try_provider
from tracegrade.monitors.calling.refusal import LONGEST_WAIT_SECONDS, read_refusal
from tracegrade.monitors.provider import ROUTES_WITH_OWN_ADDRESS, NewProvider, Provider, ProviderSettings
from tracegrade.store.errors import Invalid
from tracegrade.store.vault import Vault

MANUAL = (Path(__file__).parents[2] / "docs" / "providers.md").read_text()
EXAMPLES = {each["name"]: each for each in map(json.loads, re.findall(r"```json\n(.*?)```", MANUAL, re.DOTALL))}
VAULT = Vault("test")
ACCESS_KEYS = {"api_key": None, "aws_access_key_id": "AKIAOWN", "aws_secret_access_key": "own-secret"}
REJECTED, UNREACHABLE = ("judge_rejected", True), ("judge_unreachable", True)
FILTERED, TOO_LONG = ("judge_content_filtered", False), ("judge_context_exceeded", False)
every_vendor = pytest.mark.parametrize("vendor", REPLIES)


@pytest.fixture(autouse=True)
def reachable(model, monkeypatch):
    """The ports that a test may connect to. Any other attempt is stopped, and fails the test."""
    ports, strays, connect, resolve = {model.server_port}, [], socket.socket.connect, socket.getaddrinfo

    def guarded_connect(self, address):
        if address[0] != "127.0.0.1" or address[1] not in ports:
            strays.append(address)
            raise ConnectionRefusedError
        return connect(self, address)

    def guarded_resolve(host, *rest, **options):
        if host == "127.0.0.1":
            return resolve(host, *rest, **options)
        if not str(host).endswith(".invalid"):
            strays.append(host)
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    for name in [name for name in os.environ if re.match(r"AWS_|(\w+_API_KEY|\w+_PROXY)$", name.upper())]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setattr(socket.socket, "connect", guarded_connect)
    monkeypatch.setattr(socket, "getaddrinfo", guarded_resolve)
    yield ports
    assert strays == []


@pytest.fixture
def client(model):
    def client(vendor, /, **changes):
        address = model.url if vendor in ("openai", "local") else model.url.removesuffix("/v1")
        new = NewProvider(**EXAMPLES[vendor] | {"api_base": address} | changes)
        settings = new.model_dump(include={"name", *ProviderSettings.model_fields})
        return LiteLlmClient(Provider(**settings, health_name="p", sealed=VAULT.seal(new.secret_values())), VAULT)

    return client


@pytest.fixture
def ask(client, model, runner):
    def ask(vendor, answer, prompt="Is it right?", timeout=30, /, **changes):
        model.script = answer if callable(answer) else lambda _: answer
        return runner.run(client(vendor, **changes).complete(Request(prompt, 0, 50, timeout)))

    return ask


def kind(failure):
    return failure.reason, failure.can_pass


@pytest.mark.parametrize(
    ("vendor", "path", "header", "key"),
    [
        ("openai", "/v1/chat/completions", "authorization", "Bearer YOUR-KEY"),
        ("azure", "/openai/deployments/my-deployment/chat/completions?api-version=2024-10-21", "api-key", "YOUR-KEY"),
        ("anthropic", "/v1/messages", "x-api-key", "YOUR-KEY"),
        ("gemini", "/models/gemini-2.5-flash:generateContent", "x-goog-api-key", "YOUR-KEY"),
        ("bedrock", "/model/us.amazon.nova-lite-v1%3A0/converse", "authorization", "Bearer YOUR-KEY"),
        ("ollama", "/api/chat", "authorization", "Bearer no-key"),
        ("local", "/v1/chat/completions", "authorization", "Bearer no-key"),
    ],
)
def test_each_example_gets_a_reply_with_its_tokens(ask, model, vendor, path, header, key):
    completion = ask(vendor, reply(vendor))
    (call,) = model.calls
    assert (call.path.endswith(path), call.headers[header]) == (True, key)
    assert "Is it right?" in str(call.body)
    assert (completion.text, completion.usage.input_tokens, completion.usage.output_tokens) == (GOOD, 100, 30)
    assert (completion.usage.cost_usd is None) == (vendor in ("ollama", "local"))


def test_a_model_that_has_only_the_responses_api_is_served(ask, model):
    message = {"type": "message", "id": "1", "role": "assistant", "status": "completed"}
    output = [message | {"content": [{"type": "output_text", "text": GOOD, "annotations": []}]}]
    usage = {"input_tokens": 100, "output_tokens": 30, "total_tokens": 130}
    answer = {"id": "1", "object": "response", "created_at": 1, "status": "completed", "output": output, "usage": usage}
    completion = ask("openai", answer | {"model": "judge"}, model="openai/responses/judge")
    assert (completion, model.calls[0].path) == (Completion(GOOD, Usage(100, 30, None)), "/v1/responses")


@every_vendor
def test_cached_input_has_its_own_price_and_missing_counts_are_unknown(ask, vendor):
    price = {"input": 1000, "output": 2000, "cached_input": 100}
    assert ask(vendor, reply(vendor), price=price).usage == Usage(100, 30, 0.16 if vendor == "ollama" else 0.124)
    assert ask(vendor, reply(vendor, counted=False), price=price).usage == Usage(None, None, None)


@every_vendor
@pytest.mark.parametrize(
    ("status", "expected"),
    [(401, REJECTED), (404, REJECTED), (422, ("judge_rejected", False)), (429, UNREACHABLE), (503, UNREACHABLE)],
)
def test_an_error_is_one_request_with_its_wait_and_without_the_key(ask, model, vendor, status, expected):
    failure = ask(vendor, error(vendor, status, "Not for YOUR-KEY.", headers={"Retry-After": "7"}), api_key="YOUR-KEY")
    assert (kind(failure), failure.retry_after, len(model.calls)) == (expected, 7 if expected[1] else None, 1)
    assert failure.explanation.endswith(f"({status}): Not for [masked].")


VENDORS_OWN_ERRORS = [
    ("openai", 429, "You exceeded your current quota.", "insufficient_quota", REJECTED),
    ("openai", 400, "Your prompt was flagged.", "invalid_prompt", FILTERED),
    ("openai", 400, "This model's maximum context length is 8192 tokens.", "context_length_exceeded", TOO_LONG),
    ("openai", 429, "Request too large for gpt-4o on tokens per min.", "rate_limit_exceeded", TOO_LONG),
    ("azure", 400, "The prompt triggered the content management policy.", "content_filter", FILTERED),
    ("azure", 400, "Too many tokens.", "context_length_exceeded", TOO_LONG),
    ("azure", 404, "The deployment does not exist.", "DeploymentNotFound", REJECTED),
    ("anthropic", 400, "Your credit balance is too low to access the API.", None, REJECTED),
    ("anthropic", 400, "prompt is too long: 210000 tokens > 200000 maximum", None, TOO_LONG),
    ("anthropic", 400, "Output blocked by content filtering policy", None, FILTERED),
    ("anthropic", 529, "Overloaded", "overloaded_error", UNREACHABLE),
    ("gemini", 400, "API key not valid.", "API_KEY_INVALID", REJECTED),
    ("gemini", 400, "The input token count (9) exceeds the maximum number of tokens allowed (8).", None, TOO_LONG),
    ("gemini", 429, "You exceeded your current quota, please check your plan and billing.", None, UNREACHABLE),
    ("bedrock", 400, "Input is too long for requested model.", None, TOO_LONG),
    ("bedrock", 400, "The provided model identifier is invalid.", None, REJECTED),
    ("bedrock", 429, "Too many tokens, please wait before trying again.", None, UNREACHABLE),
    ("ollama", 400, "the prompt is longer than the context length currently available", None, TOO_LONG),
    ("local", 400, "request (6031 tokens) exceeds the available context size", "exceed_context_size_error", TOO_LONG),
]


@pytest.mark.parametrize(("vendor", "status", "message", "code", "expected"), VENDORS_OWN_ERRORS)
def test_a_vendors_own_error_is_named(ask, model, vendor, status, message, code, expected):
    assert (kind(ask(vendor, error(vendor, status, message, code))), len(model.calls)) == (expected, 1)


@every_vendor
def test_an_error_that_repeats_the_trace_is_not_taken_for_what_the_trace_says(ask, model, vendor):
    said = [f"{message} {code}" for _, _, message, code, _ in VENDORS_OWN_ERRORS]
    prompt = "\n".join(["The temperature is 20C. Request timed out. Rate limit reached.", *said])
    for echo in (prompt, f"Cannot read: {prompt}", f"Cannot read: {json.dumps(prompt)}"):
        assert kind(ask(vendor, error(vendor, 400, echo), prompt)) == ("judge_rejected", False)
    assert len(model.calls) == 3


def test_a_real_error_counts_although_the_trace_holds_the_same_one(ask):
    message = "Your credit balance is too low."
    assert kind(ask("anthropic", error("anthropic", 400, message), f"The agent said: {message}")) == REJECTED


@pytest.mark.parametrize(
    ("vendor", "cut_off", "filters"),
    [
        ("openai", "length", ["content_filter"]),
        ("azure", "length", ["content_filter"]),
        ("anthropic", "max_tokens", ["refusal"]),
        ("gemini", "MAX_TOKENS", ["SAFETY", "PROHIBITED_CONTENT", "RECITATION"]),
        ("bedrock", "max_tokens", ["content_filtered", "guardrail_intervened"]),
        ("ollama", "length", []),
    ],
)
def test_a_reply_that_was_stopped_says_why(ask, vendor, cut_off, filters):
    replies = [ask(vendor, reply(vendor, finish=finish)) for finish in (None, cut_off, *filters)]
    expected = [(False, False), (True, False), *[(False, True)] * len(filters)]
    assert [(each.hit_output_limit, each.filtered) for each in replies] == expected


def test_refusals_that_come_with_a_200(ask):
    blocked = {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": {"promptTokenCount": 9}}
    (declined := reply("openai", None))["choices"][0]["message"]["refusal"] = "I cannot help with that."
    assert (kind(ask("gemini", blocked)), ask("openai", declined).filtered) == (FILTERED, True)


@every_vendor
@pytest.mark.parametrize("body", ["<html>Welcome</html>", {"status": "ok"}])
def test_a_server_that_is_no_chat_api_gives_no_completion(ask, vendor, body):
    failure = ask(vendor, Refusal(200, body=body))
    assert (kind(failure), "chat reply" in failure.explanation) == (UNREACHABLE, True)


@every_vendor
def test_a_server_that_hangs_up_is_asked_once(ask, model, vendor):
    failure = ask(vendor, lambda _: 1 / 0)
    assert (kind(failure), "broke off" in failure.explanation, len(model.calls)) == (UNREACHABLE, True, 1)


@pytest.mark.parametrize("vendor", ["openai", "anthropic"])
def test_a_server_that_never_answers_is_a_timeout(ask, vendor):
    release = threading.Event()
    assert kind(ask(vendor, lambda _: release.wait(60) and GOOD, "Hello", 0.1)) == ("timeout", True)
    release.set()


@pytest.mark.parametrize(
    ("headers", "delay", "wait"),
    [
        ({"retry-after": "2", "retry-after-ms": "1500"}, None, 1.5),
        ({"retry-after": "Fri, 01 Jan 2027 00:00:30 GMT"}, None, 30),
        ({"retry-after": "Thu, 01 Jan 1970 00:00:00 GMT"}, None, 0),
        ({}, "12.5s", 12.5),
        ({"retry-after": "1e999"}, None, LONGEST_WAIT_SECONDS),
        ({"retry-after": "nan", "retry-after-ms": "-5"}, "soon", None),
    ],
)
def test_the_wait_that_a_provider_asks_for(headers, delay, wait):
    body = json.dumps({"error": {"details": [{"retryDelay": delay}]}})
    assert read_refusal(429, headers, body, datetime(2027, 1, 1, tzinfo=UTC)).retry_after == wait


_FIELDS = st.sampled_from(["error", "message", "details", "code", "retryDelay"])
_LEAVES = st.none() | st.floats() | st.text(max_size=8)


@given(st.text() | st.floats().map(str), st.recursive(_LEAVES, lambda x: st.lists(x) | st.dictionaries(_FIELDS, x)))
def test_any_error_can_be_read_and_its_wait_is_bounded(header, body):
    refusal = read_refusal(429, {"retry-after": header}, json.dumps(body), datetime.now(UTC))
    assert isinstance(refusal.message, str)
    assert 0 <= (refusal.retry_after or 0) <= LONGEST_WAIT_SECONDS


def test_a_refused_parameter_is_dropped_and_remembered(ask, model):
    def script(call):
        if "max_tokens" in call.body:
            return Refusal(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        return Refusal(400, "Unsupported value: 'temperature' cannot be 0.") if "temperature" in call.body else GOOD

    assert [ask("local", script, "The temperature is 20C.").text for _ in range(2)] == [GOOD] * 2
    assert (len(model.calls), model.calls[-1].body["max_completion_tokens"]) == (4, 50)
    assert ask("openai", GOOD, model="openai/o3-mini").text == GOOD


@pytest.mark.parametrize("route", ["ollama", "ollama_chat"])
def test_ollama_gives_no_verdict_on_a_prompt_that_it_cut(ask, model, route):
    cut = reply("ollama") | {"prompt_eval_count": 8192}
    assert kind(ask("ollama", cut, model=f"{route}/my-model", context_tokens=None)) == TOO_LONG
    (call,) = model.calls
    assert (call.body["truncate"], call.body["shift"], call.body["options"]["num_ctx"]) == (False, False, 8192)


@pytest.fixture
def servers_keys(monkeypatch, model):
    vendors = {"OPENAI", "AZURE", "AZURE_OPENAI", "GOOGLE", "OR", "TOGETHERAI", *ROUTES_WITH_OWN_ADDRESS}
    keys = ("API_KEY", "AUTH_TOKEN", "AD_TOKEN", "TOKEN", "ADMIN_KEY", "ORGANIZATION", "ORG_ID", "PROJECT_ID")
    aws = ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "BEARER_TOKEN_BEDROCK", "PROFILE", "ROLE_ARN")
    names = [f"{vendor.upper()}_{key}" for vendor in vendors for key in keys] + [f"AWS_{key}" for key in aws]
    for name in (*names, "AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET"):
        monkeypatch.setenv(name, f"sk-server-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: sk-server-1\nAuthorization: Bearer sk-server-2")
    for name in ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_BEDROCK_RUNTIME_ENDPOINT"):
        monkeypatch.setenv(name, f"{model.url}/sk-server")


@pytest.mark.usefixtures("servers_keys")
@pytest.mark.parametrize("route", [*ROUTES_WITH_OWN_ADDRESS, "openai/responses", "azure/responses", None])
@pytest.mark.parametrize("version", ["v1", "2024-10-21"])
def test_no_key_of_the_servers_goes_to_a_providers_own_address(route, version, model, runner):
    model.script = lambda _: Refusal(400)
    provider = Provider(
        name="p", health_name="p", model=f"{route}/judge" if route else "judge", api_base=model.url, api_version=version
    )
    runner.run(LiteLlmClient(provider, VAULT).complete(Request("Hello", 0, 10, 30)))
    assert len(model.calls) == 1
    assert "sk-server" not in str(model.calls)


@pytest.mark.usefixtures("servers_keys")
@pytest.mark.parametrize("token", [None, "own-token"])
@pytest.mark.parametrize("name", ["us.amazon.nova-lite-v1:0", "agentcore/x", "arn:aws:bedrock:us-east-1:1:profile/x"])
def test_bedrock_signs_with_the_providers_own_keys_and_looks_up_none(ask, model, monkeypatch, name, token):
    monkeypatch.setattr("botocore.session.Session.__init__", lambda *_: pytest.fail("AWS credentials were looked up"))
    completion = ask("bedrock", reply("bedrock"), **ACCESS_KEYS, aws_session_token=token, model=f"bedrock/{name}")
    (call,) = model.calls
    assert (completion.text, call.headers.get("x-amz-security-token")) == (GOOD, token)
    assert re.match(r"AWS4-HMAC-SHA256 Credential=AKIAOWN/\d+/us-east-1/bedrock/", call.headers["authorization"])
    assert "sk-server" not in str(call)


@pytest.mark.parametrize("variable", ["AWS_ROLE_NAME", "AWS_PROFILE_NAME"])
def test_bedrock_is_not_called_when_the_servers_identity_would_replace_the_keys(ask, model, monkeypatch, variable):
    monkeypatch.setenv(variable, "server")
    failure = ask("bedrock", reply("bedrock"), **ACCESS_KEYS)
    assert (kind(failure), variable in failure.explanation, model.calls) == (REJECTED, True, [])


@pytest.mark.parametrize(
    ("vendor", "address", "keys"),
    [
        ("openai", "OPENAI_API_BASE", ["OPENAI_API_KEY"]),
        ("anthropic", "ANTHROPIC_API_BASE", ["ANTHROPIC_API_KEY"]),
        ("gemini", "GEMINI_API_BASE", ["GEMINI_API_KEY"]),
        ("bedrock", "AWS_BEDROCK_RUNTIME_ENDPOINT", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]),
    ],
)
def test_with_no_address_and_no_key_the_servers_is_needed(ask, model, monkeypatch, vendor, address, keys):
    monkeypatch.setenv(address, model.url)
    assert (kind(ask(vendor, reply(vendor), api_base=None, api_key=None)), model.calls) == (REJECTED, [])
    for name in keys:
        monkeypatch.setenv(name, "of-the-server")
    assert isinstance(ask(vendor, reply(vendor), api_base=None, api_key=None), Completion)
    assert "of-the-server" in str(model.calls)


@pytest.mark.parametrize(
    ("vendor", "changes", "mend"),
    [
        ("bedrock", {"api_key": None}, "role is not used"),
        ("bedrock", {"aws_region": None}, "give the region"),
        ("bedrock", ACCESS_KEYS | {"aws_secret_access_key": None}, "as a pair"),
        ("bedrock", ACCESS_KEYS | {"api_key": "also"}, "either"),
        ("bedrock", {"aws_region": "example.org/"}, "pattern"),
        ("bedrock", ACCESS_KEYS | {"aws_session_token": "os.environ/HOME"}, "the value itself"),
        ("openai", {"aws_region": "us-east-1"}, "Only a bedrock/ model"),
    ],
)
def test_aws_settings_that_cannot_work_are_refused(client, vendor, changes, mend):
    with pytest.raises((Invalid, ValueError), match=mend):
        client(vendor, **changes)


def test_the_manual_has_every_field_and_route():
    assert [name for name in (*NewProvider.model_fields, *ROUTES_WITH_OWN_ADDRESS) if f"`{name}`" not in MANUAL] == []


def test_a_trial_shows_the_reply_and_its_cost(client, runner):
    trial = runner.run(try_provider(client("local", price={"input": 1000, "output": 1000})))
    assert (trial.ok, trial.reason, trial.reply, trial.input_tokens, trial.cost_usd) == (True, None, GOOD, 100, 0.11)


@pytest.mark.parametrize(
    ("answer", "address", "reason", "mend"),
    [
        (Refusal(401, "Bad: YOUR-KEY"), "http://{mock}/v1", "judge_rejected", "key was refused"),
        (Refusal(404, "The model does not exist."), "http://{mock}/v1", "judge_rejected", "Check its name"),
        (Refusal(404, body="Not found"), "http://{mock}", "judge_rejected", "ends in /v1"),
        (GOOD, "https://{mock}/v1", "judge_unreachable", "TLS handshake"),
        (GOOD, "http://{closed}/v1", "judge_unreachable", "Nothing is listening"),
        (GOOD, "http://judge.invalid/v1", "judge_unreachable", "DNS"),
        (Reply("", "length"), "http://{mock}/v1", "judge_reply_unreadable", "larger max_tokens"),
        (Reply(None, "content_filter"), "http://{mock}/v1", "judge_content_filtered", "filter"),
    ],
)
def test_a_trial_explains_a_failure(client, model, runner, reachable, answer, address, reason, mend):
    model.script = lambda _: answer
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        reachable.add(port := closed.getsockname()[1])
        api_base = address.format(mock=f"127.0.0.1:{model.server_port}", closed=f"127.0.0.1:{port}")
        trial = runner.run(try_provider(client("openai", api_base=api_base)))
    assert (trial.ok, trial.reason) == (False, reason)
    assert mend in trial.explanation
    assert "YOUR-KEY" not in trial.model_dump_json()
