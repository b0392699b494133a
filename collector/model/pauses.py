"""Where a trace stopped to wait for a person. Nothing is read until it is asked for."""

from tracegrade.collector.dialects.langchain import step_identity
from tracegrade.collector.dialects.span import Kind, Span
from tracegrade.collector.model.lazy import lazy
from tracegrade.collector.model.span_facts import has_paused


class Pauses:
    def __init__(self, spans: list[Span]) -> None:
        self._spans = spans

    @lazy
    def _steps(self) -> list[tuple[Span, Span | None]]:
        """Each step that paused, and its last run if the application resumed it within this trace.

        A tool's pause stops the run only if it reaches the step around the tool.
        """
        paused = [span for span in self._spans if span.kind is not Kind.TOOL and has_paused(span)]
        if not paused:
            return []
        last_runs = {step_identity(span): span for span in sorted(self._spans, key=lambda span: span.start)}
        pairs = ((span, last_runs[step_identity(span)]) for span in paused)
        return [(span, last if last is not span and last.start >= span.end else None) for span, last in pairs]

    @property
    def outstanding(self) -> bool:
        return any(rerun is None for _, rerun in self._steps)

    @lazy
    def unfinished(self) -> set[Span]:
        """The spans that ended while a step inside them was waiting."""
        found: set[Span] = set()
        for paused, rerun in sorted(self._steps, key=lambda step: step[1] is not None):
            span: Span | None = paused
            while span and span not in found and (rerun is None or span.end <= rerun.start):
                found.add(span)
                span = span.parent
        return found
