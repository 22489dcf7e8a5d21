"""The page's tables, cut to a bounded number of rows."""

import numpy as np
import pandas as pd

from factorcheck.core.notes import notes_table
from factorcheck.core.numerics import ratio
from factorcheck.core.text import printable
from factorcheck.plot.charts.errors import correction
from factorcheck.plot.charts.factors import target_label
from factorcheck.plot.sources import (
    by_factor,
    cut_note,
    in_turn,
    largest,
    named_in_findings,
    sentences,
    whole_of,
)
from factorcheck.report.blocks import Remarks, TableBlock
from factorcheck.report.content import Content
from factorcheck.report.privacy import is_listed
from factorcheck.report.prose import prose
from factorcheck.results.residuals.ordered import Along

#: Rows of a table that is not searchable; and loadings listed for each factor and view.
MOST_LINES, TOP_LOADINGS = 40, 10
MOST_STRETCHES = 10
_POOLED = {"energy": "pooled by energy", "equal": "pooled equally"}
#: A longer table keeps only its first numbers; and the rows of each view that head it.
MOST_DETAILED, WORST_FIRST = 25_000, 10


def _cut(shown: int, total: int, what: str, file: str, which: str = "first") -> str:
    return cut_note(
        shown, total, f"The {which} {{}} {what}. All are in tables/{file}.csv of the output folder."
    )


def inputs(result: Content) -> TableBlock:
    """Each view's loss and size, and how many of its ids had no partner."""
    study, totals = result.variance.study, result.variance.views.head(MOST_LINES)
    views = [study.view(name) for name in totals.index]
    table = pd.DataFrame({"view": totals.index})
    sizes = ["n_samples", "n_features", "n_observed"]
    table[sizes] = totals[sizes].to_numpy()
    table["missing"] = 1 - ratio(totals["n_observed"], totals["n_samples"] * totals["n_features"])
    table["loss"] = [view.family.description for view in views]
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
        (printable(", ".join(filter(None, views)), 80), prose(message))
        for message, views in messages.head(MOST_LINES).items()
    ]
    return Remarks(anchor, title, lines, _cut(len(lines), len(messages), "notes", "notes"))


def _with_pooled(views: pd.DataFrame, pooled: pd.DataFrame) -> pd.DataFrame:
    parts = [views.head(MOST_LINES), *([pooled] if len(views) > 1 else [])]
    return pd.concat(parts).rename_axis("view").reset_index()


def variation(result: Content) -> TableBlock:
    """The headline shares, and what each is a part of. A lone view's are all on its charts."""
    variance = result.variance
    parts = ["known"] if variance.headline["known"].any() else []
    parts += ["shared", "specific", "offset"]
    pooled = variance.pooled_headline.rename(_POOLED).assign(of="")
    table = _with_pooled(variance.headline, pooled)[["view", "explained", "of", *parts]]
    table = table.rename(columns={"of": "of the"}).head(len(table) if len(variance.views) > 1 else 0)
    note = sentences(
        f"Explained = {' + '.join(parts)}. Point at a heading for its formula.",
        _cut(MOST_LINES, len(variance.views), "views", "variance_headline"),
    )
    return TableBlock("totals", "Totals", table, note)


def known(result: Content) -> TableBlock:
    """What depth, batches and covariates explain."""
    variance, rows = result.variance, []
    of_covariates = variance.known["headline_share"].dropna()
    for view, own in variance.views.iterrows():
        rows.append(("depth alone", own["depth_explained"], "whole deviance", view))
        rows.append(("batches", own["batch_explained"], "deviance beyond depth, across batches", view))
        terms = of_covariates[of_covariates.index.get_level_values("view") == view]
        rows += [(term, share, whole_of(variance, view), view) for (_, term), share in terms.items()]
    table = pd.DataFrame(rows, columns=["term", "explains", "of the", "view"]).dropna()
    note = sentences(
        "Factors share what depth and batches leave. A covariate is counted beside them.",
        _cut(MOST_LINES, len(table), "terms", "variance_known"),
    )
    table = table.head(MOST_LINES).iloc[:, : 4 if len(variance.views) > 1 else 3]
    return TableBlock("known", "What was known before the factors", table, note, fractions=["explains"])


def energies(result: Content) -> TableBlock:
    """R², and the energies that do not add up."""
    variance, columns = result.variance, ["r2", "reconstruction_fraction"]
    if len(variance.views) > 1:
        columns += ["shared_fraction", "specific_fraction", "shared_specific_cross"]
    table = _with_pooled(variance.views[columns], variance.pooled[columns].rename(_POOLED))
    note = sentences(
        "All are parts of the view's variance.",
        _cut(MOST_LINES, len(variance.views), "views", "variance_views"),
    )
    return TableBlock("energies", "R² and energies", table, note)


def residual_totals(result: Content) -> TableBlock:
    """Each view's error, and then the pooled one."""
    residuals = result.residuals
    pooled = residuals.pooled.to_frame().T.astype({"n_observed": int})
    note = sentences(
        "Rank views by the centred relative error. Pooled sums follow the view with the largest units.",
        _cut(MOST_LINES, len(residuals.views), "views", "residual_views"),
    )
    title = "Residual totals" + correction(residuals)
    return TableBlock("residual_totals", title, _with_pooled(residuals.views, pooled), note)


def errors(result: Content, axis: str, most: int) -> TableBlock:
    """Up to `most` rows of "samples" or "features": those that findings name, and each view's worst."""
    residuals, noun = result.residuals, axis.removesuffix("s")
    whole, worst = getattr(residuals, axis), getattr(residuals, f"worst_{axis}")
    views, ids = whole.index.codes[0], whole.index.get_level_values(1).astype(str)
    table = whole.reset_index().assign(**{noun: ids})
    is_usable = is_listed(result, whole) if axis == "features" else whole["n_observed"].to_numpy() > 0
    leading = worst(WORST_FIRST).reset_index().astype({noun: str})
    orders, firsts = [], []
    for code, view in enumerate(residuals.study.views):
        rows = np.flatnonzero((views == code) & is_usable)
        named = named_in_findings(result, view, axis, ids[rows])
        first = ids[rows].get_indexer_for(leading.loc[leading["view"] == view, noun])
        firsts.append(rows[first[first >= 0]])
        ranked = np.argsort(-np.nan_to_num(table["excess"].to_numpy()[rows], nan=np.inf), kind="stable")
        orders.append(pd.unique(np.concatenate([firsts[-1], rows[named], rows[ranked]])))
    kept = np.sort(in_turn(orders, most))
    first = in_turn(firsts, most)
    names = [noun, "view"] if len(residuals.views) > 1 else [noun]
    numbers = ["excess", "r2"] if axis == "features" else list(table.filter(["excess", "novelty"]))
    if len(kept) <= MOST_DETAILED:
        numbers += ["rmse", "mae", "bias", "positive_fraction", "divergence", "n_observed"]
        table["bias"] = table["bias"].mask(table["bias"].abs() < 1e-6 * table["rmse"], 0.0)  # Rounding error.
    if axis == "features":
        table["id"] = ids
        table[noun] = np.concatenate([own.names for own in result.meaning.annotations.values()])
        numbers += ["id"] if (table["id"] != table[noun]).any() else []
    total = int(is_usable.sum())
    note = sentences(
        "Each view's worst come first. Every statistic runs over the observed entries.",
        _cut(len(kept), total, "rows", f"residual_{axis}", "worst"),
        f"The other columns are in tables/residual_{axis}.csv." if len(kept) > MOST_DETAILED else "",
    )
    return TableBlock(
        f"{noun}_table",
        axis.capitalize() + correction(residuals),
        table.iloc[kept][names + numbers],
        note,
        searchable=True,
        first=np.searchsorted(kept, first[np.isin(first, kept)]).tolist(),
        then="excess",
        is_cut=len(kept) < total,
    )


def markers(result: Content, most: int) -> TableBlock:
    """The first markers of each factor in each view."""
    found = result.markers
    each = max(most // max(found.groupby(["view", "factor"]).ngroups, 1), 1)
    table = found.groupby(["view", "factor"], sort=False).head(each).head(most)
    table = table.assign(feature=table["name"])[["feature", "factor", "effect", "view"]]
    is_additive = any(own.is_additive for own in result.meaning.effects.values())
    meaning = "the log2 fold by which the factor raises the feature" if is_additive else "about a correlation"
    note = sentences(f"The effect is {meaning}.", _cut(len(table), len(found), "markers", "markers"))
    return TableBlock("marker_table", "Markers", table, note, searchable=True, is_cut=len(table) < len(found))


def gene_sets(result: Content, most: int) -> TableBlock:
    """The tests of gene sets, the smallest p first."""
    found = result.enrichment
    table = found.nsmallest(most, "p") if len(found) else found
    table = table[["set", "factor", "effect", "q", "n_features", "leading_features", "view"]]
    table = table.rename(columns={"leading_features": "leading features"})
    remarks = result.redacted(notes_table(result.meaning.notes[:MOST_STRETCHES]))
    matched = (printable(f"{note.view}: {note.message}") for note in remarks.itertuples())
    note = sentences(*matched, _cut(len(table), len(found), "tests", "enrichment"))
    return TableBlock("set_table", "Gene sets", table, note, searchable=True, is_cut=len(table) < len(found))


def loadings(result: Content, most: int) -> TableBlock:
    """The largest loadings of each factor in each view, from the largest share down."""
    study, shares = result.variance.study, by_factor(result.variance, "headline_share").to_numpy()
    views, records = list(study.views.values()), []
    order = np.argsort(-np.nan_to_num(shares).ravel(), kind="stable")[: most // TOP_LOADINGS]
    for k, place in zip(*np.divmod(order, len(views)), strict=True):
        view, factor = views[place], study.model.factors[k]
        for rank, row in enumerate(largest(np.abs(view.loadings[:, k]), TOP_LOADINGS), 1):
            if loading := view.loadings[row, k]:
                records.append(
                    (
                        result.meaning.annotations[view.name].names[row],
                        view.name,
                        factor,
                        rank,
                        loading,
                        shares[k, place],
                    )
                )
    share = "factor's share of the view"
    table = pd.DataFrame(records, columns=["feature", "view", "factor", "place", "loading", share])
    cut = cut_note(len(order), shares.size, ", for the {} with the largest shares")
    note = f"The {TOP_LOADINGS} largest of each factor in each view{cut}."
    table = table[["feature", "factor", "loading", "view", "place", share]]
    return TableBlock(
        "loading_table", "Top loadings", table, note, searchable=True, fractions=[share], is_cut=True
    )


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
    columns = ["chromosome", "start", "end", *measures, "n_features", *names]
    table = found.head(MOST_STRETCHES)[columns].astype(dict.fromkeys(names, str)).rename(columns=names)
    table = table if (table["chromosome"] != "").any() else table.drop(columns="chromosome")
    for name in ("start", "end"):
        table[name] = [f"{position:,.12g}" for position in table[name]]
    return TableBlock(anchor, title, table, sentences(note, cut_note(MOST_STRETCHES, len(found))))


def covariates(result: Content, most: int) -> TableBlock:
    """Every association, the smallest p first."""
    found = result.covariates.head(most)
    names = list(map(target_label, found["tested"], found["view"], found["name"]))
    units = ["unit", "n_units", "contrast"] if (found["unit"] != "").any() else []
    table = found.assign(quantity=names)[
        ["quantity", "covariate", "effect", "q", "statistic", "p", "n", *units]
    ]
    table = table.rename(columns={"unit": "independent unit", "n_units": "units"})
    note = sentences(
        _cut(len(table), len(result.covariates), "rows", "covariates"),
        "From a random subsample." if result.covariates.attrs.get("is_subsample") else "",
    )
    is_cut = len(table) < len(result.covariates)
    return TableBlock("covariate_table", "All associations", table, note, searchable=True, is_cut=is_cut)
