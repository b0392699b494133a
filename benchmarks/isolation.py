"""Keep the peers off the network: Phoenix's gRPC port listens on every interface, whatever its host setting."""

import os
import shutil
import subprocess
import sys

_INSIDE = "BENCHMARKS_LOOPBACK_ONLY"


def enter_loopback_namespace() -> bool:
    """Start this command again where loopback is the only interface. False if the system does not allow that."""
    if os.environ.get(_INSIDE):
        return True
    as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    prefix = ["unshare", "--net", *as_user, "sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin"; ip link set lo up && exec "$@"']
    if shutil.which("unshare") and subprocess.run([*prefix, "sh", "true"], capture_output=True).returncode == 0:
        os.execvpe("unshare", [*prefix, "sh", sys.executable, *sys.orig_argv[1:]], os.environ | {_INSIDE: "1"})
    return False
