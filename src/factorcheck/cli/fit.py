"""`factorcheck fit`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from inspect import signature
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Literal

from cyclopts import Parameter

import factorcheck as fc
from factorcheck.cli.common import CheckOptions, RunOptions
from factorcheck.cli.console import say
from factorcheck.cli.inputs import DataOptions, Repeated, values_by_view


@Parameter(name="*", group="What is fitted")
@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """How the data enter the fit. VIEW=VALUE sets the first four for one view.

    Attributes:
        loss: auto (the default) chooses by the kind of data. Or squared or negative_binomial; for factors,
            poisson or bernoulli; for nmf, kl, is or a beta.
        transform: log, lognorm (logs at the median depth), clr (centred log-ratios) or none.
        top_features: Fit only this many features: those that vary most.
        size_factors: For factors of counts: a metadata column, or none. By default they follow the totals.
        covariates: For factors, a metadata column that gets its own effects. Repeat it for several.
        groups: The metadata column of the batches or other groups that get their own level of each feature.
    """

    loss: Repeated = ()
    transform: Repeated = ()
    top_features: Repeated = ()
    size_factors: Repeated = ()
    covariates: Repeated = ()
    groups: str | None = None

    def keywords(self) -> dict[str, Any]:
        """The arguments for either fitter that were given."""
        return _given(
            loss=values_by_view(self.loss, numbers=True),
            transform=values_by_view(self.transform),
            top_features=_each(self.top_features, _whole),
            size_factors=_each(self.size_factors, lambda name: False if name == "none" else name),
            covariates=list(self.covariates) or None,
            groups=self.groups,
        )


@Parameter(name="*", group="Fitting")
@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """How long either method searches.

    Attributes:
        n_starts: Starts to try; the best is kept.
        tolerance: The change per iteration below which the fit has converged.
        max_iterations: The fit stops here at the latest, with a warning.
    """

    n_starts: int | None = None
    tolerance: float | None = None
    max_iterations: int | None = None


@Parameter(name="*", group="Fitting with --method nmf")
@dataclass(frozen=True, kw_only=True)
class NmfOptions:
    """The model that an NMF fits.

    Attributes:
        specific_rank: Further factors for each view alone. NUMBER, or VIEW=NUMBER for one view.
        view_weights: equal (the default) weighs views alike whatever their units and widths; none adds
            their losses as they are.
        outlier_term: Set outlying entries aside in a sparse term.
        l1: An L1 penalty on scores and loadings. 0.01 is light and 0.1 strong.
        l2: An L2 penalty, likewise.
        consensus: Fit the factors that recur over this many starts, and say how many starts found each.
    """

    specific_rank: tuple[str, ...] = ()
    view_weights: Literal["equal", "none"] | None = None
    outlier_term: bool = False
    l1: float | None = None
    l2: float | None = None
    consensus: int | None = None

    def keywords(self) -> dict[str, Any]:
        """The arguments for `fit_nmf` that were given."""
        return _given(
            specific_rank=_each(self.specific_rank, _whole),
            view_weights=self.view_weights,
            outliers=self.outlier_term or None,
            l1=self.l1,
            l2=self.l2,
            consensus=self.consensus,
        )


def fit(
    *data: str,
    method: Literal["factors", "nmf"] = "factors",
    rank: str | None = None,
    stability: bool = False,
    given: InputOptions | None = None,
    search: SearchOptions | None = None,
    nmf: NmfOptions | None = None,
    checking: CheckOptions | None = None,
    reading: DataOptions | None = None,
    running: RunOptions | None = None,
) -> int:
    """Fit a factor model or a joint NMF, and check it. With -o, the model is saved as model.h5.

    Args:
        data: VIEW=FILE or FILE, once for each view; or one h5ad, h5mu or zarr file.
        method: factors gives signed factors, as MOFA does; nmf gives non-negative ones.
        rank: The number of factors, or auto to choose it by held-out error. For nmf it defaults to auto.
            For factors it is an upper bound, and may be left out.
        stability: Also refit on resampled samples, and say how well each factor reproduces.
    """
    from factorcheck.output.folder import MODEL_FILE
    from factorcheck.results.variance.build import require_threshold

    checking, reading = checking or CheckOptions(), reading or DataOptions()
    keywords = _model_keywords(method, given or InputOptions(), nmf or NmfOptions()) | _given(
        **asdict(search or SearchOptions())
    )
    if not data:
        raise fc.InputError("No data were given. Add VIEW=FILE or FILE for each view.")
    # A fit may take long, so whatever could refuse its check or its output comes first.
    inputs, check_keywords = reading.paths(data), checking.keywords()
    checking.require_writable("fit", inputs, MODEL_FILE)
    require_threshold(checking.active_share)
    with (running or RunOptions()).applied():
        views, chosen = reading.read(data), _whole(rank)
        checking.require_usable(views)
        checking.require_poolable(views)
        if method == "nmf":
            model = fc.fit_nmf(views, "auto" if chosen is None else chosen, seed=checking.seed, **keywords)
        else:
            model = fc.fit_factors(views, chosen, seed=checking.seed, **keywords)
        say(_choices(model))
        with _rescuing(model, checking.output is not None and not checking.anonymise, MODEL_FILE):
            result, refits = fc.check(model, views, **check_keywords), None
            if stability:
                refits = fc.stability(model, views, **checking.stability_keywords())
            status = checking.finish(result, inputs, files={MODEL_FILE: model.save}, stability=refits)
    if checking.output is None:
        say("\nThe model was not saved. Add -o FOLDER to keep it, with the report.")
    elif not checking.anonymise:
        say(f"The model is in {checking.output / MODEL_FILE}.")
    return status


@contextmanager
def _rescuing(model: "fc.Model", is_to_be_saved: bool, name: str) -> Iterator[None]:
    """If a fit that was to be saved cannot be checked or written, keep it elsewhere."""
    try:
        yield
    except (Exception, KeyboardInterrupt):
        if is_to_be_saved:
            with suppress(OSError):
                path = Path(mkdtemp(prefix="factorcheck-fit-")) / name
                model.save(path)
                print(f"factorcheck: the fit had finished, and its model is in {path}", file=sys.stderr)
        raise


def _choices(model: "fc.Model") -> str:
    """How each view was fitted, and why."""
    from factorcheck.core.text import wrap
    from factorcheck.fit.data_kinds import DataKind
    from factorcheck.fit.views import choice_in_words

    kinds = model.fit.settings["data_kinds"] if model.fit else {}
    lines = []
    for view, family in model.losses.items():
        kind = DataKind[kinds[view].upper()] if view in kinds else None
        lines.append(wrap(f"{view}: {choice_in_words(kind, family, model.transform.get(view))}") + "\n")
    return "".join(lines)


def _model_keywords(method: str, given: InputOptions, nmf: NmfOptions) -> dict[str, Any]:
    keywords = given.keywords()
    if method == "nmf":
        for name in keywords.keys() - signature(fc.fit_nmf).parameters.keys():
            raise fc.InputError(f"--{name.replace('_', '-')} is no option of the NMF. Use --method factors.")
        return keywords | nmf.keywords()
    if named := [name for name, value in asdict(nmf).items() if value != getattr(NmfOptions, name)]:
        raise fc.InputError(f"--{named[0].replace('_', '-')} is an option of the NMF. Add --method nmf.")
    return keywords


def _each(arguments: tuple[str, ...], read: Callable[[Any], Any]) -> Any:
    """One value, or a dict by view."""
    values = values_by_view(arguments)
    return {view: read(own) for view, own in values.items()} if isinstance(values, dict) else read(values)


def _given(**keywords: Any) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}


def _whole(text: str | None) -> Any:
    """A count as a number. Anything else goes on as text, for the fitter to take or refuse."""
    return int(text) if text is not None and text.isdecimal() else text and text.lower()
