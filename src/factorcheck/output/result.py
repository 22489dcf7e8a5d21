"""What `check` returns."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from factorcheck import report
from factorcheck.checks.diagnosis import MOST_WARNINGS
from factorcheck.checks.finding import Finding
from factorcheck.core.errors import InputError, counted
from factorcheck.core.text import QUOTED, html_table, notes_text, paragraphs, probability, wrap
from factorcheck.matrix.borrowed import one_call
from factorcheck.output.files import write_page
from factorcheck.output.folder import MODEL_FILE, Writer, write_folder
from factorcheck.output.summary import findings_table, summary_of, tables_of
from factorcheck.report.content import Content
from factorcheck.report.privacy import anonymised, pooled_tables
from factorcheck.results.followed import followed
from factorcheck.results.meaning.build import Meaning

#: An anonymised output counts as a command of its own, so that no folder mixes it with a full one.
ANONYMISED = "anonymise"
MOST_NOTES = 2  # With the warnings, they fill one screen.
#: So many factors are printed with the annotation that they follow.
MOST_FOLLOWED = 4


@dataclass(frozen=True, eq=False, repr=False)
class Check(Content):
    """A checked model.

    Attributes:
        variance: What it explains.
        residuals: Where it fails.
        findings: What to look at, most important first.
        checks: The outcome of every check, with those that could not run or had little power.
        covariates: How scores and errors relate to the metadata, depth and missingness.
        enrichment: The table of `fc.enrich`, with the leftover components too. Empty without `gene_sets`.
        positions: By view, the feature positions that were given.
        coordinates: By sample, the places that were given; or None.
        seed: The seed of the subsamples and chance levels.
    """

    @one_call()
    def to_html(
        self,
        path: str | PathLike[str] | None = None,
        *,
        rank: Any = None,
        stability: Any = None,
        anonymise: bool = False,
    ) -> str:
        """The report, as one self-contained page. It is also written to `path`, if that is given.

        Args:
            path: A new file, or an earlier report.
            rank: A result of `choose_rank` to show. A model fitted with `rank="auto"` brings its own.
            stability: A result of `stability` to show.
            anonymise: Leave out every sample's id, values and annotation, in messages too.
        """
        result = self.with_stability(stability)
        page = report.render_page(anonymised(result) if anonymise else result, rank=rank, stability=stability)
        if path is not None:
            write_page(page, Path(path).expanduser())
        return page

    @one_call()
    def save(
        self,
        folder: str | PathLike[str],
        *,
        rank: Any = None,
        stability: Any = None,
        anonymise: bool = False,
        tables: Mapping[str, pd.DataFrame] | None = None,
        files: Mapping[str, Writer] | None = None,
        inputs: Iterable[str | PathLike[str]] = (),
    ) -> Path:
        """Write `report.html`, `summary.json` and `tables/*.csv`: all of them, or none.

        An earlier output of the same kind is replaced. Any other output or file in the way is an error.

        Args:
            folder: Where to write. It is made if need be.
            rank: See `to_html`.
            stability: See `to_html`.
            anonymise: See `to_html`. The summary and tables then hold only sums over samples.
            tables: Further tables, by name.
            files: Further files, by name: each a function that writes to the path it is given.
            inputs: Paths that must not be replaced, even if factorcheck wrote them.
        """
        if anonymise and (tables or files):
            raise InputError("Further tables and files cannot be anonymised. Save them in another folder.")
        result = self.with_stability(stability)
        result = anonymised(result) if anonymise else result
        all_tables = tables_of(result) | dict(tables or {})
        if rank is not None:
            all_tables["rank"] = rank.table
        if stability is not None:
            all_tables |= {"stability": stability.factors, "stability_sharing": stability.sharing}
        page: Writer = partial(result.to_html, rank=rank, stability=stability)
        all_files = {"report.html": page, **(files or {})}
        model = self.variance.study.model
        command = "fit" if MODEL_FILE in all_files else "project" if self.is_of_new_samples else "check"
        if anonymise:
            command, all_tables = ANONYMISED, pooled_tables(all_tables)
        folder = Path(folder).expanduser()
        return write_folder(folder, command, summary_of(result), all_tables, all_files, inputs, model)

    def __repr__(self) -> str:
        return paragraphs(
            self.variance.shares_text(),
            _associations_text(self.covariates, self.variance.study.factors),
            self.residuals.worst_text({view: own.names_of for view, own in self.meaning.annotations.items()}),
            _findings_text(self.findings, self.checks, self.meaning),
            notes_text(self.notes, most=3),
        )

    def _repr_html_(self) -> str:
        findings = findings_table(self.findings)[["level", "kind", "message"]]
        return html_table("Findings", findings) + self.variance._repr_html_() + self.residuals._repr_html_()


def _associations_text(covariates: pd.DataFrame, factors: pd.Index) -> str:
    """The first factors that follow the metadata, each with the column that it follows most surely."""
    found = followed(covariates)
    found = found[found["source"] == "metadata"].drop_duplicates("name")
    found = found.sort_values("name", key=factors.astype(str).get_indexer)
    named = [
        f"{row.name} follows {row.covariate} ({row.statistic} {row.effect:.2f}, q {probability(row.q)})"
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
