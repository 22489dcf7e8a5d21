"""Which charts and tables each section of the page has."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, islice
from math import comb
from typing import Any

from factorcheck.checks.diagnosis import Diagnosis
from factorcheck.core.text import printable
from factorcheck.plot.charts import CHARTS
from factorcheck.plot.charts.ordered import along_of
from factorcheck.plot.sources import cut_note, sentences
from factorcheck.plot.style import view_colours
from factorcheck.report import tables
from factorcheck.report.blocks import Block, Chart, Group, Remarks, Section
from factorcheck.results.residuals.ordered import Along

MOST_PAIRS = 6


def anchor_of(result: Diagnosis, name: str, view: str) -> str:
    """The id of a view's block. It holds the view's number, never its name."""
    return f"{name}-{result.variance.views.index.get_loc(view) + 1}"


@dataclass
class Sections:
    """Builds the sections at any level of detail, making each chart once."""

    result: Diagnosis
    rank: Any = None
    stability: Any = None
    _charts: dict[str, Chart] = field(default_factory=dict)
    _along: dict[str, Along] = field(default_factory=dict)

    def build(self, most_views: int, most_rows: int) -> list[Section]:
        """With charts for `most_views` views, those with findings first, and tables of `most_rows` rows."""
        names = list(self.result.variance.views.index)
        named = [view for finding in self.result.findings for view in finding.views[:1] if view in names]
        chosen = list(dict.fromkeys([*named, *names]))[:most_views]
        views = [name for name in names if name in chosen]
        cut = f"{len(views)} of the {len(names):,} views have charts of their own here; fc.plot draws any."
        cut = cut if len(views) < len(names) else ""
        sections = [
            self._inputs(),
            self._variation(views, cut),
            self._sharing(views),
            self._samples(views, cut, most_rows),
            self._residuals(views, cut),
            self._covariates(most_rows // 4),
            *self._refits(),
        ]
        return [self._with_appended(section, views) for section in sections]

    def _with_appended(self, section: Section, views: list[str]) -> Section:
        names = [name for name, entry in CHARTS.items() if entry.append and entry.section == section.anchor]
        return replace(section, groups=[*section.groups, Group(self._draw(*names, views=views))])

    def _chart(self, name: str, *views: str, **options: Any) -> Chart:
        anchor = name
        for view in views:
            anchor = anchor_of(self.result, anchor, view)
        anchor = "-".join([anchor, *(option for option in options.values() if isinstance(option, str))])
        if anchor not in self._charts:
            self._charts[anchor] = Chart(anchor, CHARTS[name].build(self.result, *views, **options))
        return self._charts[anchor]

    def _draw(self, *names: str, views: Sequence[str] = (), **options: Any) -> list[Block]:
        """The charts with these names. One that is of a single view is drawn for each of `views`."""
        return [
            self._chart(name, *own, **options)
            for name in names
            for own in ([[view] for view in views] if CHARTS[name].per_view else [[]])
        ]

    def _of_scores(self, name: str, views: list[str]) -> list[Block]:
        is_common = self.result.variance.study.model.has_common_scores
        return [self._chart(name)] if is_common else [self._chart(name, view) for view in views]

    def _inputs(self) -> Section:
        notes = self.result.notes
        remarks = tables.notes(notes[notes["level"] != "warning"], "notes", "Dropped, recovered or assumed")
        blocks = [*self._draw("coverage", "convergence"), tables.inputs(self.result), remarks]
        return Section("inputs", "Inputs", "What was paired, and what was left out.", [Group(blocks)])

    def _variation(self, views: list[str], cut: str) -> Section:
        study = self.result.variance.study
        shares = self._draw("explained", "factor_shares", "groups", views=views if study.groups else [])
        shares.append(tables.variation(self.result))
        overlap = self._draw("reconciliation", views=views)
        if len(study.factors) > 1:
            overlap += [self._chart("factor_shares", measure="energy_fraction"), self._chart("sequential")]
            if not study.model.parts:
                overlap += self._of_scores("score_correlation", views)
        groups = [Group(shares), Group(overlap, "How energies and shares reconcile")]
        lead = sentences("What the model explains, in shares that add up.", cut)
        return Section("variation", "Variation", lead, groups)

    def _sharing(self, views: list[str]) -> Section:
        variance = self.result.variance
        if len(variance.views) == 1:
            return Section("sharing", "Sharing", variance.sharing_rule)
        totals = self._draw("pooled", "sharing_threshold", "agreement")
        pairs = [
            self._chart("cross_covariances", *pair) for pair in islice(combinations(views, 2), MOST_PAIRS)
        ]
        cut = cut_note(len(pairs), comb(len(variance.views), 2), ", for {} pairs of views")
        groups = [Group(totals), Group(pairs, f"Strongest cross-covariances{cut}")]
        return Section("sharing", "Sharing", variance.sharing_rule, groups)

    def _samples(self, views: list[str], cut: str, most_rows: int) -> Section:
        result = self.result
        samples = [*self._draw("sample_errors", views=views), tables.errors(result, "samples", most_rows)]
        features = [*self._draw("feature_errors", views=views), tables.errors(result, "features", most_rows)]
        groups = [Group(self._draw("error_map"), "Samples"), Group(samples), Group(features, "Features")]
        if not result.variance.study.model.parts:
            blocks = self._of_scores("scores", views) + self._draw("loadings", views=views)
            groups.append(Group([*blocks, tables.loadings(result, most_rows // 2)], "Scores and loadings"))
        lead = sentences("Who and what the model fits worst.", cut)
        return Section("samples", "Samples and features", lead, groups)

    def _view_residuals(self, view: str) -> Group:
        study = self.result.variance.study
        blocks = self._draw(
            "by_fitted", "structure", "divergence", "residual_map", "cosine_pairs", views=[view]
        )
        if study.view(view).predictor.outliers is not None:
            blocks.append(self._chart("outlier_correction", view))
        if view in self.result.positions:
            along = self._along[view] = along_of(self.result, view, self._along.get(view))
            blocks += self._draw("track", "autocorrelation", "error_track", views=[view], positions=along)
            blocks.append(tables.regions(anchor_of(self.result, "regions", view), along))
            blocks.append(tables.peaks(anchor_of(self.result, "peaks", view), along))
        return Group(blocks, printable(view, 60), view_colours(study)[view])

    def _residuals(self, views: list[str], cut: str) -> Section:
        together: list[Block] = [tables.residual_totals(self.result)]
        if len(self.result.variance.views) > 1:
            together += self._draw("joint_structure", "view_similarity")
            similarity = self.result.residuals.view_similarity
            closest = (similarity["rv"] - similarity["chance"]).dropna().nlargest(1)
            together += [self._chart("cosine_pairs", *pair) for pair in closest.index]
        groups = [
            *map(self._view_residuals, views),
            Group(together, "All views" if len(together) > 1 else ""),
        ]
        lead = "What is left over, view by view. It describes the fit and tests nothing."
        return Section("residuals", "Residuals", sentences(lead, cut), groups)

    def _covariates(self, most_rows: int) -> Section:
        skipped = self.result.covariates.attrs.get("skipped", {})
        shown = islice(skipped.items(), tables.MOST_LINES)
        lines = [(printable(name, 40), printable(why, 200)) for name, why in shown]
        remarks = Remarks(
            "skipped", "Columns that were not tested", lines, cut_note(len(lines), len(skipped))
        )
        blocks = [*self._draw("covariates"), tables.covariates(self.result, most_rows), remarks]
        lead = "What the scores, the errors and the leftover structure follow."
        if not skipped and not (self.result.covariates["source"] == "metadata").any():
            lead += " No sample metadata were given, so only depth and missingness were tried."
        return Section("associations", "Covariates", lead, [Group(blocks)])

    def _refits(self) -> list[Section]:
        drawn = {
            "rank_curve": self.rank,
            "stability": self.stability,
            "sharing_against_chance": self.stability,
        }
        blocks: list[Block] = [
            Chart(name, CHARTS[name].build(own)) for name, own in drawn.items() if own is not None
        ]
        for name, own in (("rank", self.rank), ("stability", self.stability)):
            if own is not None:
                new = own.notes[~own.notes["message"].isin(self.result.notes["message"])]
                blocks.append(tables.notes(new, f"{name}_notes", f"Notes on {name}"))
        section = Section("refits", "Rank and stability", "What refitting showed.", [Group(blocks)])
        return [section] if blocks else []
