"""A run's report, for a terminal, a CI system and a browser."""

from tracegrade.suites.reports.junit import junit_xml
from tracegrade.suites.reports.page import html_page
from tracegrade.suites.reports.terminal import print_report

__all__ = ["html_page", "junit_xml", "print_report"]
