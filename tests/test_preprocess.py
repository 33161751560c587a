"""Preprocessing steps, and `describe`."""

import numpy as np
import pytest

import reference
import repalign as ra
from support import TOLERANCE, both_precisions, grid, layers, near

COVARIATES = layers((2,), seed=8)[0] * [1e-9, 1e3]


def standardised(x):
    return reference.centred(x) / x.std(axis=0)


def without_top(x, k):
    u, s, vt = np.linalg.svd(reference.centred(x), full_matrices=False)
    return u[:, k:] * s[k:] @ vt[k:]


def residual(x):
    design = np.column_stack([np.ones(len(x)), standardised(COVARIATES)])
    return x - design @ np.linalg.lstsq(design, x, rcond=None)[0]


STEPS = {
    "center": ("center", reference.centred),
    "standardize": ("standardize", standardised),
    "unit_rows": ("unit_rows", reference.unit_rows),
    "drop_components": ("drop_components:k=2", lambda x: without_top(x, 2)),
    "regress_out": (ra.regress_out(COVARIATES), residual),
    "in order": (
        ["unit_rows", ra.drop_components(), "standardize"],
        lambda x: standardised(without_top(reference.unit_rows(x), 1)),
    ),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("name", ["kernel_alignment", "procrustes_size_shape", "gulp", "jaccard"])
@both_precisions
def test_a_step_is_its_definition(step, name, dtype):
    preprocess, apply = STEPS[step]
    x, y = layers((9, 7), dtype=dtype)
    expected = near(
        getattr(reference, name)(apply(x.astype(float)), apply(y.astype(float))), TOLERANCE[dtype]
    )
    assert grid([x], [y], name, preprocess=preprocess)[0, 0] == expected
    assert (
        grid([ra.Representation(x, preprocess)], [ra.Representation(y, preprocess)], name)[0, 0] == expected
    )


def test_a_representations_own_steps_come_first_and_are_recorded():
    x, y = layers((9, 7))
    scores = ra.pairwise([ra.Representation(x, "unit_rows")], [y], preprocess="standardize")
    assert scores["cka"][0, 0] == near(
        reference.cka(standardised(reference.unit_rows(x)), standardised(y)), 1e-8
    )
    assert scores.preprocess == ["standardize"]


@pytest.mark.parametrize(
    ("preprocess", "message"),
    [
        ("standardise", "did you mean 'standardize'"),
        ("drop_components:k=0", "at least 1"),
        ("drop_components:k=7", "would leave nothing"),
        ("regress_out", "needs the covariates"),
        (ra.regress_out(COVARIATES[:50]), "has 60 rows"),
        (np.sqrt, "a name such as"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_bad_steps_are_explained(preprocess, message):
    with pytest.raises(ra.InputError, match=message):
        ra.pairwise(layers((9, 7)), preprocess=preprocess)


def test_an_input_that_the_covariates_explain_has_no_score():
    explained = ra.Representation(standardised(COVARIATES) @ np.ones((2, 3)), ra.regress_out(COVARIATES))
    with pytest.raises(ra.UndefinedError, match="constant once the covariates"):
        ra.cka(explained, layers((4,))[0])


def test_describe():
    [x] = layers((6,))
    x = np.column_stack([x, x[:, 0] + x[:, 1], np.full(len(x), 3), 9 * x[:, 2]])
    variances = np.linalg.eigvalsh(np.cov(x.T))
    found = ra.describe({"x": x, "flat": np.ones((5, 2))})
    assert found["x"] == ra.Description(
        shape=(60, 9),
        rank=6,
        effective_dimension=near(variances.sum() ** 2 / np.sum(variances**2), 1e-6),
        dead_units=1,
        top_unit=8,
        top_unit_share=near(x[:, 8].var() / x.var(axis=0).sum(), 1e-8),
    )
    assert (found["flat"].rank, found["flat"].dead_units) == (0, 2)
