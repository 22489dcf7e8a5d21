"""The page's tables, cut to a bounded number of rows."""

import numpy as np
import pandas as pd

from factorcheck.checks.diagnosis import Diagnosis
from factorcheck.core.errors import counted
from factorcheck.core.numerics import ratio
from factorcheck.core.text import printable
from factorcheck.core.types import Array
from factorcheck.plot.charts.errors import correction, relative_loss
from factorcheck.plot.charts.factors import target_label
from factorcheck.plot.sources import by_factor, cut_note, in_turn, largest, named_in_findings, sentences
from factorcheck.report.blocks import MOST_MESSAGE, Remarks, TableBlock
from factorcheck.results.residuals.ordered import Along

#: Rows of a table that is not searchable; and loadings listed for each factor and view.
MOST_LINES, TOP_LOADINGS = 40, 10
MOST_STRETCHES = 10


def _cut(shown: int, total: int, what: str, file: str, which: str = "first") -> str:
    return cut_note(
        shown, total, f"The {which} {{}} {what}. All are in tables/{file}.csv of the output folder."
    )


def inputs(result: Diagnosis) -> TableBlock:
    """Each view's loss and size, and how many of its ids had no partner."""
    study, totals = result.variance.study, result.variance.views.head(MOST_LINES)
    views = [study.view(name) for name in totals.index]
    table = pd.DataFrame({"view": totals.index, "loss": [view.family.description for view in views]})
    sizes = ["n_samples", "n_features", "n_observed"]
    table[sizes] = totals[sizes].to_numpy()
    table["missing"] = 1 - ratio(totals["n_observed"], totals["n_samples"] * totals["n_features"])
    table["samples absent"] = len(study.samples) - table["n_samples"]
    unmatched = result.unmatched[result.unmatched["only_in"] != "other views"]
    for kind in ("sample", "feature"):
        counts = unmatched.loc[unmatched["kind"] == kind, "view"].value_counts()
        table[f"{kind}s unmatched"] = counts.reindex(totals.index, fill_value=0).to_numpy(int)
    note = sentences(
        "Missing counts the gaps among the view's own samples and features. Unmatched ids are left out.",
        _cut(len(table), len(study.views), "views", "variance_views"),
    )
    return TableBlock("views", "Views", table, note, fractions=["missing"])


def notes(table: pd.DataFrame, anchor: str, title: str) -> Remarks:
    """Each message once, with the views that it is about."""
    messages = table.groupby("message", sort=False)["view"].unique()
    lines = [
        (printable(", ".join(filter(None, views)), 80), printable(message, MOST_MESSAGE))
        for message, views in messages.head(MOST_LINES).items()
    ]
    return Remarks(anchor, title, lines, _cut(len(lines), len(messages), "notes", "notes"))


def _with_pooled(views: pd.DataFrame, pooled: pd.DataFrame) -> pd.DataFrame:
    parts = [views.head(MOST_LINES), *([pooled] if len(views) > 1 else [])]
    return pd.concat(parts).rename_axis("view").reset_index()


def variation(result: Diagnosis) -> TableBlock:
    """The headline shares, and the energies beside them."""
    variance = result.variance
    columns = ["deviance_explained", "shared_share", "specific_share", "deviance_offset"]
    if not all(view.family.is_quadratic for view in variance.study.views.values()):
        columns.append("r2")
    columns.append("reconstruction_fraction")
    if len(variance.views) > 1:
        columns += ["shared_fraction", "specific_fraction", "shared_specific_cross"]
    pooled = variance.pooled[columns].rename({"energy": "pooled by energy", "equal": "pooled equally"})
    note = sentences(
        "Explained = shared + specific + offset. Point at a heading for its formula.",
        _cut(MOST_LINES, len(variance.views), "views", "variance_views"),
    )
    return TableBlock("totals", "Totals", _with_pooled(variance.views[columns], pooled), note)


def residual_totals(result: Diagnosis) -> TableBlock:
    """Each view's error, and then the pooled one."""
    residuals = result.residuals
    pooled = residuals.pooled.to_frame().T.astype({"n_observed": int})
    note = sentences(
        "Rank views by the centred relative error. Pooled sums follow the view with the largest units.",
        _cut(MOST_LINES, len(residuals.views), "views", "residual_views"),
    )
    title = "Residual totals" + correction(residuals)
    return TableBlock("residual_totals", title, _with_pooled(residuals.views, pooled), note)


def errors(result: Diagnosis, axis: str, most: int) -> TableBlock:
    """Up to `most` rows of "samples" or "features": those that findings name, and each view's worst."""
    residuals, noun = result.residuals, axis.removesuffix("s")
    whole = getattr(residuals, axis)
    views, ids = whole.index.codes[0], whole.index.get_level_values(1)
    multiple, spread, orders = np.empty(len(whole)), np.empty(len(whole)), []
    for code, view in enumerate(residuals.study.views.values()):
        rows = np.flatnonzero(views == code)
        own = whole.iloc[rows]
        multiple[rows] = relative_loss(own)
        badness: list[Array] = [multiple[rows]]
        if axis == "features":
            spread[rows] = np.sqrt(ratio(view.summary.total_ss, own["n_observed"]))
            badness.append(-own["r2"].to_numpy())
        named = named_in_findings(result, view.name, axis, ids[rows])
        orders.append(
            rows[pd.unique(np.append(named, in_turn([largest(own, most) for own in badness], most)))]
        )
    observed = np.flatnonzero(whole["n_observed"] > 0)
    kept = observed if len(observed) <= most else in_turn(orders, most)
    kept = kept[np.argsort(-multiple[kept], kind="stable")]
    table = whole.iloc[kept].reset_index().assign(**{"loss / the view's": multiple[kept], "SD": spread[kept]})
    table["bias"] = table["bias"].mask(table["bias"].abs() < 1e-6 * table["rmse"], 0.0)  # Rounding error.
    table[noun] = table[noun].astype(str)  # Without ids, they are row or column numbers.
    own_columns = ["r2", "SD"] if axis == "features" else []
    errors = ["rmse", "mae", "bias", "positive_fraction", "divergence"]
    columns = [noun, "view", "n_observed", "loss / the view's", *own_columns, *errors]
    note = sentences(
        "Every statistic runs over the observed entries. The loss is per entry, as a multiple of the view's.",
        _cut(len(kept), len(observed), "rows", f"residual_{axis}", "worst"),
        f"It is infinite in {counted(int(np.isinf(multiple).sum()), 'row')}, shown first as n/a."
        if np.isinf(multiple).any()
        else "",
    )
    return TableBlock(
        f"{noun}_table", axis.capitalize() + correction(residuals), table[columns], note, searchable=True
    )


def loadings(result: Diagnosis, most: int) -> TableBlock:
    """The largest loadings of each factor in each view, from the largest share down."""
    study, shares = result.variance.study, by_factor(result.variance, "deviance_share").to_numpy()
    views, records = list(study.views.values()), []
    order = np.argsort(-np.nan_to_num(shares).ravel(), kind="stable")[: most // TOP_LOADINGS]
    for k, place in zip(*np.divmod(order, len(views)), strict=True):
        view, factor = views[place], study.model.factors[k]
        for rank, row in enumerate(largest(np.abs(view.loadings[:, k]), TOP_LOADINGS), 1):
            if loading := view.loadings[row, k]:
                records.append((str(view.features[row]), view.name, factor, rank, loading, shares[k, place]))
    share = "factor's share of the view"
    table = pd.DataFrame(records, columns=["feature", "view", "factor", "place", "loading", share])
    cut = cut_note(len(order), shares.size, ", for the {} with the largest shares")
    note = f"The {TOP_LOADINGS} largest of each factor in each view{cut}."
    return TableBlock("loading_table", "Top loadings", table, note, searchable=True, fractions=[share])


def regions(anchor: str, along: Along) -> TableBlock:
    """The stretches of ordered features that move together."""
    note = "Strength compares how the features move together with a typical stretch of that length."
    return _stretches(anchor, "Regions that move together", along.regions, ["strength"], note)


def peaks(anchor: str, along: Along) -> TableBlock:
    """The stretches of ordered features with large errors."""
    note = "RMSE and R² are medians. Height is the RMSE as a multiple of the view's median."
    return _stretches(anchor, "Peaks of error", along.peaks, ["rmse", "height", "r2"], note)


def _stretches(anchor: str, title: str, found: pd.DataFrame, measures: list[str], note: str) -> TableBlock:
    names = {"first_feature": "from", "last_feature": "to"}
    columns = ["chromosome", "start", "end", *names, "n_features", *measures]
    table = found.head(MOST_STRETCHES)[columns].astype(dict.fromkeys(names, str)).rename(columns=names)
    table = table if (table["chromosome"] != "").any() else table.drop(columns="chromosome")
    for name in ("start", "end"):
        table[name] = [f"{position:,.12g}" for position in table[name]]
    return TableBlock(anchor, title, table, sentences(note, cut_note(MOST_STRETCHES, len(found))))


def covariates(result: Diagnosis, most: int) -> TableBlock:
    """Every association, the smallest p first."""
    found = result.covariates.head(most)
    names = list(map(target_label, found["tested"], found["view"], found["name"]))
    table = found.assign(quantity=names)[["quantity", "covariate", "statistic", "effect", "n", "p", "q"]]
    note = sentences(
        _cut(len(table), len(result.covariates), "rows", "covariates"),
        "From a random subsample." if result.covariates.attrs.get("is_subsample") else "",
    )
    return TableBlock("covariate_table", "All associations", table, note, searchable=True)
