"""Whether a stored matrix is loaded or left on disk, and the matrices that AnnData objects have left
there.
"""

from pathlib import Path
from typing import Any

from factorcheck.core.errors import InputError
from factorcheck.core.memory import available_memory
from factorcheck.matrix.base import Matrix
from factorcheck.matrix.cluster import DaskMatrix, active_client, is_dask_array
from factorcheck.matrix.disk import Place, open_matrix

#: Asked to choose, load a matrix that takes at most this share of the free memory: fitting makes copies.
COMFORTABLE_SHARE = 0.25
#: Refuse to load one that takes more than this.
LARGEST_SHARE = 0.8


def left_on_disk(element: Any, path: Path, lazy: bool | None, view: str) -> Matrix | None:
    """An HDF5 or zarr element as a matrix on disk, or None if it is to be loaded. `lazy=None` chooses."""
    arrays = [element] if hasattr(element, "dtype") else [element[name] for name in ("data", "indices")]
    size, room = sum(int(array.size) * array.dtype.itemsize for array in arrays), available_memory()
    if lazy or (lazy is None and (size > COMFORTABLE_SHARE * room or active_client() is not None)):
        return open_matrix(Place(path.resolve(), element.name.lstrip("/")).stamped())
    if size > LARGEST_SHARE * room:
        raise InputError(
            f"View {view!r} takes {size / 1e9:.3g} GB, and {room / 1e9:.3g} GB of memory are free. "
            "Pass lazy=True to leave it on disk and read it in blocks."
        )
    return None


def backed_matrix(values: Any, view: str) -> Matrix | None:
    """A Dask array, an HDF5 dataset or the sparse dataset of a backed AnnData as a matrix; else None."""
    if is_dask_array(values):
        return DaskMatrix(values, f"View {view!r}")
    element = getattr(values, "group", values)
    if type(element).__module__.startswith("h5py"):
        if not element:
            raise InputError(f"View {view!r}: the file behind this object is closed. Open it again.")
        path = Path(element.file.filename)
        return open_matrix(Place(path.resolve(), element.name.lstrip("/"))) if path.is_file() else None
    if type(element).__module__.startswith("zarr") and element.path and hasattr(element.store, "root"):
        return open_matrix(Place(Path(element.store.root).resolve(), element.path))
    return None
