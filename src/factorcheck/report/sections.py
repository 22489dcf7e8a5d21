"""Which charts and tables each section of the page has."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import combinations, islice
from typing import Any

from factorcheck.checks.diagnosis import Diagnosis
from factorcheck.core.text import printable
from factorcheck.plot.charts import (
    CHARTS,
    errors,
    factors,
    inputs,
    ordered,
    patterns,
    refits,
    sharing,
    variation,
)
from factorcheck.plot.figure import Figure
from factorcheck.plot.sources import sentences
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
        blocks: list[Block] = [
            self._chart(entry.build, *own)
            for entry in CHARTS.values()
            if entry.append and entry.section == section.anchor
            for own in ([[view] for view in views] if entry.per_view else [[]])
        ]
        return replace(section, groups=[*section.groups, Group(blocks)]) if blocks else section

    def _chart(self, build: Callable[..., Figure], *views: str, **options: Any) -> Chart:
        anchor = build.__name__
        for view in views:
            anchor = anchor_of(self.result, anchor, view)
        anchor = "-".join([anchor, *(option for option in options.values() if isinstance(option, str))])
        if anchor not in self._charts:
            self._charts[anchor] = Chart(anchor, build(self.result, *views, **options))
        return self._charts[anchor]

    def _of_scores(self, build: Callable[..., Figure], views: list[str]) -> list[Block]:
        is_common = self.result.variance.study.model.has_common_scores
        return [self._chart(build)] if is_common else [self._chart(build, view) for view in views]

    def _of_view(self, view: str, blocks: list[Block]) -> Group:
        return Group(blocks, printable(view, 60), view_colours(self.result.variance.study)[view])

    def _inputs(self) -> Section:
        notes = self.result.notes
        blocks: list[Block] = [
            self._chart(inputs.coverage),
            self._chart(inputs.convergence),
            tables.inputs(self.result),
            tables.notes(notes[notes["level"] != "warning"], "notes", "Dropped, recovered or assumed"),
        ]
        return Section("inputs", "Inputs", "What was paired, and what was left out.", [Group(blocks)])

    def _variation(self, views: list[str], cut: str) -> Section:
        study = self.result.variance.study
        shares: list[Block] = [self._chart(variation.explained), self._chart(variation.factor_shares)]
        shares += [self._chart(variation.groups, view) for view in views if study.groups]
        overlap: list[Block] = [self._chart(variation.reconciliation, view) for view in views]
        if len(study.factors) > 1:
            overlap += [
                self._chart(variation.factor_shares, measure="energy_fraction"),
                self._chart(variation.sequential),
            ]
        if len(study.factors) > 1 and not study.model.parts:
            overlap += self._of_scores(variation.score_correlation, views)
        groups = [
            Group([*shares, tables.variation(self.result)]),
            Group(overlap, "How energies and shares reconcile"),
        ]
        return Section(
            "variation",
            "Variation",
            sentences("What the model explains, in shares that add up.", cut),
            groups,
        )

    def _sharing(self, views: list[str]) -> Section:
        variance = self.result.variance
        if len(variance.views) == 1:
            return Section("sharing", "Sharing", variance.sharing_rule)
        totals: list[Block] = [
            self._chart(build) for build in (sharing.pooled, sharing.sharing_threshold, sharing.agreement)
        ]
        pairs: list[Block] = [
            self._chart(sharing.cross_covariances, *pair)
            for pair in islice(combinations(views, 2), MOST_PAIRS)
        ]
        n_pairs = len(variance.views) * (len(variance.views) - 1) // 2
        heading = "Strongest cross-covariances"
        if len(pairs) < n_pairs:
            heading += f", for {len(pairs)} of {n_pairs:,} pairs of views"
        return Section("sharing", "Sharing", variance.sharing_rule, [Group(totals), Group(pairs, heading)])

    def _samples(self, views: list[str], cut: str, most_rows: int) -> Section:
        def each(build: Callable[..., Figure]) -> list[Block]:
            return [self._chart(build, view) for view in views]

        result = self.result
        groups = [
            Group([self._chart(errors.error_map)], "Samples"),
            Group([*each(errors.sample_errors), tables.errors(result, "samples", most_rows)]),
            Group([*each(errors.feature_errors), tables.errors(result, "features", most_rows)], "Features"),
        ]
        if not result.variance.study.model.parts:
            blocks = [*self._of_scores(factors.scores, views), *each(factors.loadings)]
            groups.append(Group([*blocks, tables.loadings(result, most_rows // 2)], "Scores and loadings"))
        return Section(
            "samples", "Samples and features", sentences("Who and what the model fits worst.", cut), groups
        )

    def _view_residuals(self, view: str) -> Group:
        builds = (
            patterns.by_fitted,
            patterns.structure,
            errors.divergence,
            patterns.residual_map,
            patterns.cosine_pairs,
        )
        blocks: list[Block] = [self._chart(build, view) for build in builds]
        if self.result.variance.study.view(view).predictor.outliers is not None:
            blocks.append(self._chart(errors.outlier_correction, view))
        if view in self.result.positions:
            along = self._along[view] = ordered.along_of(self.result, view, self._along.get(view))
            blocks += [
                self._chart(build, view, positions=along)
                for build in (ordered.track, ordered.autocorrelation, ordered.error_track)
            ]
            blocks += [
                make(anchor_of(self.result, make.__name__, view), along)
                for make in (tables.regions, tables.peaks)
            ]
        return self._of_view(view, blocks)

    def _residuals(self, views: list[str], cut: str) -> Section:
        together: list[Block] = [tables.residual_totals(self.result)]
        if len(self.result.variance.views) > 1:
            together += [self._chart(patterns.joint_structure), self._chart(patterns.view_similarity)]
            similarity = self.result.residuals.view_similarity
            closest = (similarity["rv"] - similarity["chance"]).dropna().nlargest(1)
            together += [self._chart(patterns.cosine_pairs, *pair) for pair in closest.index]
        groups = [
            *map(self._view_residuals, views),
            Group(together, "All views" if len(together) > 1 else ""),
        ]
        lead = "What is left over, view by view. It describes the fit and tests nothing."
        return Section("residuals", "Residuals", sentences(lead, cut), groups)

    def _covariates(self, most_rows: int) -> Section:
        skipped = self.result.covariates.attrs.get("skipped", {})
        lines = [
            (printable(name, 40), printable(why, 200))
            for name, why in islice(skipped.items(), tables.MOST_LINES)
        ]
        blocks: list[Block] = [
            self._chart(factors.covariates),
            tables.covariates(self.result, most_rows),
            Remarks(
                "skipped",
                "Columns that were not tested",
                lines,
                f"The first {len(lines)} of {len(skipped):,}." if len(lines) < len(skipped) else "",
            ),
        ]
        has_metadata = (self.result.covariates["source"] == "metadata").any() or skipped
        lead = sentences(
            "What the scores, the errors and the leftover structure follow.",
            "No sample metadata were given, so only depth and missingness were tried."
            if not has_metadata
            else "",
        )
        return Section("associations", "Covariates", lead, [Group(blocks)])

    def _refits(self) -> list[Section]:
        blocks: list[Block] = []
        if self.rank is not None:
            blocks.append(Chart("rank_curve", refits.rank_curve(self.rank)))
        if self.stability is not None:
            blocks.append(Chart("stability", refits.stability(self.stability)))
            blocks.append(Chart("sharing_against_chance", refits.sharing_against_chance(self.stability)))
        for name, own in (("rank", self.rank), ("stability", self.stability)):
            if own is not None:
                new = own.notes[~own.notes["message"].isin(self.result.notes["message"])]
                blocks.append(tables.notes(new, f"{name}_notes", f"Notes on {name}"))
        return (
            [Section("refits", "Rank and stability", "What refitting showed.", [Group(blocks)])]
            if blocks
            else []
        )
