"""Options and steps that the commands share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import factorcheck as fc
from factorcheck.checks.advice import for_command_line
from factorcheck.cli.console import say
from factorcheck.cli.inputs import named_paths

if TYPE_CHECKING:
    from factorcheck.output.folder import Writer

#: A larger `--memory` was surely given in bytes.
MOST_GIGABYTES = 1e6


@Parameter(name="*", group="Running")
@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How the work is run.

    Attributes:
        threads: Worker threads. By default, one for each core.
        memory: Gigabytes that the blocks in work may take together.
        scheduler: The address of a Dask scheduler, whose workers then read h5ad, h5mu and zarr files
            themselves.
    """

    threads: int | None = None
    memory: float = 1.0
    scheduler: str | None = None

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Run the enclosed work under these options."""
        if not 0 < self.memory < MOST_GIGABYTES:
            raise fc.InputError(f"--memory is in gigabytes and must be positive, not {self.memory:g}.")
        with ExitStack() as stack:
            stack.enter_context(fc.options(threads=self.threads, memory=max(int(self.memory * 2**30), 1)))
            stack.enter_context(for_command_line())
            if self.scheduler is not None:
                from factorcheck.matrix.cluster import connect

                stack.enter_context(connect(self.scheduler))
            yield


@Parameter(name="*", group="Checking")
@dataclass(frozen=True, kw_only=True)
class CheckOptions:
    """What is checked, and where the result goes.

    Attributes:
        output: A folder for report.html, summary.json and tables/*.csv.
        anonymise: Write no sample's id, values or annotation, and so no scores and no model file.
        strict: Exit with status 1 if there are warnings.
        subject: The metadata column of the independent unit, where samples repeat. By default it is sought.
        survival: TIME EVENT: two metadata columns, to test as a censored time.
        positions: VIEW=FILE: a table of feature, chromosome and position, where the features' order means
            something. Repeat it for each such view.
        coordinates: The samples' place in space, time or run order: an obsm key, a table by sample, or a
            metadata column. Repeat it for several columns.
        gene_sets: A GMT file, or a table of set and feature, to test on each factor.
        feature_metadata: FILE or VIEW=FILE: a table of feature ids, with readable names or the spelling of
            the gene sets.
        active_share: The share above which a factor is active in a view. By default it follows the noise.
        samples: Use all samples, or only those that every view has.
        outliers: Examine residuals before or after the model's outlier term.
        seed: For everything random.
    """

    output: Annotated[Path | None, Parameter(alias="-o")] = None
    anonymise: bool = False
    strict: bool = False
    subject: str | None = None
    survival: tuple[str, str] | None = None
    positions: tuple[str, ...] = ()
    coordinates: tuple[str, ...] = ()
    gene_sets: Path | None = None
    feature_metadata: tuple[str, ...] = ()
    active_share: float | None = None
    samples: Literal["all", "common"] = "all"
    outliers: Literal["before", "after"] = "before"
    seed: int = 0

    def require_writable(self, command: str, inputs: Iterable[Path], *names: str) -> None:
        """Refuse an output folder that cannot be used, before any long work. `names` are further files."""
        if self.output is not None:
            from factorcheck.output.folder import require_writable
            from factorcheck.output.result import ANONYMISED

            command, names = (ANONYMISED, ()) if self.anonymise else (command, names)
            require_writable(self.output, command, ["report.html", *names], inputs)

    def require_usable(self, data: fc.Data) -> None:
        """Refuse a misspelt column or file now, and not after a fit."""
        from factorcheck.io.feature_tables import read_gene_sets
        from factorcheck.io.files import existing
        from factorcheck.results.covariates import censored_time, named_column

        if self.subject is not None:
            named_column(data.metadata, self.subject, "subject")
        if self.survival is not None:
            censored_time(data.metadata, self.survival)
        if self.gene_sets is not None:
            read_gene_sets(self.gene_sets)
        for path in self._paths():
            existing(path)

    def require_poolable(self, data: fc.Data | None, model: fc.Model | None = None) -> None:
        """Refuse too few samples for --anonymise now. Saving counts again, once they are paired."""
        if self.anonymise and data is not None:
            from factorcheck.study.pairing import view_partners
            from factorcheck.study.redaction import require_poolable

            views = data.views if model is None else view_partners(model, data).values()
            require_poolable({view: len(data[view].samples) for view in views})

    def keywords(self) -> dict[str, Any]:
        """The arguments for `check`."""
        return {
            "subject": self.subject,
            "survival": self.survival,
            "positions": self._position_files() or None,
            "coordinates": self.coordinates or None,
            "gene_sets": self.gene_sets,
            "feature_metadata": self._feature_files().get(None) or self._feature_files() or None,
            "active_share": self.active_share,
            "samples": self.samples,
            "outliers": self.outliers,
            "seed": self.seed,
        }

    def stability_keywords(self) -> dict[str, Any]:
        """Those that `stability` takes too."""
        return {"seed": self.seed, "active_share": self.active_share, "subject": self.subject}

    def finish(
        self,
        result: fc.Check,
        inputs: Iterable[Path] = (),
        tables: Mapping[str, Any] | None = None,
        files: Mapping[str, Writer] | None = None,
        stability: Any = None,
        preface: str | None = None,
    ) -> int:
        """Save the result with any further tables and files, print it, and give the exit status."""
        result = result.with_stability(stability)
        try:
            if self.output is not None:
                inputs = [*inputs, *self._paths()]
                further: dict[str, Any] = (
                    {"anonymise": True} if self.anonymise else {"tables": tables, "files": files}
                )
                result.save(self.output, stability=stability, inputs=inputs, **further)
        finally:  # Saving comes first, as printing can block; and what could not be saved is still shown.
            say("\n\n".join(str(part) for part in (preface, result, stability) if part is not None))
        if self.output is not None:
            say(f"\nWrote {self.output / 'report.html'}, with summary.json and tables/ beside it.")
            if self.anonymise and (tables or files):
                say("They are anonymised: to save the scores and the model, run without --anonymise.")
        return int(self.strict and result.has_warnings)

    def _paths(self) -> list[Path]:
        sets = [] if self.gene_sets is None else [self.gene_sets]
        return [*self._position_files().values(), *self._feature_files().values(), *sets]

    def _feature_files(self) -> dict[str | None, Path]:
        files = dict(named_paths(self.feature_metadata))
        if len(files) < len(self.feature_metadata) or (None in files and len(files) > 1):
            raise fc.InputError("--feature-metadata takes one FILE, or one VIEW=FILE for each view.")
        return files

    def _position_files(self) -> dict[str, Path]:
        files = {}
        for view, path in named_paths(self.positions):
            if view is None or view in files:
                raise fc.InputError(f"--positions takes one VIEW=FILE for each view, not {str(path)!r}.")
            files[view] = path
        return files
