"""Writing a file so that a failure leaves the previous one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Gives a draft path, which takes the place of `path` if the `with` block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".factorcheck-") as folder:
        draft = Path(folder) / path.name
        yield draft
        draft.replace(path)
