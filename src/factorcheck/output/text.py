"""The findings on one screen."""

import pandas as pd

from factorcheck.checks.finding import Finding
from factorcheck.core.errors import counted
from factorcheck.core.text import wrap

MOST_WARNINGS, MOST_NOTES = 7, 2


def findings_text(findings: list[Finding], checks: pd.DataFrame) -> str:
    """The first warnings and notes, and the checks whose silence should not reassure."""
    warnings = [finding for finding in findings if finding.level == "warning"]
    notes = [finding for finding in findings if finding.level != "warning"]
    lines = [f"Findings: {counted(len(warnings), 'warning')}, {counted(len(notes), 'note')}"]
    shown = warnings[:MOST_WARNINGS] + notes[:MOST_NOTES]
    for number, finding in enumerate(shown, 1):
        lines.append(
            wrap(f"{finding.level.capitalize()} [{finding.kind}] {finding.message}", f"  {number}. ", "     ")
        )
    rest = dict.fromkeys(finding.kind for finding in warnings[MOST_WARNINGS:] + notes[MOST_NOTES:])
    if rest:
        lines.append(
            wrap(f"{len(findings) - len(shown)} more in the findings table: {', '.join(rest)}.", "  ")
        )
    statuses = checks.groupby("kind", sort=False)["status"].agg(set)
    weak = [kind for kind, seen in statuses.items() if "low power" in seen]
    skipped = [kind for kind, seen in statuses.items() if seen == {"not run"}]
    for label, kinds in (("Little power, in one view or more", weak), ("Not checked", skipped)):
        if kinds:
            lines.append(wrap(f"{label}: {', '.join(kinds)}.", "  "))
    return "\n".join(lines)
