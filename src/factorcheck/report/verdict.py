"""The top of the page: three sentences, the findings with their evidence, and the checks."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from factorcheck.checks.finding import Finding
from factorcheck.checks.kinds import KINDS
from factorcheck.core.errors import counted
from factorcheck.core.text import percent, printable
from factorcheck.model.model import Model
from factorcheck.plot.charts import CHARTS
from factorcheck.plot.sources import MOST_MARKED, feature_names, short, whole_of
from factorcheck.report.blocks import MOST_ID, Chart
from factorcheck.report.content import Content
from factorcheck.report.prose import prose
from factorcheck.report.sections import anchor_of
from factorcheck.results.residuals.ordered import Along

MOST_FINDINGS, OPEN_FINDINGS, MOST_NAMED = 40, 3, 6
_STATUSES = {"passed": "Passed", "low power": "Little power", "not run": "Not run"}


class NamedItems(NamedTuple):
    """A finding's samples or features: those in view, those that open on asking, and how many are left."""

    first: list[str]
    more: list[str]
    unlisted: int


class Card(NamedTuple):
    """A finding, or a warning about the input, as the page shows it."""

    anchor: str
    level: str
    kind: str
    title: str
    where: str
    message: str
    #: The id of the chart or section that shows more; empty if the page has none.
    evidence: str
    #: For "sample" and "feature".
    names: dict[str, NamedItems]
    picture: Chart | None = None


def joined(items: Iterable[object], most: int = 4) -> str:
    """'a, b and c', or 'a, b and 5 more'."""
    names = [printable(item, 60) for item in items]
    names = names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return " and ".join([", ".join(names[:-1]), *names[-1:]] if len(names) > 1 else names)


def cards(result: Content, anchors: Collection[str]) -> list[Card]:
    """Warnings about the input and the findings, most important first. `anchors` are the ids on the page."""
    warnings = result.notes[result.notes["level"] == "warning"].groupby(["topic", "message"], sort=False)
    found = [_card(result, number, finding, anchors) for number, finding in enumerate(result.findings, 1)]
    for (topic, message), own in warnings:
        anchor, where = f"finding-{len(found) + 1}", _where(result, filter(None, own["view"]))
        title = "About the input or the fit"
        found.append(Card(anchor, "warning", topic, title, where, prose(message, anchors), "inputs", {}))
    return sorted(found, key=lambda card: card.level != "warning")


def _where(result: Content, views: Iterable[str]) -> str:
    """A lone view is not worth naming."""
    names = list(views)
    return "" if names == list(result.variance.views.index) and len(names) == 1 else joined(names)


def _card(result: Content, number: int, finding: Finding, anchors: Collection[str]) -> Card:
    kind, views = KINDS[finding.kind], [view for view in finding.views if view in result.variance.study.views]
    places = [anchor_of(result, kind.chart, view) for view in views[:MOST_NAMED]]
    section = CHARTS[kind.chart].section if kind.chart in CHARTS else "inputs"
    evidence = next((place for place in (*places, kind.chart, section) if place in anchors), "")
    ids = finding.features[:MOST_MARKED]
    features = list(feature_names(result, views[0], ids)) if views else list(ids)
    names = {}
    for noun, own, total in (
        ("sample", finding.samples[:MOST_MARKED], len(finding.samples)),
        ("feature", features, len(finding.features)),
    ):
        if own and kind.has_table_rows:
            listed = short(own, MOST_ID)
            names[noun] = NamedItems(listed[:MOST_NAMED], listed[MOST_NAMED:], total - len(listed))
    readable = {repr(one): repr(other) for one, other in zip(ids, features, strict=True)}
    place = result.variance.views.index.get_loc(views[0]) + 1 if views else 1
    message, where = prose(finding.message, anchors, place, readable), _where(result, finding.views)
    figure = CHARTS["evidence"].build(result, number)
    picture = Chart(f"evidence-{number}", figure) if figure.layers else None
    anchor = f"finding-{number}"
    return Card(anchor, finding.level, finding.kind, kind.title, where, message, evidence, names, picture)


def model_in_words(model: Model) -> str:
    """The subject of a sentence."""
    if model.parts:
        return "A model given by its fitted matrices"
    return f"A model of {counted(len(model.factors), 'factor')}"


def summary(
    result: Content, found: list[Card], along: Mapping[str, Along], anchors: Collection[str]
) -> list[str]:
    """What was checked, how much is explained, what to look at first, and any peaks of error."""
    study = result.variance.study
    model = study.model
    source = f" from {printable(model.origin.tool, 60)}" if model.origin else ""
    noun = "new sample" if result.is_of_new_samples else "sample"
    size = f"in {counted(len(study.views), 'view')} ({joined(study.views)})"
    if len(study.views) == 1:
        size = f"of {counted(len(next(iter(study.views.values())).features), 'feature')}"
    checked = (
        f"{model_in_words(model)}{source} was checked against {counted(len(study.samples), noun)} {size}."
    )
    peaks = [
        Markup('The error along {} has <a href="#{}">{}</a>.').format(
            printable(view, 24), anchor if anchor in anchors else "residuals", counted(len(own.peaks), "peak")
        )
        for view, own in along.items()
        if len(own.peaks) and (anchor := anchor_of(result, "error_track", view))
    ]
    return [checked, _how_much(result), _what_first(found), Markup(" ").join(peaks[:MOST_NAMED])]


def contents(result: Content, annotation: list[str]) -> str:
    """What someone who is sent the page gets."""
    if result.redact is not None:
        return (
            "This page is anonymised: it holds sums over samples, but no sample's id, values or annotation."
        )
    columns = f" It holds their annotation too: {joined(annotation, 40)}." if annotation else ""
    return (
        f"This page holds sample ids, each sample's scores and errors, and some of their residuals.{columns} "
        "To share it without them, write it again with the option anonymise."
    )


def _how_much(result: Content) -> str:
    variance = result.variance
    totals = variance.headline["explained"].dropna()
    if totals.empty:
        return "How much it explains is undefined: the notes under Inputs say why."
    measures = {view: whole_of(variance, view) for view in totals.index}
    parts, last = [], ""
    ends = totals if len(totals) <= 4 else totals.iloc[[np.argmin(totals), np.argmax(totals)]]
    for view, total in ends.items():
        measure = f" of the {measures[view]}" if measures[view] != last else ""
        where = f" in {printable(view, 24)}" if len(variance.views) > 1 else ""
        parts.append(f"{percent(total)}{measure}{where}")
        last = measures[view]
    amount = joined(parts) if len(totals) <= 4 else f"from {parts[0]} to {parts[1]}"
    shared = variance.pooled_headline.loc["equal", "shared"]
    sharing = (
        f"; shared factors explain {percent(shared)} of the average view" if len(variance.views) > 1 else ""
    )
    known = ", its covariates included" if variance.headline["known"].any() else ""
    transforms = variance.study.model.transform
    logged = [view for view in totals.index if view in transforms and transforms[view].log1p]
    of_views = f" of {joined(logged)}" if len(variance.views) > 1 else ""
    scale = f" The values{of_views} are on a log scale." if logged else ""
    return f"It explains {amount}{known}{sharing}.{scale}"


def _what_first(found: list[Card]) -> str:
    warnings = [card for card in found if card.level == "warning"]
    if not warnings:
        notes = f"; keep the {counted(len(found), 'note')} below in mind" if found else ""
        return f"No check raised a warning{notes}."
    first = warnings[0]
    subject = first.title.lower() if first.kind in KINDS else "the input and the fit"
    where = f" in {first.where}" if first.where else ""
    among = "the only warning" if len(warnings) == 1 else f"the first of {len(warnings):,} warnings"
    return f"Start with {among}: {subject}{where}."


def quiet_checks(result: Content) -> dict[str, list[tuple[str, str, list[str]]]]:
    """By status, the checks that found nothing: each with its title, its views, and any details."""
    listed: dict[str, list[tuple[str, str, list[str]]]] = {}
    for status, heading in _STATUSES.items():
        for kind, own in result.checks[result.checks["status"] == status].groupby("kind", sort=False):
            views = [view for view in own["view"] if view]
            where = "" if len(views) == len(result.variance.views) else joined(views)
            details: list[str] = []
            for detail, rows in own[own["detail"] != ""].groupby("detail", sort=False):
                about = f"{joined(filter(None, rows['view']))}: " if len(rows) < len(own) else ""
                details.append(prose(printable(about + detail, 300)))
            shown = [*details[:3], "…"] if len(details) > 3 else details
            listed.setdefault(heading, []).append((KINDS[kind].label, where, shown))
    return listed
