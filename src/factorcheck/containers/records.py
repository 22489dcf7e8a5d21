"""Where a model came from: a fit made here, or another tool."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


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
