"""What some rows contribute to a result."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse


@dataclass
class Partial:
    """What some rows contribute: `sums` add across blocks, `rows` (one row per sample) are stacked."""

    sums: dict[Hashable, Any] = field(default_factory=dict)
    rows: dict[Hashable, Any] = field(default_factory=dict)


def combine(parts: Iterable[Partial]) -> Partial:
    """Add and stack consecutive partial results, in order."""
    sums: dict[Hashable, Any] = {}
    rows: dict[Hashable, list[Any]] = {}
    for part in parts:
        for key, value in part.sums.items():
            sums[key] = sums[key] + value if key in sums else value
        for key, value in part.rows.items():
            rows.setdefault(key, []).append(value)
    return Partial(sums, {key: _stack(pieces) for key, pieces in rows.items()})


def _stack(pieces: list[Any]) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    return sparse.vstack(pieces, format="csr") if sparse.issparse(pieces[0]) else np.concatenate(pieces)
