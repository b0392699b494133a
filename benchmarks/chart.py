"""The ratios as an SVG chart, each beside its goal."""

from collections.abc import Sequence
from math import log10

from jinja2 import Template

from benchmarks.figures import FIGURES

_LEFT, _DECADE, _ROW = 300, 150, 24
_SVG = Template(
    """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 840 {{ bottom + 50 }}" font-family="sans-serif"
 font-size="13">
<title>Tracegrade against the better of MLflow and Phoenix</title>
<rect width="100%" height="100%" fill="#fff"/>
{% for tick in (1, 10, 100, 1000) %}
<path d="M{{ x(tick) }} 8V{{ bottom }}" stroke="#ddd"/>
<text x="{{ x(tick) }}" y="{{ bottom + 16 }}" text-anchor="middle" fill="#555">{{ tick }}&#215;</text>
{% endfor %}
{% for label, ratio, goal in bars %}{% set y = row * loop.index0 + 12 %}
<text x="{{ x(1) - 8 }}" y="{{ y + 12 }}" text-anchor="end">{{ label }}</text>
<rect x="{{ x(1) }}" y="{{ y }}" width="{{ x(ratio) - x(1) }}" height="16"
 fill="{{ '#2f7d6d' if ratio >= goal else '#d98a2b' }}"/>
<path d="M{{ x(goal) }} {{ y - 2 }}v20" stroke="#000" stroke-width="2"/>
<text x="{{ x([ratio, goal] | max) + 8 }}" y="{{ y + 12 }}">{{ '%.1f' % ratio }}</text>
{% endfor %}
<text x="{{ x(1) }}" y="{{ bottom + 40 }}" fill="#555">Times as good as the better peer. | marks the goal.</text>
</svg>
""",
    autoescape=True,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def chart(ratios: Sequence[tuple[str, str, float]]) -> str:
    """Each ratio comes with its figure and workload."""
    bars = [
        (", ".join(filter(None, (FIGURES[key].title, load))), ratio, FIGURES[key].goal) for key, load, ratio in ratios
    ]
    return _SVG.render(
        bars=bars, row=_ROW, bottom=_ROW * len(bars) + 12, x=lambda ratio: round(_LEFT + _DECADE * log10(max(ratio, 1)))
    )
