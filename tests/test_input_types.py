"""Whatever holds the numbers, the score is the same."""

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import reference
import repalign as ra
from support import MEASURES, layers, near, on_features, unwarned

X, Y = (np.round(8 * z) for z in layers((12, 6)))
EXPECTED = reference.cka(X, Y)


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), offset=1).reshape(x.shape)


FORMS = {
    "Fortran order": np.asfortranarray,
    "strided": lambda x: np.repeat(np.repeat(x, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed strides": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda x: x.astype(">f4"),
    "unaligned": unaligned,
    "three axes": lambda x: x.reshape(-1, 3, 4),
    "transposed feature axes": lambda x: x.reshape(-1, 2, 3, 2).transpose(0, 3, 1, 2),
    "nested lists": np.ndarray.tolist,
    "a list of rows": list,
    "a data frame": pd.DataFrame,
    "a frame of mixed types": lambda x: pd.DataFrame(x).astype({0: "int32", 1: "Float64", 2: "Int64"}),
    "a Representation": ra.Representation,
    "unsigned": lambda x: (x - x.min()).astype(np.uint16),
}
DTYPES = [np.float16, ml_dtypes.bfloat16, np.float32, np.longdouble, np.int8, np.int16, np.int32, np.int64]


@pytest.mark.parametrize("form", FORMS)
def test_any_form(form):
    assert ra.cka(FORMS[form](X), Y) == near(EXPECTED, 1e-8)


@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: dtype.__name__)
def test_any_real_dtype(dtype):
    assert ra.cka(X.astype(dtype), Y.astype(dtype)) == near(EXPECTED, 1e-5)


def test_booleans_and_vectors():
    assert ra.cka(X > 2, Y[:, 0]) == near(reference.cka((X > 2) * 1.0, Y[:, :1]), 1e-8)


def test_a_read_only_memory_map(tmp_path):
    np.save(tmp_path / "x.npy", X)
    assert ra.cka(np.load(tmp_path / "x.npy", mmap_mode="r"), Y) == near(EXPECTED, 1e-8)


def test_inputs_are_never_modified():
    x, y = layers((12, 12))
    before = x.copy(), y.copy()
    with unwarned():
        for preprocess in (None, ["standardize", "unit_rows", "drop_components"]):
            ra.pairwise([x], [y], filter(on_features, MEASURES), preprocess=preprocess)
    assert np.array_equal([x, y], before)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (X.astype(complex), "not complex numbers"),
        (X.astype(str), "not text"),
        ([[1, 2], [3]], "not rectangular"),
        (3.0, "a single value"),
        (None, "not NoneType"),
        ("layer.npy", "not str"),
        (scipy.sparse.csr_array(X), "sparse"),
        (pd.DataFrame(X).assign(id="a"), "column 'id'"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_what_is_no_matrix_of_numbers_is_refused(value, message):
    with pytest.raises(ra.InputError, match=f"^x.*{message}"):
        ra.cka(value, Y)
