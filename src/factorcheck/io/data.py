"""`read_data`: any source of measurements as `Data`."""

from collections.abc import Mapping
from typing import Any

from factorcheck.containers.data import UNNAMED, Data, View
from factorcheck.containers.model import Model


def read_data(source: Any, *, metadata: Any = None) -> Data:
    """Read one or more views of the same samples."""
    return load_data(source, metadata=metadata)


def load_data(source: Any, *, model: Model | None = None, metadata: Any = None) -> Data:
    """As `read_data`, for data that go with `model`."""
    if isinstance(source, Data):
        return source if metadata is None else source.with_metadata(metadata)
    named = source if isinstance(source, Mapping) else {UNNAMED: source}
    return Data({str(name): View.of(table, str(name)) for name, table in named.items()}, metadata=metadata)
