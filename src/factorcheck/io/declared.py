"""How much an HDF5 or zarr element says that it holds. A file of a few bytes can declare terabytes."""

import math
from typing import Any

from factorcheck.core.memory import require_room

#: What a short string costs in Python, with its pointer and its place in an index.
TEXT_BYTES = 100
#: Numbers are worked on as float64, whatever their stored type.
NUMBER_BYTES = 8


def require_room_for(*elements: Any) -> None:
    """Refuse arrays or groups that could not be read whole. None stands for one that a file lacks."""
    sizes = {element.name: _declared_bytes(element) for element in elements if element is not None}
    if sizes:
        require_room(f"Reading {max(sizes, key=sizes.__getitem__)!r}", sum(sizes.values()))


def _declared_bytes(element: Any) -> int:
    if not hasattr(element, "dtype"):
        return sum(_declared_bytes(element[key]) for key in element)
    # A chunk is unpacked whole, even where it reaches beyond the array.
    entries = max(math.prod(element.shape or ()), math.prod(element.chunks or ()))
    least = NUMBER_BYTES if element.dtype.kind in "biuf" else TEXT_BYTES
    return int(entries * max(element.dtype.itemsize, least))
