"""What is timed, against which size, and how much more it has to do at ten times that size.

An action is a request, a command, or a time to be `idle`. `< FILE` is a request's body, and braces hold one of the
stock's names. Items run in this order, so those that delete come last.

Everything is ten times as large on the larger server, so an item stands under the size that it depends on most.
A list is LINEAR where the usual size does not fill its page.
"""

from typing import NamedTuple

from benchmarks.growth.shapes import SHAPES
from benchmarks.growth.sizes import Size
from benchmarks.growth.timing import FLAT, LINEAR


class Item(NamedTuple):
    size: Size
    job: int
    action: str


_OF_A_TRACE = """
    GET /api/v1/traces/{NAME}
    GET /traces/{NAME}
    GET /traces/{NAME}/spans/{NAME_span}
    POST /api/v1/evaluators/tool_loop/preview < NAME-preview.json
    POST /api/v1/evalsets/NAME{try}/capture < NAME.json
"""
_TABLE = [
    *((size, LINEAR, _OF_A_TRACE.replace("NAME", size.name.lower())) for size in SHAPES),
    (Size.CALLS, LINEAR, """
        GET /api/v1/traces/{calls}/scores
        tracegrade scores --trace {calls}
        POST /fragments/evaluators/tool_loop/preview < calls-preview.json
        POST /api/v1/evaluators/preview < draft.json
        POST /fragments/evaluators/preview < draft.json
    """),
    (Size.TURNS, LINEAR, "GET /api/v1/traces/{turns}/scores"),
    (Size.TURNS, LINEAR, "tracegrade evalset add talk{try} --session {session}"),
    (Size.COMPARED_TURNS, LINEAR, """
        GET /api/v1/services/chat/compare
        GET /compare?service=chat
        tracegrade compare chat
    """),
    (Size.STORED, LINEAR, """
        GET /api/v1/monitors/tools/estimate
        POST /api/v1/monitors?dry_run=true < past-monitor.json
        POST /fragments/estimate < past-monitor.json
        GET /api/v1/monitors/tools/scores/export?format=csv
        GET /api/v1/monitors/tools/scores/export?format=jsonl
        tracegrade scores tools --format csv
        tracegrade reindex
        tracegrade backup backup{try}.db --data-dir data
    """),
    (Size.CALLS, LINEAR, "POST /api/v1/reindex"),  # the first batch holds the large traces
    (Size.CASES, FLAT, """
        GET /api/v1/evalsets/cases/threads
        GET /api/v1/evalsets/cases/threads/case0
        PUT /api/v1/evalsets/cases/threads/case0 < case.json
        POST /api/v1/evalsets/cases/capture < chat.json
        POST /api/v1/evalsets/cases/threads < new-case.json
        POST /api/v1/evalsets/cases/review < review.json
        GET /evalsets/cases/case?id=case0
        tracegrade evalset review cases case0
    """),
    (Size.CASES, LINEAR, """
        GET /api/v1/evalsets/cases
        GET /evalsets/cases
        GET /api/v1/evalsets/cases/threads?q=absent
        PUT /api/v1/evalsets/cases < cases.json
        POST /api/v1/evalsets < new-evalset.json
        GET /api/v1/evalsets/cases/export?format=ballerina
        GET /api/v1/evalsets/cases/export?format=json
        GET /api/v1/evalsets/cases/export?format=yaml
        GET /api/v1/evalsets/cases/export?format=csv
        POST /api/v1/evalsets/cases/import?replace=true < cases.evalset.json
        POST /api/v1/evalsets/cases/import?replace=true&format=yaml < cases.yaml
        POST /api/v1/evalsets/cases/import?replace=true&format=csv < cases.csv
        tracegrade evalset show cases
        tracegrade evalset export cases
        tracegrade evalset import cases.json --replace
        tracegrade evalset convert cases.csv
    """),
    (Size.EVALSETS, LINEAR, """
        GET /api/v1/evalsets
        GET /evalsets
        tracegrade evalset list
    """),
    (Size.TRIALS, FLAT, """
        GET /api/v1/suites/wide/runs
        GET /suite-runs/{wide}?case=case0
        POST /api/v1/suite-runs/{open}/answer < replayed.json
        POST /api/v1/suite-runs/{open}/trials < replayed.json
    """),
    (Size.TRIALS, LINEAR, """
        GET /api/v1/suite-runs/{wide}
        GET /api/v1/suite-runs/{wide}?format=junit
        GET /api/v1/suite-runs/{wide}?format=html
        GET /suite-runs/{wide}?show=failures
        GET /suite-runs/{wide}?show=cases
        POST /api/v1/suite-runs/{wide}/finish
        POST /api/v1/suite-runs < plan.json
    """),
    (Size.SUITE_RUNS, FLAT, "GET /suite-runs/{often}"),
    (Size.SUITE_RUNS, LINEAR, """
        GET /api/v1/suites/often/runs
        GET /suites/often
        tracegrade history often
    """),
    (Size.SUITES, LINEAR, """
        GET /api/v1/suites
        GET /suites
    """),
    (Size.LABELS, FLAT, """
        GET /api/v1/labels?evaluator=tool_coverage
        POST /api/v1/labels < label.json
    """),
    (Size.LABELS, LINEAR, """
        GET /api/v1/evaluators/tool_coverage/calibration
        GET /evaluators/tool_coverage/calibration
        POST /api/v1/evaluators/tool_coverage/try < trial.json
        POST /fragments/evaluators/tool_coverage/try < trial.json
        tracegrade calibrate tool_coverage
    """),
    (Size.VOTES, FLAT, """
        GET /api/v1/feedback
        GET /api/v1/feedback?state=waiting
        POST /api/v1/feedback < vote.json
        GET /api/v1/traces?feedback=thumbs&passed=false
        GET /api/v1/monitors/feedback/summary
        GET /monitors/feedback
    """),
    (Size.VOTES, LINEAR, "POST /api/v1/feedback/batch < votes.json"),
    (Size.ALERTS, FLAT, """
        GET /api/v1/alerts
        GET /api/v1/alerts/{alert}
        GET /alerts
        GET /alerts/{alert}
        tracegrade alerts
        GET /api/v1/webhooks/webhook0
        GET /api/v1/webhooks/webhook0/deliveries
        GET /alerts/webhooks/webhook0
        POST /api/v1/webhooks/webhook0/test
        POST /api/v1/webhooks/webhook0/deliveries/{delivery}/retry
        POST /api/v1/alerts/{drift}/accept
    """),
    (Size.MONITORS, FLAT, """
        GET /api/v1/monitors/monitor0
        GET /api/v1/monitors/monitor0/scores
        GET /api/v1/monitors/monitor0/timeseries
        GET /monitors/monitor0
        GET /monitors/monitor0/results
        GET /monitors/monitor0/edit
        GET /api/v1/status
        GET /healthz
        GET /readyz
        GET /docs
        GET /docs/list_monitors
        GET /sign-in
    """),
    (Size.MONITORS, LINEAR, """
        GET /api/v1/monitors
        GET /monitors
        GET /evaluators/judge0
        GET /evaluators/new
        PUT /api/v1/evaluators/judge0 < judge.json
        GET /api/v1/traces/{text}/scores
        GET /api/v1/evaluators/tool_coverage/review-queue
        GET /evaluators/tool_coverage/review
        GET /metrics
        GET /api/v1/export
        POST /api/v1/apply < configuration.json
        tracegrade monitors
        tracegrade export
        tracegrade apply configuration.json
        idle 5 seconds
    """),
    (Size.RUNS, FLAT, """
        GET /api/v1/monitors/again/runs/{run}
        tracegrade follow again
        tracegrade run again --follow
    """),
    (Size.RUNS, LINEAR, """
        GET /api/v1/monitors/again/runs
        GET /monitors/again/runs
        tracegrade runs again
    """),
    (Size.SERVICES, FLAT, """
        GET /api/v1/services/service0/traffic
        GET /api/v1/traces?service=service0
        tracegrade traces
    """),
    (Size.SERVICES, LINEAR, """
        GET /api/v1/services
        GET /
        GET /traces
        GET /connect
        GET /compare
        GET /monitors/new
    """),
    (Size.VERSIONS, LINEAR, """
        GET /api/v1/services/released/versions
        GET /api/v1/services/released/traffic
        GET /api/v1/services/released/compare
        GET /compare?service=released
    """),
    (Size.EVALUATORS, LINEAR, """
        GET /api/v1/evaluators
        GET /evaluators
        tracegrade evaluators
    """),
    (Size.EDITS, FLAT, "GET /api/v1/evaluators/judge0"),
    (Size.EDITS, LINEAR, """
        GET /api/v1/evaluators/judge0/versions
        GET /evaluators/judge0/versions
    """),
    (Size.ENDPOINTS, FLAT, """
        GET /api/v1/providers/provider0
        GET /api/v1/destinations/destination0
        GET /providers/new
        GET /providers/provider0/edit
    """),
    (Size.ENDPOINTS, LINEAR, """
        GET /api/v1/providers
        GET /api/v1/webhooks
        GET /api/v1/destinations
        GET /providers
        GET /alerts/webhooks
        GET /fragments/monitor-evaluator?evaluator=judge0
        tracegrade providers
        tracegrade webhooks
    """),
    (Size.KEYS, LINEAR, """
        GET /api/v1/keys
        GET /keys
        tracegrade key list
    """),
    (Size.KEYS, FLAT, """
        tracegrade key create new{try} --role read
        tracegrade key revoke key0
        tracegrade key recover --data-dir data
    """),
    (Size.KEYS, FLAT, """
        POST /api/v1/keys < new-key.json
        POST /fragments/keys < new-key.json
        POST /sign-in < key.json
        POST /sign-out
    """),
    (Size.EVALUATORS, FLAT, """
        POST /api/v1/evaluators < new-judge.json
        POST /api/v1/evaluators/judge0/copy < new-name.json
    """),
    (Size.ENDPOINTS, FLAT, """
        POST /api/v1/providers < new-provider.json
        POST /api/v1/webhooks < new-endpoint.json
        POST /fragments/webhooks < new-endpoint.json
        PUT /api/v1/webhooks/webhook0 < endpoint.json
        POST /api/v1/destinations < new-endpoint.json
        PUT /api/v1/destinations/destination0 < endpoint.json
    """),
    (Size.MONITORS, LINEAR, """
        PUT /api/v1/providers/provider0 < provider.json
        POST /api/v1/providers/provider0/test
        POST /fragments/providers/provider0/test
    """),
    (Size.MONITORS, FLAT, """
        POST /api/v1/monitors < new-monitor.json
        PATCH /api/v1/monitors/monitor0 < description.json
        POST /api/v1/monitors/monitor0/pause
        POST /api/v1/monitors/monitor0/resume
    """),
    (Size.RUNS, FLAT, """
        POST /api/v1/monitors/again/run
        POST /api/v1/monitors/again/runs/{run}/rerun
        POST /api/v1/monitors/held/runs/{held}/cancel
    """),
    (Size.REPLAYED, LINEAR, "tracegrade test suite.json"),
    (Size.IMPORTED, LINEAR, "tracegrade import many.pb"),
    (Size.CALLS, LINEAR, "tracegrade import calls.pb"),
    (Size.TURNS, LINEAR, "tracegrade import turns.pb"),
    (Size.SPANS, LINEAR, "POST /v1/traces < spans.pb"),
    (Size.CALLS, LINEAR, """
        GET /api/v1/traces/{logged}
        POST /v1/logs < logs.json
    """),
    (Size.STORED, FLAT, "tracegrade serve"),
    (Size.CASES, FLAT, "DELETE /api/v1/evalsets/cases/threads/case0"),
    (Size.EVALSETS, FLAT, "DELETE /api/v1/evalsets/evalset0"),
    (Size.LABELS, FLAT, "DELETE /api/v1/labels/{label}"),
    (Size.VOTES, FLAT, "DELETE /api/v1/feedback/{vote}"),
    (Size.KEYS, FLAT, "DELETE /api/v1/keys/spare"),
    (Size.ENDPOINTS, FLAT, "DELETE /api/v1/destinations/destination0"),
    (Size.ALERTS, LINEAR, "DELETE /api/v1/webhooks/webhook0"),
    (Size.MONITORS, LINEAR, """
        DELETE /api/v1/providers/provider0
        DELETE /api/v1/evaluators/judge0
    """),
    (Size.TRIALS, LINEAR, "DELETE /api/v1/suite-runs/{wide}"),
    (Size.SUITE_RUNS, FLAT, "DELETE /api/v1/suite-runs/{often}"),
    (Size.CASES, LINEAR, "tracegrade evalset delete cases"),
    (Size.CALLS, LINEAR, "tracegrade delete trace {calls} --yes"),
    (Size.DEPTH, LINEAR, "DELETE /api/v1/traces/{depth}"),
    (Size.COMPARED_TURNS, LINEAR, "tracegrade delete conversation 1-0 --yes"),
    (Size.TURNS, LINEAR, "DELETE /api/v1/conversations/{session}"),
    (Size.VERSIONS, LINEAR, "tracegrade delete service released --yes"),
    (Size.STORED, LINEAR, """
        DELETE /api/v1/monitors/tools
        DELETE /api/v1/services/chat
    """),
]  # fmt: skip

ITEMS = [Item(size, job, action.strip()) for size, job, actions in _TABLE for action in actions.strip().splitlines()]
