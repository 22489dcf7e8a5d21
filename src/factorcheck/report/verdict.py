"""The top of the page: three sentences, the findings with their evidence, and the checks."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from factorcheck.checks.diagnosis import Diagnosis
from factorcheck.checks.finding import Finding
from factorcheck.checks.kinds import KINDS
from factorcheck.core.errors import counted
from factorcheck.core.text import percent, printable
from factorcheck.model.model import Model
from factorcheck.plot.charts import CHARTS
from factorcheck.report.blocks import MOST_ID, MOST_MESSAGE
from factorcheck.report.sections import anchor_of

MOST_FINDINGS, MOST_NAMED = 40, 6
_STATUSES = {"passed": "Passed", "low power": "Little power", "not run": "Not run"}


class Card(NamedTuple):
    """A finding, or a warning about the input, as the page shows it."""

    level: str
    kind: str
    title: str
    where: str
    message: str
    evidence: str
    #: For "sample" and "feature": the first names, and how many more there are.
    names: dict[str, tuple[list[str], int]]


def joined(items: Iterable[object], most: int = 4) -> str:
    """'a, b and c', or 'a, b and 5 more'."""
    names = [printable(item, 60) for item in items]
    names = names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return " and ".join([", ".join(names[:-1]), *names[-1:]] if len(names) > 1 else names)


def cards(result: Diagnosis, anchors: Collection[str]) -> list[Card]:
    """Warnings about the input and the findings, most important first. `anchors` are the ids on the page."""
    warnings = result.notes[result.notes["level"] == "warning"].groupby(["topic", "message"], sort=False)
    found = [_card(result, finding, anchors) for finding in result.findings]
    for (topic, message), own in warnings:
        where, text = joined(filter(None, own["view"])), printable(message, MOST_MESSAGE)
        found.append(Card("warning", topic, "About the input or the fit", where, text, "inputs", {}))
    return sorted(found, key=lambda card: card.level != "warning")


def _card(result: Diagnosis, finding: Finding, anchors: Collection[str]) -> Card:
    kind, views = KINDS[finding.kind], [view for view in finding.views if view in result.variance.study.views]
    places = [anchor_of(result, kind.chart, view) for view in views[:MOST_NAMED]]
    section = CHARTS[kind.chart].section if kind.chart in CHARTS else "inputs"
    evidence = next((place for place in (*places, kind.chart) if place in anchors), section)
    names = {
        noun: ([printable(name, MOST_ID) for name in own[:MOST_NAMED]], max(len(own) - MOST_NAMED, 0))
        for noun, own in (("sample", finding.samples), ("feature", finding.features))
        if own and kind.has_table_rows
    }
    message = printable(finding.message, MOST_MESSAGE)
    return Card(finding.level, finding.kind, kind.title, joined(finding.views), message, evidence, names)


def model_in_words(model: Model) -> str:
    """The subject of a sentence."""
    if model.parts:
        return "A model given by its fitted matrices"
    return f"A model of {counted(len(model.factors), 'factor')}"


def three_sentences(result: Diagnosis, found: list[Card]) -> list[str]:
    """What was checked, how much is explained, and what to look at first."""
    study = result.variance.study
    model = study.model
    source = f" from {printable(model.origin.tool, 60)}" if model.origin else ""
    size = f"{counted(len(study.samples), 'sample')} in {counted(len(study.views), 'view')}"
    checked = f"{model_in_words(model)}{source} was checked against {size} ({joined(study.views)})."
    return [checked, _how_much(result), _what_first(found)]


def _how_much(result: Diagnosis) -> str:
    variance = result.variance
    totals = variance.views["deviance_explained"].dropna()
    if totals.empty:
        return "How much it explains is undefined: the notes under Inputs say why."
    measures = {view: variance.study.view(view).family.measure for view in totals.index}
    parts, last = [], ""
    ends = totals if len(totals) <= 4 else totals.iloc[[np.argmin(totals), np.argmax(totals)]]
    for view, total in ends.items():
        measure = f" of the {measures[view]}" if measures[view] != last else ""
        parts.append(f"{percent(total)}{measure} in {printable(view, 24)}")
        last = measures[view]
    amount = joined(parts) if len(totals) <= 4 else f"from {parts[0]} to {parts[1]}"
    shared = variance.pooled.loc["equal", "shared_share"]
    sharing = (
        f"; shared factors explain {percent(shared)} of the average view" if len(variance.views) > 1 else ""
    )
    return f"It explains {amount}{sharing}."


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


def quiet_checks(result: Diagnosis) -> dict[str, list[tuple[str, str, list[str]]]]:
    """By status, the checks that found nothing: each with its title, its views, and any details."""
    listed: dict[str, list[tuple[str, str, list[str]]]] = {}
    for status, heading in _STATUSES.items():
        for kind, own in result.checks[result.checks["status"] == status].groupby("kind", sort=False):
            views = [view for view in own["view"] if view]
            where = "" if len(views) == len(result.variance.views) else joined(views)
            details = []
            for detail, rows in own[own["detail"] != ""].groupby("detail", sort=False):
                about = f"{joined(filter(None, rows['view']))}: " if len(rows) < len(own) else ""
                details.append(printable(about + detail, 300))
            shown = [*details[:3], "…"] if len(details) > 3 else details
            listed.setdefault(heading, []).append((KINDS[kind].label, where, shown))
    return listed
