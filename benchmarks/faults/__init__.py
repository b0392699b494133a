"""Break real servers under load, and check what they kept. docs/faults.md has the method."""

import os

# PostgreSQL's programs are started while gRPC calls are in flight. They only exec, so gRPC need not prepare for it.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
