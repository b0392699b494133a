import pytest

from tests.support.spans import SECOND, a_run, export
from tracegrade.monitors.drift.pace import Pace


@pytest.mark.parametrize(("traces_a_second", "seconds"), [(10, 1), (250, 5)])
def test_drift_rests_long_only_while_traces_pour_in(sqlite_rig, traces_a_second, seconds):
    rig, pace = sqlite_rig, Pace(sqlite_rig.database)
    assert pace.allows_a_step(rig.now)
    pace.charge(2_700_000_000)  # 0.2 s more than it had saved up
    rested = 0
    while not pace.allows_a_step(rig.now):
        rig.send(export([a_run().spans[0] for _ in range(traces_a_second)]))
        rig.now += SECOND
        rested += 1
    assert rested == seconds
