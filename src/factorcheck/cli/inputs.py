"""The options with which every command reads data and models.

Nothing that loads NumPy is imported at the top, so that `--help` starts quickly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from factorcheck.core.errors import InputError, listing

if TYPE_CHECKING:
    from factorcheck.model.data import Data
    from factorcheck.model.model import Model

#: An option that may be given once for each view.
Repeated = Annotated[tuple[str, ...], Parameter(show_default=False, consume_multiple=False)]


@Parameter(name="*", group="Reading data", negative=())
@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """How data files are read.

    Args:
        samples_in: Where the samples are, in tables whose format and ids do not settle it.
        layer: The h5ad, h5mu or zarr layer, or a table's quantity or level: NAME or VIEW=NAME.
        sheet: The sheet of a workbook: NAME, VIEW=NAME or metadata=NAME.
        keep: A column or row that is a measurement: NAME or VIEW=NAME. Repeat it, or give one pattern.
        drop: A column or row that is not, given likewise.
        id_column: The column with the ids of a table's rows: NAME or VIEW=NAME.
        sample_id: A pattern whose first group is the sample's id: PATTERN or VIEW=PATTERN.
        metadata: A table of sample annotation, with a row for each sample.
        lazy: Leave h5ad, h5mu and zarr matrices on disk and read them in blocks. By default, if large.
    """

    samples_in: Literal["rows", "columns"] | None = None
    layer: Repeated = ()
    sheet: Repeated = ()
    keep: Repeated = ()
    drop: Repeated = ()
    id_column: Repeated = ()
    sample_id: Repeated = ()
    metadata: Path | None = None
    lazy: Annotated[bool | None, Parameter(negative="--no-lazy")] = None

    def read(self, arguments: Sequence[str], model: "Model | None" = None) -> "Data":
        """Read `VIEW=FILE` and `FILE` arguments. Without any, the data that `model` holds."""
        from factorcheck.io.data import load_data
        from factorcheck.io.files import stem

        views = [*(name or stem(path) for name, path in named_paths(arguments)), "metadata"]
        return load_data(
            named_paths(arguments) or None,
            model=model,
            samples_in=self.samples_in,
            layer=values_by_view(self.layer),
            sheet=values_by_view(self.sheet),
            keep=names_by_view(self.keep, views),
            drop=names_by_view(self.drop, views),
            id_column=names_by_view(self.id_column, views),
            sample_id=names_by_view(self.sample_id, views),
            metadata=self.metadata,
            lazy=self.lazy,
        )

    def paths(self, arguments: Sequence[str]) -> list[Path]:
        """The files and folders that `read` opens."""
        return [path for _, path in named_paths(arguments)] + ([self.metadata] if self.metadata else [])


@Parameter(name="*", group="Reading the model", negative=())
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """How a model is read.

    Args:
        solution: Which of several models to read: a cNMF rank such as 7 or k_7.dt_0_1, or mofa, pca, rna:pca.
        obsm: The key of the scores in an h5ad, h5mu or zarr file. MODALITY:KEY looks inside a modality.
        varm: The key of the loadings that go with --obsm.
        fitted_layer: The layer that the model in such a file was fitted to, if the file does not say.
        loadings: A table of loadings, as FILE or VIEW=FILE. MODEL is then the table of scores.
        intercepts: A table of feature intercepts that goes with --loadings, as FILE or VIEW=FILE.
        center: Whether to estimate intercepts for tables and --obsm. By default, if the scores are centred.
        loss: Of tables and --obsm (squared, kl, is, bernoulli, poisson, a number): LOSS or VIEW=LOSS.
        link: The link of the Poisson loss.
        dispersion: For the tables of a negative binomial GLM-PCA: 1 / nb_theta.
        pairing: For cNMF: the saved usages against scaled TPM, or refitted usages against scaled counts.
        fitted_to: The training tables, if the data are others and the tool lost its scaling: VIEW=FILE.
    """

    solution: str | None = None
    obsm: str | None = None
    varm: str | None = None
    fitted_layer: str | None = None
    loadings: Repeated = ()
    intercepts: Repeated = ()
    center: Annotated[bool | None, Parameter(negative="--no-center")] = None
    loss: Repeated = ()
    link: Literal["log", "softplus"] | None = None
    dispersion: float | None = None
    pairing: Literal["tpm", "counts"] | None = None
    fitted_to: Repeated = ()

    def read(self, path: Path | str, lazy: bool | None = None) -> "Model":
        """Read the model at `path`."""
        from factorcheck.study.reading import read_model

        return read_model(
            path,
            data=named_paths(self.fitted_to) or None,
            solution=self.solution,
            obsm=self.obsm,
            varm=self.varm,
            layer=self.fitted_layer,
            loadings=named_paths(self.loadings) or None,
            intercepts=named_paths(self.intercepts) or None,
            center=self.center,
            loss=values_by_view(self.loss, numbers=True),
            link=self.link,
            dispersion=self.dispersion,
            pairing=self.pairing,
            lazy=lazy,
        )

    def paths(self, path: Path | str) -> list[Path]:
        """The files and folders that `read` opens."""
        tables = named_paths([*self.loadings, *self.intercepts, *self.fitted_to])
        return [Path(path), *(table for _, table in tables)]


def named_paths(arguments: Sequence[str]) -> list[tuple[str | None, Path]]:
    """Each `VIEW=FILE` or `FILE` as a name, if any, and a path. A file may have `=` in its own name."""
    pairs: list[tuple[str | None, Path]] = []
    for argument in arguments:
        name, equals, rest = argument.partition("=")
        if equals and name and rest and not Path(argument).exists():
            pairs.append((name, Path(rest).expanduser()))
        else:
            pairs.append((None, Path(argument)))
    return pairs


def values_by_view(arguments: Sequence[str], numbers: bool = False) -> Any:
    """One value from `VALUE`, or a dict from several `VIEW=VALUE`."""
    if not arguments:
        return None
    parts = [argument.rpartition("=") for argument in arguments]
    values = {view: _as_number(value) if numbers else value for view, _, value in parts}
    if len(values) < len(arguments) or ("" in values and len(values) > 1):
        raise InputError(f"{listing(arguments)} overlap. Give one value, or one VIEW=VALUE for each view.")
    return values.get("", values)


def names_by_view(arguments: Sequence[str], views: Sequence[str]) -> Any:
    """Each `NAME` or `VIEW=NAME`, where a name may hold `=` itself. A lone one is not in a list."""
    found: dict[str, list[str]] = {}
    for argument in arguments:
        view, equals, name = argument.partition("=")
        view, name = (view, name) if equals and view in views else ("", argument)
        found.setdefault(view, []).append(name)
    if "" in found and len(found) > 1:
        raise InputError(f"{listing(arguments)} overlap. Give each its view, as VIEW=NAME, or none.")
    values = {view: names if len(names) > 1 else names[0] for view, names in found.items()}
    return values.get("", values or None)


def _as_number(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text
