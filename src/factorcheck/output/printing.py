"""A check as the terminal shows it."""

import re

import pandas as pd

from factorcheck.checks.diagnosis import MOST_WARNINGS
from factorcheck.checks.finding import Finding
from factorcheck.core.errors import counted, listing
from factorcheck.core.text import QUOTED, notes_text, paragraphs, probability, wrap
from factorcheck.report.content import Content
from factorcheck.results.followed import contrast_text, followed
from factorcheck.results.meaning.build import Meaning

MOST_NOTES = 2  # With the warnings, they fill one screen.
#: So many factors are printed with the annotation that they follow.
MOST_FOLLOWED = 4


def check_text(result: Content) -> str:
    """Shares, annotation, the worst samples and features, findings and notes."""
    return paragraphs(
        result.variance.shares_text(),
        _associations_text(result.covariates, result.variance.study.factors),
        result.residuals.worst_text({view: own.names_of for view, own in result.meaning.annotations.items()}),
        _findings_text(result.findings, result.checks, result.meaning),
        _untested_text(result.meaning),
        notes_text(result.notes, most=3),
    )


def _untested_text(meaning: Meaning) -> str:
    """Silence would be read as "nothing is enriched", and only the first notes are printed."""
    views = [note.view for note in meaning.notes if note.view not in meaning.members]
    return wrap(f"No gene set could be tested in {listing(views)}: the notes say why.") if views else ""


def _associations_text(covariates: pd.DataFrame, factors: pd.Index) -> str:
    """The first factors that follow the metadata, each with the column that it follows most surely."""
    found = followed(covariates)
    found = found[found["source"] == "metadata"].drop_duplicates("name")
    found = found.sort_values("name", key=factors.astype(str).get_indexer)
    named = [
        f"{row.name} follows {row.covariate} "
        f"({row.statistic} {row.effect:.2f}, q {probability(row.q)}{contrast_text(row)})"
        for row in found.head(MOST_FOLLOWED).itertuples()
    ]
    return wrap(f"Annotation: {'; '.join(named)}. The covariates table has every test.") if named else ""


def _with_names(finding: Finding, meaning: Meaning) -> str:
    """The message, with its features under their readable names."""
    if not finding.views or finding.views[0] not in meaning.annotations:
        return finding.message
    readable = meaning.annotations[finding.views[0]].names_of(finding.features)
    names = dict(zip(map(repr, finding.features), map(repr, readable), strict=True))
    return re.sub(QUOTED, lambda quoted: names.get(quoted[0], quoted[0]), finding.message)


def _findings_text(findings: list[Finding], checks: pd.DataFrame, meaning: Meaning) -> str:
    """The first warnings and notes, and the checks whose silence should not reassure."""
    warnings = [finding for finding in findings if finding.level == "warning"]
    notes = [finding for finding in findings if finding.level != "warning"]
    lines = [f"Findings: {counted(len(warnings), 'warning')}, {counted(len(notes), 'note')}"]
    shown = warnings[:MOST_WARNINGS] + notes[:MOST_NOTES]
    for number, finding in enumerate(shown, 1):
        text = f"{finding.level.capitalize()} [{finding.kind}] {_with_names(finding, meaning)}"
        lines.append(wrap(text, f"  {number}. ", "     "))
    if rest := warnings[MOST_WARNINGS:] + notes[MOST_NOTES:]:
        unseen = ", ".join(dict.fromkeys(finding.kind for finding in rest))
        lines.append(wrap(f"{len(rest)} more in the findings table: {unseen}.", "  "))
    statuses = checks.groupby("kind", sort=False)["status"].agg(set)
    weak = [kind for kind, seen in statuses.items() if "low power" in seen]
    skipped = [kind for kind, seen in statuses.items() if seen == {"not run"}]
    for label, kinds in (("Little power, in one view or more", weak), ("Not checked", skipped)):
        if kinds:
            lines.append(wrap(f"{label}: {', '.join(kinds)}.", "  "))
    return "\n".join(lines)
