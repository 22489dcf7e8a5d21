"""The largest entries of a matrix that is seen one tile at a time."""

import numpy as np

from factorcheck.core.types import Array

#: The side of a square tile.
TILE = 1024


class Strongest:
    """Keeps the `size` (row, column) pairs of largest absolute value, strongest first."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.pairs: Array = np.empty((0, 2), dtype=np.intp)
        self.values: Array = np.empty(0)

    @property
    def threshold(self) -> float:
        """What an absolute value must exceed to be kept."""
        return float(abs(self.values[-1])) if len(self.values) == self.size else -1.0

    def offer(self, tile: Array, rows: Array, columns: Array) -> None:
        """Consider a tile whose axes stand at `rows` and `columns`. NaN entries are passed over."""
        sizes = np.abs(tile).ravel()
        found = np.flatnonzero(sizes > self.threshold)
        if len(found) > self.size:
            found = found[np.argpartition(sizes[found], -self.size)[-self.size :]]
        if len(found):
            row, column = np.divmod(found, tile.shape[1])
            pairs = np.concatenate([self.pairs, np.column_stack([rows[row], columns[column]])])
            values = np.concatenate([self.values, tile[row, column]])
            pairs, first = np.unique(pairs, axis=0, return_index=True)
            best = np.argsort(-np.abs(values[first]), kind="stable")[: self.size]
            self.pairs, self.values = pairs[best], values[first][best]


def tiled(positions: Array) -> list[Array]:
    """Positions cut into the sides of tiles."""
    return [positions[start : start + TILE] for start in range(0, len(positions), TILE)]
