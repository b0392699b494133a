"""Which commit a suite is run on."""

import os
import subprocess
from pathlib import Path

from tracegrade.suites.plan import Commit

# A CI job checks out a bare commit, and names its branch in one of these.
_BRANCH_VARIABLES = ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME")


def current_commit(folder: Path) -> Commit | None:
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        lines = subprocess.run(command, cwd=folder, capture_output=True, check=True, timeout=30).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    status = lines.decode(errors="replace").splitlines()
    facts = dict(line.split(" ", 2)[1:] for line in status if line.startswith("# "))
    if facts["branch.oid"] == "(initial)":
        return None
    named = (facts["branch.head"].replace("(detached)", ""), *map(os.environ.get, _BRANCH_VARIABLES))
    branch = next((name[:256] for name in named if name), None)
    return Commit(sha=facts["branch.oid"], branch=branch, dirty=any(not line.startswith("#") for line in status))
