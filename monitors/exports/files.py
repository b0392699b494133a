"""A monitor's results as a file of any size."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field

from tracegrade.monitors.exports.formats import Format, formatted
from tracegrade.monitors.result import Result
from tracegrade.monitors.scores import ResultRequest, list_results
from tracegrade.store.database import Database
from tracegrade.store.paging import Page

_PAGE = 500


class ExportRequest(ResultRequest):
    format: Format = "csv"
    limit: int = Field(10**15, ge=1, description="By default, all of them.")


def export_results(database: Database, name: str, request: ExportRequest) -> Iterator[str]:
    """Each page has a transaction of its own, so a slow reader holds nothing. Any refusal comes before the text."""

    def page_after(cursor: str | None, left: int) -> Page[Result]:
        with database.read() as connection:
            part = request.model_copy(update={"cursor": cursor, "limit": min(left, _PAGE)})
            return list_results(connection, name, part)

    def starting_with(page: Page[Result]) -> Iterator[dict[str, Any]]:
        left = request.limit
        while True:
            yield from (result.model_dump(mode="json") for result in page.items)
            if not (left := left - len(page.items)) or page.next_cursor is None:
                return
            page = page_after(page.next_cursor, left)

    return formatted(starting_with(page_after(request.cursor, request.limit)), request.format)
