"""How well an imported model fits."""

import pandas as pd

import factorcheck as fc


def r2(model, data=None):
    result = fc.decompose(model, data)
    assert "warning" not in set(result.notes["level"])
    return result.views["r2"].to_dict()


def uncentred_r2(model, data=None):
    return 100 * (1 - fc.inspect_residuals(model, data).views["relative_error"].item() ** 2)


def table(path):
    return pd.read_csv(path, index_col=0)


def messages(result, level=None):
    notes = result.notes
    return " ".join(notes["message"] if level is None else notes.loc[notes["level"] == level, "message"])


def assert_fits(model, expected, view=None, tolerance=1e-5):
    """The tool's own fitted values, by id, to a part of their largest."""
    fitted = model.fitted(view)
    assert fitted.shape == expected.shape
    difference = fitted.loc[expected.index, expected.columns] - expected
    assert difference.abs().max().max() <= tolerance * expected.abs().max().max()


def reloaded(model, folder):
    model.save(folder / "saved.h5")
    return fc.read_model(folder / "saved.h5")
