import json
import logging
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from tests.support.receiver import Receiver, answer, endless, send_what_is_due
from tests.support.server import eventually
from tests.support.spans import SECOND
from tracegrade.api.cli.configuration_file import configuration_text, read_configuration
from tracegrade.monitors.alerts.alert import Alarm, fire, firing, resolve
from tracegrade.monitors.outbound.posting import Poster
from tracegrade.monitors.outbound.threads import sending
from tracegrade.monitors.webhooks import deliveries
from tracegrade.monitors.webhooks.sending import MOST_ATTEMPTS, WebhookSender
from tracegrade.monitors.webhooks.signing import new_secret, signature_headers
from tracegrade.monitors.webhooks.tables import webhooks
from tracegrade.store.vault import Vault

TRACE = "ab" * 16


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def hook(rig, receiver, name="team", **fields):
    return rig.create("/webhooks", name=name, url=f"{receiver.url}/hunter_two", **fields)


def raise_alert(rig, key="a", kind="threshold", **fields):
    with rig.database.write() as connection:
        fire(connection, kind, key, Alarm(**{"subject": "s", "message": "It fell."} | fields), rig.now)


def end_alert(rig, key="a"):
    with rig.database.write() as connection:
        resolve(connection, firing(connection, "threshold")[key].id, "recovered", rig.now)


def sender(rig, **options):
    return WebhookSender(rig.database, rig.vault, rig.clock, **options)


def send(rig, after=0, **options):
    rig.now += after * SECOND
    send_what_is_due(sender(rig, **options))


def told(receiver):
    return [(event["type"], event["data"]["id"]) for event in (json.loads(each.body) for each in receiver.requests)]


def logged(rig, name="team"):
    return rig.get(f"/webhooks/{name}/deliveries")["items"]


def test_the_signature_is_that_of_the_specifications_example():
    secret, body = "whsec_" + "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", b'{"test": 2432232314}'
    headers = signature_headers(secret, "msg_p5jXN8AQM9LWM0D4loKWxJek", body, 1614265330 * SECOND)
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_an_alert_is_told_once_signed_and_with_links(rig, receiver):
    secret = hook(rig, receiver, headers={"X-Team": "blue"})["secret"]
    raise_alert(rig, message="a\0b", trace_ids=[TRACE])
    raise_alert(rig, message="It fell further.")
    end_alert(rig)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: send(rig, public_url="https://tg.test/"), range(4)))

    assert told(receiver) == [("alert.firing", 1), ("alert.resolved", 1)]
    request, event = receiver.requests[0], json.loads(receiver.requests[0].body)
    expected = signature_headers(secret, logged(rig)[1]["id"], request.body, rig.now) | {"x-team": "blue"}
    assert {name: request.headers[name] for name in expected} == expected
    assert event["data"]["message"] == "a\0b"
    assert event["links"] == {"alert": "https://tg.test/alerts/1", "traces": [f"https://tg.test/traces/{TRACE}"]}


def test_an_alert_that_is_rolled_back_is_not_told(sqlite_rig, receiver):
    hook(sqlite_rig, receiver)
    with pytest.raises(ZeroDivisionError), sqlite_rig.database.write() as connection:
        fire(connection, "drift", "a", Alarm(subject="s", message="m"), sqlite_rig.now)
        raise ZeroDivisionError
    assert logged(sqlite_rig) == []


def test_filters_must_all_match(sqlite_rig, receiver):
    hook(sqlite_rig, receiver, kinds=["threshold"], services=["tutor"], environments=["prod"])
    for key, other in enumerate([{}, {"kind": "drift"}, {"service": None}, {"environment": "dev"}]):
        raise_alert(sqlite_rig, str(key), **{"service": "tutor", "environment": "prod"} | other)
    assert [each["alert_id"] for each in logged(sqlite_rig)] == [1]


def test_retries_keep_the_id_and_one_alerts_order_and_honour_retry_after(rig, receiver):
    hook(rig, receiver)
    receiver.answers = [answer(500), answer(200), answer(429, retry_after=120)]
    raise_alert(rig)
    end_alert(rig)
    raise_alert(rig, "b")
    for after, requests in ((0, 2), (4, 2), (1, 3), (119, 3), (1, 5)):
        send(rig, after)
        assert len(receiver.requests) == requests
    assert told(receiver) == [*(("alert.firing", each) for each in (1, 2, 1, 1)), ("alert.resolved", 1)]
    assert len({receiver.requests[index].headers["webhook-id"] for index in (0, 2, 3)}) == 1


@pytest.mark.parametrize("status", [307, 404])
def test_a_lasting_refusal_is_final_until_it_is_sent_again(rig, receiver, status):
    hook(rig, receiver)
    receiver.answers = [answer(status, b"no_service", location="/elsewhere")]
    raise_alert(rig)
    send(rig)
    send(rig, after=3600)
    (failed,) = logged(rig)
    assert (failed["state"], len(receiver.requests)) == ("failed", 1)
    assert failed["error"].startswith(f"127.0.0.1 answered {status} (no_service).")
    retry = f"/webhooks/team/deliveries/{failed['id']}/retry"
    assert rig.api.post(retry).json()["state"] == "pending"
    send(rig)
    assert (logged(rig)[0]["state"], rig.api.post(retry).status_code) == ("delivered", 409)


def test_it_gives_up_and_a_firing_is_not_sent_after_its_resolving(sqlite_rig, receiver):
    hook(sqlite_rig, receiver)
    receiver.answers = [answer(503)] * MOST_ATTEMPTS
    raise_alert(sqlite_rig)
    end_alert(sqlite_rig)
    for _ in range(MOST_ATTEMPTS):
        send(sqlite_rig, after=3600)
    resolved, fired = logged(sqlite_rig)
    assert (fired["state"], fired["attempts"], resolved["state"]) == ("failed", MOST_ATTEMPTS, "delivered")
    assert sqlite_rig.api.post(f"/webhooks/team/deliveries/{fired['id']}/retry").status_code == 409


def test_the_work_of_a_sender_that_died_is_taken_up(rig, receiver):
    hook(rig, receiver)
    raise_alert(rig)
    with rig.database.write() as connection:
        deliveries.WEBHOOKS.claim(connection, 1, rig.now)
    send(rig)
    assert told(receiver) == []
    send(rig, after=60)
    assert told(receiver) == [("alert.firing", 1)]


def test_a_receiver_that_hangs_holds_up_no_other(sqlite_rig, receiver):
    with Receiver(lambda handler: handler.server.closing.wait()) as slow:
        hook(sqlite_rig, slow, "slow")
        raise_alert(sqlite_rig)
        with sending(sqlite_rig.database, [sender(sqlite_rig)]):
            eventually(lambda: slow.requests)
            hook(sqlite_rig, receiver)
            end_alert(sqlite_rig)
            eventually(lambda: receiver.requests)
            assert [each["attempts"] for each in logged(sqlite_rig, "slow")] == [0, 0]
            slow.closing.set()


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (endless(b"HTTP/1.1 200 OK\r\n", b"a", 0.01), "127.0.0.1 did not answer within 0.5 s."),
        (endless(b"HTTP/1.1 200 OK\r\n\r\n", b"a" * 9999), None),
        (endless(b"HTTP/1.1 200 OK\r\n\r\n", b"a", 0.01), None),
        (endless(b"", b"/hunter_two\r\n\r\n"), "127.0.0.1 closed the connection, or did not answer in HTTP."),
    ],
)
def test_an_endless_reply_is_cut_short(reply, error):
    with Receiver(reply) as receiver:
        got = Poster(deadline_seconds=0.5).post(receiver.url, {}, b"{}", time.time_ns())
    assert (got.error, len(got.body) <= 16 * 1024) == (error, True)


@pytest.mark.parametrize(
    "address",
    ["169.254.169.254", "fe80::1", "::ffff:169.254.0.1", "64:ff9b::a9fe:1", "fd00:ec2::254", "100.100.100.200"],
)
def test_a_name_that_resolves_to_a_forbidden_address_is_refused_before_any_connection(address, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It tried to connect."))
    reply = Poster(lambda _host: ["127.0.0.1", address]).post("http://hooks.test/x", {}, b"{}", 0)
    assert (reply.can_pass, reply.error.partition(".test ")[2][:10]) == (False, "is refused")


def test_it_connects_to_the_address_that_was_checked(receiver):
    host = f"hooks.test:{receiver.server_port}"
    assert Poster(lambda _host: ["127.0.0.1"]).post(f"http://{host}/x?y=1", {}, b"{}", 0).error is None
    assert (receiver.requests[0].headers["host"], receiver.requests[0].path) == (host, "/x?y=1")


@pytest.mark.parametrize(
    "wrong",
    [
        *({"url": f"{start}/hunter_two"} for start in ("ftp://a", "http://", "http://a:b", "http://a:99999", "")),
        *({"url": f"http://{host}/hunter_two"} for host in ("u:p@a", "169.254.0.1", "metadata.google.internal")),
        {"url": None},
        {"headers": {"Host": "hunter_two"}},
        {"headers": {"A": "hunter_two\n"}},
        {"secret": "hunter_two"},
    ],
)
def test_bad_input_names_its_field_and_is_not_repeated(sqlite_rig, wrong):
    response = sqlite_rig.api.post("/webhooks", json={"name": "w", "url": "http://hooks.test"} | wrong)
    assert [error["field"] for error in response.json()["errors"]] == [*wrong]
    assert "hunter_two" not in response.text


def test_secrets_are_never_shown_logged_or_stored_in_the_clear(sqlite_rig, receiver, caplog):
    caplog.set_level(logging.DEBUG)
    secret = new_secret()
    seen = [hook(sqlite_rig, receiver, secret=secret, headers={"Authorization": "hunter_two"})]
    receiver.answers = [answer(404, b"Cannot POST /hunter_two"), answer(404, b"hunter_two")]
    seen.append(sqlite_rig.api.post("/webhooks/team/test").json())
    assert (seen[-1]["type"], seen[-1]["state"], seen[-1]["status"]) == ("webhook.test", "failed", 404)
    raise_alert(sqlite_rig)
    send(sqlite_rig)
    with sqlite_rig.database.read() as connection:
        seen += connection.execute(select(webhooks)).all()
    seen += [logged(sqlite_rig), sqlite_rig.get("/webhooks"), sqlite_rig.get("/export"), caplog.text]
    assert "hunter_two" not in str(seen) and secret not in str(seen)


def test_an_edit_keeps_secrets_but_sends_none_to_a_new_address(rig, receiver):
    hook(rig, receiver, headers={"X-Team": "blue"})
    assert rig.api.put("/webhooks/team", json={"url": receiver.url}).json()["errors"][0]["field"] == "headers"
    assert rig.api.put("/webhooks/team", json={"format": "slack"}).json()["header_names"] == ["X-Team"]
    assert rig.api.post("/webhooks/team/test").json()["state"] == "delivered"
    assert (receiver.requests[0].path, receiver.requests[0].headers["x-team"]) == ("/hunter_two", "blue")
    assert (rig.api.delete("/webhooks/team").status_code, rig.get("/webhooks")["items"]) == (204, [])


def test_after_the_key_is_lost_deliveries_wait_for_the_secrets(sqlite_rig, receiver):
    hook(sqlite_rig, receiver)
    sqlite_rig.start_with(Vault("another"))
    raise_alert(sqlite_rig)
    send(sqlite_rig)
    assert "Give it again" in logged(sqlite_rig)[0]["error"]
    sqlite_rig.api.put("/webhooks/team", json={"url": receiver.url, "secret": new_secret()}).raise_for_status()
    send(sqlite_rig)
    assert told(receiver) == [("alert.firing", 1)]


def test_in_slack_trace_text_stays_text(sqlite_rig, receiver):
    hook(sqlite_rig, receiver, format="slack")
    hostile = "<!channel> @here *EVIL* <http://evil.test|x>"
    raise_alert(sqlite_rig, message=hostile * 200, service=hostile, subject=hostile, trace_ids=[TRACE])
    send(sqlite_rig, public_url="https://tg.test")
    message = json.loads(receiver.requests[0].body)
    *plain, links = [block.get("text") or block["elements"][0] for block in message["blocks"]]
    assert message["text"] == "Tracegrade alert 1 (threshold) is firing"
    assert {(each["type"], "<" in each["text"], len(each["text"]) <= 3000) for each in plain} == {
        ("plain_text", False, True)
    }
    assert links["text"] == f"<https://tg.test/alerts/1|Open the alert> · <https://tg.test/traces/{TRACE}|Trace 1>"


def test_the_log_is_bounded_but_keeps_what_is_pending(rig, receiver, monkeypatch):
    monkeypatch.setattr(deliveries, "LOGGED", 2)
    hook(rig, receiver)
    receiver.answers = [answer(500)]
    for key in "abcde":
        raise_alert(rig, key)
        send(rig)
    assert [each["alert_id"] for each in logged(rig)] == [5, 4, 1]


def test_webhooks_are_applied_and_exported(rig, tmp_path, monkeypatch):
    def apply(text):
        (tmp_path / "in.yaml").write_text(text)
        (change,) = rig.api.post("/apply", json=read_configuration(tmp_path / "in.yaml").data).json()["changes"]
        return change["action"], change["fields"]

    text = "webhooks:\n- name: team\n  url: ${HOOK}\n  services: [1.10]\n  headers:\n    X-Key: ${HOOK}\n"
    monkeypatch.setenv("HOOK", "http://hooks.test/hunter_two")
    assert [apply(text), apply(text)] == [("created", []), ("unchanged", [])]
    assert rig.get("/export")["webhooks"] == [{"name": "team", "services": ["1.10"]}]
    exported = configuration_text(rig.get("/export"))
    assert "  # url: ${TEAM_URL}\n" in exported and apply(exported) == ("unchanged", [])
    monkeypatch.setenv("HOOK", "http://hooks.test/other")
    assert apply(text) == ("updated", ["url", "headers"])
