"""Add a store of the present schema to `releases/`. Run it for each release: `make store-fixture`."""

import asyncio
import gzip
import tempfile
from contextlib import closing
from pathlib import Path

from sqlalchemy import text

from tests.support.full_store import fill, rows_by_table
from tests.support.model_server import ModelServer
from tests.support.rig import Rig
from tests.support.spans import a_run
from tracegrade.api.access.keys import NewKey, create_key, key_holders
from tracegrade.api.access.sign_ins import begin_sign_in
from tracegrade.store.backup import back_up


def write_release(folder):
    """Returns the file, and the tables that have no row in it."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        asyncio.Runner() as runner,
        ModelServer() as model,
        closing(Rig(live := Path(scratch, "live.db"), runner)) as rig,
    ):
        rig.api.delete(f"/traces/{fill(rig, model, model.url).broken[0].id}").raise_for_status()
        rig.send(a_run(start=rig.now).export())
        rig.wait(1, judges=False)  # left open
        rig.send(a_run(start=rig.now).export())  # left unread
        with rig.database.write() as connection:
            create_key(connection, NewKey(name="stored", role="admin"), rig.now)
            begin_sign_in(connection, key_holders(connection)[0], rig.now)
            revision = connection.scalar(text("SELECT version_num FROM tracegrade_version"))
        back_up(live, copy := Path(scratch, "copy.db"))
        with (path := folder / f"{revision}.db.gz").open("xb") as file:
            file.write(gzip.compress(copy.read_bytes(), mtime=0))
        return path, [name for name, rows in rows_by_table(rig).items() if not rows]


if __name__ == "__main__":
    written, empty = write_release(Path(__file__).with_name("releases"))
    print(f"Wrote {written}. Tables with no row: {', '.join(empty) or 'none'}.")
