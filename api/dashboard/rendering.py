"""Render a page. Everything is escaped, and the policy lets nothing load or run but our own files."""

from hashlib import blake2b
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tracegrade import __version__
from tracegrade.api.access.roles import covers, role_needed
from tracegrade.api.dashboard import charts, formats

STATIC = Path(__file__).with_name("static")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def page(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    def with_query(**changes: Any) -> str:
        """This page's address with some of its query changed. None removes, and the list starts again."""
        url = request.url.remove_query_params(["cursor", *changes])
        url = url.include_query_params(**{name: value for name, value in changes.items() if value is not None})
        return f"{quote(request.scope['path'])}?{url.query}".removesuffix("?")

    def may(call: str) -> bool:
        """Whether the gate would let this visitor make a call, such as `POST /api/v1/labels`."""
        method, _, address = call.partition(" ")
        needed, caller = role_needed(method, address.partition("?")[0]), request.state.caller
        return caller is None or needed is None or covers(caller.role, needed)

    html = _templates.get_template(template).render(
        request=request, with_query=with_query, may=may, now=request.app.state.context.clock(), **values
    )
    return HTMLResponse(html.encode(errors="replace"), status, HEADERS)


def link(*parts: object, **query: Any) -> str:
    """An address in which a name stays one part, whatever it holds."""
    path = "/" + "/".join(quote(str(part), safe="") for part in parts)
    if parts in (("monitors", "new"), ("evaluators", "new")) and not query:
        return f"{path}/"  # one that is named `new`; without the slash, it is the form that makes one
    given = [(name, formats.in_query(value)) for name, value in query.items() if value is not None]
    return path + "?" * bool(given) + "&".join(f"{quote(name)}={quote(value, safe='')}" for name, value in given)


def _static(name: str) -> str:
    """The address changes with the file, so a browser may keep it."""
    if name not in _digests:
        _digests[name] = blake2b((STATIC / name).read_bytes(), digest_size=4).hexdigest()
    return f"/static/{name}?v={_digests[name]}"


_digests: dict[str, str] = {}
_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(link=link, static=_static, version=__version__, charts=charts)
_templates.filters.update(formats.FILTERS)
