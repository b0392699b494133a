from tests.support.spans import TraceBuilder, export

HOSTILE = "<script>alert(1)</script>"


def a_release(server, version, tools, start):
    """Send enough runs of one version for drift and comparisons to judge. Returns their ids."""
    runs = [TraceBuilder(start + n) for n in range(120)]
    for run in runs:
        agent = run.agent()
        for name in tools:
            run.tool(name, agent)
        run.llm(agent, HOSTILE, "Five.", attributes={"gen_ai.system_instructions": f"You are tutor {version}"})
    spans = [span for run in runs for span in run.spans]
    server.send(export(spans, service="a/b", resource={"service.version": version}))
    return {run.id for run in runs}
