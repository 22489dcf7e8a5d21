"""What `check` returns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from factorcheck import report
from factorcheck.core.errors import InputError
from factorcheck.core.text import html_table
from factorcheck.matrix.borrowed import one_call
from factorcheck.output.files import write_page
from factorcheck.output.folder import MODEL_FILE, Writer, write_folder
from factorcheck.output.printing import check_text
from factorcheck.output.summary import findings_table, summary_of, tables_of
from factorcheck.report.content import Content
from factorcheck.report.privacy import anonymised, pooled_tables
from factorcheck.selection.rank import RankChoice

#: An anonymised output counts as a command of its own, so that no folder mixes it with a full one.
ANONYMISED = "anonymise"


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
            anonymise: Leave out every sample's id, values and annotation, in messages too; and rare
                features. Each view needs five samples or more.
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
        model = self.variance.study.model
        if (rank := rank or RankChoice.of_model(model)) is not None:
            all_tables["rank"] = rank.table
        if stability is not None:
            all_tables |= {"stability": stability.factors, "stability_sharing": stability.sharing}
        page: Writer = partial(result.to_html, rank=rank, stability=stability)
        all_files = {"report.html": page, **(files or {})}
        command = "fit" if MODEL_FILE in all_files else "project" if self.is_of_new_samples else "check"
        if anonymise:
            command, all_tables = ANONYMISED, pooled_tables(result, all_tables)
        folder = Path(folder).expanduser()
        return write_folder(folder, command, summary_of(result), all_tables, all_files, inputs, model)

    def __repr__(self) -> str:
        return check_text(self)

    def _repr_html_(self) -> str:
        findings = findings_table(self.findings)[["level", "kind", "message"]]
        return html_table("Findings", findings) + self.variance._repr_html_() + self.residuals._repr_html_()
