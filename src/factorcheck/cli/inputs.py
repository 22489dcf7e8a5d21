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
        layer: The h5ad, h5mu or zarr layer, or the kind of MaxQuant intensity: NAME or VIEW=NAME.
        sheet: The sheet of a workbook: NAME or VIEW=NAME.
        metadata: A table of sample annotation, with a row for each sample.
        lazy: Leave h5ad, h5mu and zarr matrices on disk and read them in blocks. By default, if large.
    """

    samples_in: Literal["rows", "columns"] | None = None
    layer: Repeated = ()
    sheet: Repeated = ()
    metadata: Path | None = None
    lazy: Annotated[bool | None, Parameter(negative="--no-lazy")] = None

    def read(self, arguments: Sequence[str], model: "Model | None" = None) -> "Data":
        """Read `VIEW=FILE` and `FILE` arguments. Without any, the data that `model` holds."""
        from factorcheck.io.data import load_data

        return load_data(
            named_paths(arguments) or None,
            model=model,
            samples_in=self.samples_in,
            layer=values_by_view(self.layer),
            sheet=values_by_view(self.sheet),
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


def _as_number(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text
