"""Lays out a `Content` as one HTML page that needs no network."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

import factorcheck
from factorcheck.core.text import printable
from factorcheck.model.data import UNNAMED
from factorcheck.plot.style import CONFIG
from factorcheck.report import verdict
from factorcheck.report.blocks import MOST_MESSAGE, script_json
from factorcheck.report.bundle import vega_bundle
from factorcheck.report.content import Content
from factorcheck.report.methods import methods_paragraph
from factorcheck.report.sections import Sections
from factorcheck.selection.rank import RankChoice

MOST_BYTES = 2_950_000
#: How many views get charts of their own, and how many features are listed. The first that fits is used.
DETAIL = ((8, 100_000), (4, 100_000), (2, 100_000), (4, 50_000), (4, 20_000), (4, 6000), (2, 1600), (1, 400))
_LOADER = PackageLoader("factorcheck.report", "assets")
_TEMPLATES = Environment(
    loader=_LOADER, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)


def render_page(result: Content, *, rank: Any = None, stability: Any = None) -> str:
    """The page. `rank` and `stability` are the results of `choose_rank` and `stability`, if they were run."""
    rank = rank or RankChoice.of_model(result.variance.study.model)
    builder, notes = Sections(result, rank, stability), result.notes
    simulated = notes.loc[notes["topic"] == "simulated", "message"]
    fixed = {
        "version": factorcheck.__version__,
        "views": ""
        if list(result.variance.views.index) == [UNNAMED]
        else verdict.joined(result.variance.views.index),
        "simulated": printable(" ".join(simulated[::-1]), MOST_MESSAGE),
        "checks": verdict.quiet_checks(result),
        "methods": methods_paragraph(result, rank, stability),
        "config": script_json(CONFIG),
        "bundle": vega_bundle(),
        "holds": verdict.contents(result, builder.annotation),
        "open_findings": verdict.OPEN_FINDINGS,
        "most_findings": verdict.MOST_FINDINGS,
    }
    for most_views, most_features in DETAIL:
        sections = builder.build(most_views, most_features)
        anchors = {block.anchor for section in sections for group in section.groups for block in group.blocks}
        anchors |= {section.anchor for section in sections}
        cards = verdict.cards(result, anchors)
        summary = verdict.summary(result, cards, builder.along, anchors)
        page = _TEMPLATES.get_template("page.html").render(
            fixed, sections=sections, cards=cards, summary=summary
        )
        if len(page.encode()) <= MOST_BYTES:
            break
    return page
