"""Services' clocks differ, so the order of their calls cannot be taken from raw times."""

from tracegrade.collector.dialects.span import Span

_SERVER = 2
_CLIENT = 3


def align_clocks(spans: list[Span]) -> None:
    """Set `skew` on each span whose service puts it where it cannot have been. Parents come before children."""
    for span in spans:
        if (parent := span.parent) is not None:
            span.skew = parent.skew if span.service == parent.service else _skew(span, parent)


def _skew(span: Span, caller: Span) -> int:
    start, end = caller.start + caller.skew, caller.end + caller.skew
    # Queued work may start long after it was asked for. A request cannot.
    is_request = span.raw.kind == _SERVER or caller.raw.kind == _CLIENT
    if not (span.start and caller.start) or (start <= span.start and (span.start <= end or not is_request)):
        return 0
    slack = (end - start) - (span.end - span.start)
    return start + max(slack, 0) // 2 - span.start
