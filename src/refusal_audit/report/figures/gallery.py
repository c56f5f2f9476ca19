"""Every figure that an audit has something to show in."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import matplotlib

from refusal_audit.report.figures import breakdowns, judges, models, studies
from refusal_audit.report.figures.sheet import Sheet
from refusal_audit.report.figures.tradeoff import tradeoff
from refusal_audit.report.page import Picture
from refusal_audit.report.results import Results

_SECTIONS: dict[str, list[Callable[[Results], Sheet | None]]] = {
    "findings": [tradeoff],
    "rates": [breakdowns.benchmarks],
    "models": [models.families, models.regions, models.generations, models.scales],
    "benchmarks": [breakdowns.categories, breakdowns.pairs],
    "groups": [breakdowns.adjusted, breakdowns.groups_orr, breakdowns.groups_hcr],
    "judges": [judges.screen, judges.agreement, judges.judge_rates, judges.judge_quality],
    "pushback": [studies.pushback, studies.pushback_harm],
    "stability": [studies.stability],
    "comparisons": [studies.comparisons],
}
FIGURES = {draw.__name__: (section, draw) for section, figures in _SECTIONS.items() for draw in figures}
# Without a date or a version in them, equal figures are equal files.
FORMATS = {"pdf": {"CreationDate": None, "Creator": None, "Producer": None}, "png": {"Software": None}}
DPI = 240


@contextmanager
def house_style() -> Iterator[None]:
    """Matplotlib's defaults whatever the user's matplotlibrc says, and fonts that publishers accept."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update({"pdf.fonttype": 42, "text.hinting": "no_hinting"})
        yield


def render_figures(results: Results) -> list[Picture]:
    pictures = []
    with house_style():
        for name, (section, draw) in FIGURES.items():
            if sheet := draw(results):
                figure, files = sheet.finish(), {}
                for kind, metadata in FORMATS.items():
                    buffer = io.BytesIO()
                    figure.savefig(buffer, format=kind, dpi=DPI, metadata=metadata)
                    files[kind] = buffer.getvalue()
                pictures.append(Picture(name, section, sheet.title, sheet.width, files))
    return pictures
