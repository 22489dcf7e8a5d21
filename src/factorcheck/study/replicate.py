"""`replicate`: a whole study drawn from its fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from factorcheck.core.errors import require_holdable, whole_number
from factorcheck.core.notes import Note
from factorcheck.core.types import Block
from factorcheck.matrix.base import InMemory, stack_rows
from factorcheck.matrix.transformed import rescaled
from factorcheck.model.data import Data
from factorcheck.study.aligned import AlignedView
from factorcheck.study.draws import Draws
from factorcheck.study.prepare import as_model, prepare
from factorcheck.study.subsample import Sampler, in_memory

#: The noise is learnt and drawn in pieces of about so many rows and entries: enough rows to show a feature's
#: tails, and enough features to show a sample's noise level.
PIECE_ROWS, PIECE_CELLS = 2000, 2**20


def replicate(model: Any, data: Any = None, *, seed: int = 0, match: str = "id") -> Data:
    """Data drawn from a fitted model, with the real data's ids, gaps, depths and metadata.

    Counts and 0/1 data come from the loss's own distribution; counts get the dispersion that their residuals
    show. Other losses fix no distribution, so each feature's residuals are shuffled. Sparse data stay
    sparse. The values are on the scale that the model fits, after any transform.

    Args:
        model: A `Model`, or a path or fitted object that `read_model` opens.
        data: Anything that `read_data` takes. It may be left out if the model holds its data.
        seed: The same seed gives the same data.
        match: See `decompose`.
    """
    whole_number("seed", seed, 0)
    study = prepare(as_model(model, data), data, match=match)
    rng, views, origin = np.random.default_rng(seed), {}, study.model.origin
    for name, view in study.views.items():
        if not view.matrix.is_sparse:
            require_holdable(f"A draw of view {name!r}", *view.matrix.shape, "Draw for fewer samples.")
        real = study.data[name]
        annotation = None if real.feature_metadata is None else real.feature_metadata.iloc[view.data_columns]
        is_whole = len(view.rows) == len(real.samples)
        matrix = InMemory(_drawn(Sampler(study), view, rng))
        if origin is not None and name in origin.group_scales:  # Pairing divides the groups by these again.
            undone = rescaled(matrix, 1 / np.array(origin.group_scales[name])[view.groups])
            matrix = InMemory(undone.read(0, len(view.rows)))
        views[name] = replace(
            real,
            matrix=matrix,
            samples=real.samples if is_whole else study.samples[view.rows],
            features=view.features,
            feature_metadata=annotation,
            embeddings=real.embeddings if is_whole else {},
            is_processed=origin is not None and origin.holds_processed(name),
        )
    return study.data.with_views(views, [Note("", "simulated", "These data are drawn from a model.")])


def _drawn(sampler: Sampler, view: AlignedView, rng: np.random.Generator) -> Block:
    n_rows, n_columns = view.matrix.shape
    bands = []
    for rows in np.array_split(np.arange(n_rows), max(n_rows // PIECE_ROWS, 1)):
        band = sampler.take(view, rows)
        matrix, pieces = in_memory(band.matrix), []
        for columns in np.array_split(np.arange(n_columns), -(-len(rows) * n_columns // PIECE_CELLS)):
            piece = replace(sampler.take(view, rows, columns), matrix=matrix.select(None, columns))
            values = Draws(piece).draw(rng, dealt=True)
            pieces.append(sparse.csr_array(values) if matrix.is_sparse else values)
        bands.append(sparse.hstack(pieces, format="csr") if matrix.is_sparse else np.hstack(pieces))
    return stack_rows(bands)
