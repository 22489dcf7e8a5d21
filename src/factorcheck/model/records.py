"""Where a model came from: a fit made here, or another tool."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from factorcheck.core.errors import InputError


@dataclass(frozen=True)
class FitRecord:
    """How one of our own fits went."""

    method: str
    #: The arguments of the fit, as values that JSON can hold.
    settings: Mapping[str, Any]
    #: The objective after each iteration of the start that was kept.
    trace: tuple[float, ...]
    converged: bool


@dataclass(frozen=True)
class Origin:
    """What another tool said about its model. All fields hold values that JSON can hold."""

    tool: str
    #: Views whose stored data have lost their group means, so that what those hold is unknown.
    centred_views: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    #: By view, what the tool did not save and the data must supply: the fields of `study.recovery.Unsaved`.
    unsaved: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    #: By view, the fit that the tool reported: the fields of `study.stored_fit.StoredFit`.
    stored_fit: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    #: By view, what the tool divided each sample group by. The data are divided likewise.
    group_scales: Mapping[str, list[float]] = field(default_factory=dict)

    def require_units(self, view: str) -> None:
        """Refuse a view whose scores, loadings and intercepts are not in the units of the user's tables."""
        if view in self.unsaved:
            raise InputError(
                f"View {view!r}: {self.tool} did not save how it centred or scaled the data, so the model is "
                "not yet in their units. Read it with the tables that it was fitted to: "
                "read_model(source, data=...), or --fitted-to on the command line."
            )
        if view in self.group_scales:
            raise InputError(
                f"View {view!r}: {self.tool} scaled each sample group separately, so no one set of loadings "
                "is in the data's units. Refit without scale_groups."
            )
