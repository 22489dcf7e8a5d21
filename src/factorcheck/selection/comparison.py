"""`compare`: several models of the same data, side by side."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted
from factorcheck.core.notes import Note, notes_table
from factorcheck.core.numerics import ratio
from factorcheck.core.text import html_table, notes_text, paragraphs, percent, text_table, wrap
from factorcheck.core.types import Array
from factorcheck.io.data import load_data
from factorcheck.linalg.matching import correlations, partners
from factorcheck.matrix.borrowed import one_call
from factorcheck.model.data import Data
from factorcheck.model.model import Model
from factorcheck.selection.common_ground import CommonView, common_views, energies_of, gains_of, unique_gains
from factorcheck.study.aligned import Study
from factorcheck.study.prepare import prepare
from factorcheck.study.redaction import Redactor

#: Paired factors whose scores correlate less than this are not called a match.
MATCHED = 0.5
MOST_SHOWN = 12
#: A share below this is about 0.0% in print, and is traced to no factor.
LEAST_SHOWN = 0.001
_LEGEND = (
    "R² is over the entries that all models cover, and rises with the number of factors. 'Only here' is the "
    "variance that a model fits along directions that the others' scores lack."
)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Models on the samples and features that all of them cover.

    Attributes:
        views: By (view, model): `n_samples`, `n_features`, `n_factors`, `r2`, `deviance_explained` under the
            model's own `loss` and, for counts, `explained_beyond_depth`; `unique_share`, the variance that it
            fits and the others miss; and the `scale` of the values that all these describe.
        factors: By (model, view, factor): the factor's `share` of the variance, and its `unique_share`.
        matches: For each pair of models, the factors paired one to one, the closest first: `model`, `factor`,
            `other`, `other_factor`, the `correlation` of their scores, and whether that makes them `matched`.
        notes: What was left out or undefined.
    """

    views: pd.DataFrame
    factors: pd.DataFrame
    matches: pd.DataFrame
    notes: pd.DataFrame

    def __repr__(self) -> str:
        rows = [["view", "model", "factors", "R²", "only here", "mostly from"]]
        for (view, model), own in self.views.iterrows():
            unique = self.factors["unique_share"].loc[model].loc[view]
            source = unique.idxmax() if own["unique_share"] >= LEAST_SHOWN else ""
            shares = map(percent, own[["r2", "unique_share"]])
            rows.append([view, model, str(own["n_factors"]), *shares, source])
        parts = [f"Fit by view\n{text_table(rows)}\n{wrap(_LEGEND, '  ')}"]
        if len(counts := self.views.dropna(subset="explained_beyond_depth")):
            rows = [["view", "model", "loss", "explained"]]
            rows += [
                [*key, own["loss"], percent(own["explained_beyond_depth"])] for key, own in counts.iterrows()
            ]
            parts.append(f"Deviance beyond depth, comparable under one loss\n{text_table(rows)}")
        for (model, other), pairs in self.matches.groupby(["model", "other"], sort=False):
            close = pairs[pairs["matched"]]
            rows = [[model, other, "correlation"]]
            for pair in close.head(MOST_SHOWN).itertuples():
                rows.append([pair.factor, pair.other_factor, f"{pair.correlation:.2f}"])
            title = counted(len(close), "pair") + f" of factors with a correlation of {MATCHED} or more"
            if len(close) > MOST_SHOWN:
                title += ", the closest shown"
            parts.append(f"{title}\n{text_table(rows)}")
        return paragraphs(*parts, notes_text(self.notes))

    def _repr_html_(self) -> str:
        views = self.views.assign(unique_share=self.views["unique_share"].map(percent))
        return (
            html_table("Fit by view", views.rename(columns={"unique_share": "only here"}))
            + f"<p>{_LEGEND}</p>"
            + html_table("Paired factors", self.matches)
            + html_table("Notes", self.notes)
        )


def compare(
    models: Mapping[str, Model] | Sequence[Model],
    data: Any = None,
    *,
    match: str = "id",
    anonymise: bool = False,
) -> Comparison:
    """Set models of the same data side by side: their fit, their matching factors, and what only one finds.

    Args:
        models: Two or more, in a dict by name or in a list.
        data: Anything that `read_data` takes. Each model reads its own layer. By default, the data of the
            first model that holds any.
        match: "id", or "position" to pair samples and features in order, whatever their ids.
        anonymise: Leave the samples' ids and annotation out of the notes. The tables hold none.
    """
    return comparison_of(
        _named(models), lambda guide: load_data(data, model=guide), data is not None, match, anonymise
    )


@one_call()
def comparison_of(
    named: Mapping[str, Model], read: Callable[[Model], Data], has_data: bool, match: str, anonymise: bool
) -> Comparison:
    """As `compare`. `read` gives the data for a model: the caller's or, unless it `has_data`, the model's."""
    guide = _guide(named) if has_data else _holder(named)
    by_layer, given, studies = {str(guide.layer): read(guide)}, {}, {}
    for name, model in named.items():
        try:
            if has_data and str(model.layer) not in by_layer:
                by_layer[str(model.layer)] = read(guide.with_details(layer=model.layer, origin=None))
            given[name] = by_layer[str((model if has_data else guide).layer)]
            studies[name] = prepare(model, given[name], match=match)
        except InputError as error:
            raise InputError(f"Model {name!r}: {error}") from error
    common, notes = common_views(studies, given)

    views, factors = {}, {}
    for name, study in studies.items():
        for view, ground in common.items():
            views[view, name], factors[name, view] = _fit_in_view(ground, name, study)
        shown: Callable[[str], str] = Redactor(study) if anonymise else str
        notes += [note._replace(message=f"Model {name!r}: {shown(note.message)}") for note in study.notes]
    order = [(view, name) for view in common for name in named]
    index = pd.MultiIndex.from_tuples(order, names=["view", "model"])
    by_view = pd.DataFrame([views[key] for key in order], index)
    return Comparison(
        by_view,
        pd.concat(factors, names=["model", "view"]),
        _matches(common, studies, len(next(iter(given.values())).samples)),
        notes_table([*_remarks(by_view, common, studies), *notes]),
    )


def _named(models: Any) -> dict[str, Model]:
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    elif isinstance(models, list | tuple):
        named = {f"model{number}": model for number, model in enumerate(models, 1)}
    else:
        named = {}
    if len(named) < 2:
        raise InputError(
            'Pass two models or more in a dict or list, such as compare({"a": a, "b": b}, data).'
        )
    for name, model in named.items():
        if not isinstance(model, Model):
            raise InputError(f"Model {name!r} is a {type(model).__name__}. Open it with read_model first.")
    return named


def _guide(models: Mapping[str, Model]) -> Model:
    """The model whose ids guide the reading of the data."""
    return next((model for model in models.values() if model.data is not None), next(iter(models.values())))


def _holder(models: Mapping[str, Model]) -> Model:
    """The first model whose own data can serve for all."""
    holders = {name: (model, model.data) for name, model in models.items() if model.data is not None}
    for model, data in holders.values():
        is_transformed = any(data[view].is_transformed for view in data.views)
        if all(
            own.layer in (None, model.layer) and (own.transform == model.transform or not is_transformed)
            for own in models.values()
        ):
            return model
    if holders:
        raise InputError(
            f"The data that model {next(iter(holders))!r} holds are of its own transform or layer, which the "
            "others do not share. Pass the data as they were before, such as raw counts."
        )
    return _guide(models)


def _fit_in_view(ground: CommonView, name: str, study: Study) -> tuple[dict[str, Any], pd.DataFrame]:
    """A row of the view table, and the factors' shares. All models get the same denominator."""
    view = ground.fits[name]
    summary, energies = view.summary, energies_of(view)
    total = summary.overall.total_ss.sum()
    unique = ratio(unique_gains(ground, name), total)
    row = {
        "n_samples": int(np.count_nonzero(summary.row_count)),
        "n_features": int(np.count_nonzero(summary.overall.count)),
        "n_factors": len(view.parts) or int(_in_use(view.scores, view.loadings).sum()),
        "r2": float(1 - ratio(energies.residual_ss, total)),
        "loss": str(view.family.spec),
        "deviance_explained": float(1 - ratio(energies.deviance, energies.null_deviance)),
        "explained_beyond_depth": ground.beyond_depth(name),
        "unique_share": float(unique.sum()),
        "scale": _scale_in_words(ground, name, study.model),
    }
    shares = {"share": ratio(gains_of(energies), total), "unique_share": unique}
    return row, pd.DataFrame(shares, study.factors)


def _scale_in_words(ground: CommonView, name: str, model: Model) -> str:
    layer = model.view_layer(ground.fits[name].name)
    steps = [f"the layer {layer}"] if layer and not ground.has_one_scale else []
    steps += [scale.description] if (scale := ground.scales[name]) else []
    return ", ".join(steps) or "as given"


def _in_use(scores: Array, loadings: Array) -> Array:
    return np.asarray(scores.any(axis=0) & loadings.any(axis=0))


def _only_others_allow_for_depth(ground: CommonView, name: str) -> bool:
    """A non-negative model's scores then grow with depth, and are matched as fractions of their total."""
    allows = {
        own: view.predictor.size_factors is not None or bool(scale and (scale.row_total or scale.size_rule))
        for (own, view), scale in zip(ground.fits.items(), ground.scales.values(), strict=True)
    }
    return any(allows.values()) and not allows[name]


def _score_columns(common: Mapping[str, CommonView], name: str, study: Study, n_samples: int) -> pd.DataFrame:
    """The factors in use, NaN for samples without data. A view's own scores are named `view: factor`."""
    columns: dict[str, Array] = {}
    for view_name, ground in common.items():
        view = ground.fits[name]
        seen, scores = view.summary.row_count > 0, view.scores
        if len(common) == 1 and study.model.nonnegative and _only_others_allow_for_depth(ground, name):
            scores = np.nan_to_num(ratio(scores, (scores @ view.loadings.sum(axis=0))[:, None]))
        for k in np.flatnonzero(_in_use(view.scores, view.loadings)):
            label = study.factors[k] if study.model.has_common_scores else f"{view_name}: {study.factors[k]}"
            columns.setdefault(label, np.full(n_samples, np.nan))[ground.places[seen]] = scores[seen, k]
    return pd.DataFrame(columns, index=range(n_samples))


def _matches(common: Mapping[str, CommonView], studies: Mapping[str, Study], n_samples: int) -> pd.DataFrame:
    scores = {name: _score_columns(common, name, study, n_samples) for name, study in studies.items()}
    records = []
    for (name, own), (other, theirs) in combinations(scores.items(), 2):
        alike = np.zeros((own.shape[1], theirs.shape[1]))
        for rows, mine in _by_samples(own):
            for other_rows, yours in _by_samples(theirs):
                if (both := rows & other_rows).sum() > 2:
                    sides = own.to_numpy()[both][:, mine], theirs.to_numpy()[both][:, yours]
                    alike[np.ix_(mine, yours)] = correlations(*sides, np.zeros(both.sum(), dtype=int))
        # Non-negative factors have no sign to flip: two that exclude each other are not the same.
        signed = not (studies[name].model.nonnegative and studies[other].model.nonnegative)
        likeness = np.abs(alike) if signed else alike
        pairs = [(k, j) for k, j in enumerate(partners(likeness)) if j >= 0]
        records += [
            (name, own.columns[k], other, theirs.columns[j], alike[k, j], likeness[k, j] >= MATCHED)
            for k, j in sorted(pairs, key=lambda pair: -likeness[pair])
        ]
    columns = ["model", "factor", "other", "other_factor", "correlation", "matched"]
    return pd.DataFrame(records, columns=columns).astype({"correlation": float, "matched": bool})


def _by_samples(scores: pd.DataFrame) -> Iterator[tuple[Array, list[int]]]:
    """Sets of samples, each with the columns that cover just those."""
    sets: dict[bytes, list[int]] = {}
    known = scores.notna().to_numpy()
    for number, column in enumerate(known.T):
        sets.setdefault(column.tobytes(), []).append(number)
    return ((known[:, numbers[0]], numbers) for numbers in sets.values())


def _remarks(
    table: pd.DataFrame, common: Mapping[str, CommonView], studies: Mapping[str, Study]
) -> Iterator[Note]:
    for (view, name), row in table.iterrows():
        if np.isnan(row["r2"]):
            yield Note(view, "r2", "The view has no variance, so its fractions are NaN.")
        # A few large counts can sink the R² of a model that fits well under its own loss.
        elif row["r2"] < 0 and not row["deviance_explained"] > 0:
            message = (
                f"Model {name!r} fits worse than the feature means. It may be on another scale than the data."
            )
            yield Note(view, "r2", message, "warning")
        if not common[view].fits[name].family.link.is_identity:
            yield Note(view, "share", f"Model {name!r} has a link, so its shares of squared error are NaN.")
        if np.isnan(row["deviance_explained"]) and not np.isnan(row["r2"]):
            message = f"Model {name!r}: the loss is infinite or nothing varies, so deviance_explained is NaN."
            yield Note(view, "deviance_explained", message)
    for view, ground in common.items():
        if not ground.has_one_scale:
            scales = "; ".join(f"{name!r}: {scale}" for name, scale in table.loc[view, "scale"].items())
            message = (
                f"The models fit different values ({scales}). Each R² is of a model's own, so they cannot "
                "be ranked by it, and `unique_share` is NaN. Their factors can still be matched."
            )
            yield Note(view, "scale", message, "warning")
    for name, study in studies.items():
        if study.groups:
            message = f"Model {name!r} has sample groups. Here its R² includes what their means explain."
            yield Note("", "groups", message)
        if study.model.parts:
            message = f"Model {name!r} is known only by its fit, so it has no factors to match."
            yield Note("", "matches", message)
