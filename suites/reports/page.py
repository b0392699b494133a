"""The report as one HTML file, with no script and nothing to fetch."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from tracegrade.evaluators.rules.wording import counted
from tracegrade.store.bulk import grouped
from tracegrade.suites.reports import wording
from tracegrade.suites.reports.failures import failures
from tracegrade.suites.reports.report import Report, unchecked_causes

CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"


def html_page(report: Report) -> str:
    return _template().render(
        report=report,
        failures=failures(report),
        unchecked=unchecked_causes(report),
        cases=grouped(report.trials, lambda trial: trial.thread),
        policy=CONTENT_SECURITY_POLICY,
    )


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("tracegrade.suites.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html", globals={"wording": wording, "counted": counted})


def _shown(value: object) -> object:
    return wording.visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value
