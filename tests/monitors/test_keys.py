import stat

from tests.support.server import Server
from tests.support.spans import a_run
from tracegrade.store.vault import Vault

KEY, HEADER = "sk-provider-key", "gateway-password"


def test_keys_are_encrypted_under_a_secret_that_is_outside_the_database(tmp_path, model):
    with Server(tmp_path) as server:
        provider = {"model": "openai/judge", "api_base": model.url, "api_key": KEY, "headers": {"x-gate": HEADER}}
        server.create("/providers", name="judge", **provider)
    files = {path.name: path.read_bytes() for path in (tmp_path / "data").iterdir()}
    secret = files.pop("secret.key").strip()
    assert not any(clear in stored for stored in files.values() for clear in (KEY.encode(), HEADER.encode(), secret))
    assert stat.S_IMODE((tmp_path / "data/secret.key").stat().st_mode) == 0o600

    (tmp_path / "data/secret.key").unlink()
    with Server(tmp_path, TRACEGRADE_SECRET_KEY=secret.decode()) as server:
        assert server.api.post("/providers/judge/test").json()["ok"]
    assert (model.calls[0].headers["authorization"], model.calls[0].headers["x-gate"]) == (f"Bearer {KEY}", HEADER)
    assert not (tmp_path / "data/secret.key").exists()


def test_with_the_secret_lost_rules_go_on_and_the_judge_says_how_to_mend_it(sqlite_rig, model):
    rig = sqlite_rig
    rig.monitor({"evaluator": "run_success"}, rig.judge(model))
    rig.start_with(Vault("another secret altogether"))
    rig.settle(trace := a_run())
    rule, judge = rig.scores(trace.id)["items"]
    assert (rule["score"], judge["reason"], model.calls) == (1, "judge_rejected", [])
    assert "another secret" in judge["explanation"]

    provider = {"model": "openai/judge", "api_base": model.url}
    assert "Give it again" in rig.api.put("/providers/quality", json=provider).json()["detail"]
    rig.api.put("/providers/quality", json=provider | {"api_key": KEY}).raise_for_status()
    rig.wait(0)
    assert [item["score"] for item in rig.scores(trace.id)["items"]] == [1, 1]
