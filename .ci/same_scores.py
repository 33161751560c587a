"""Fail unless two files hold the same scores."""

import sys

import numpy as np

import repalign as ra

expected, found = map(ra.Scores.load, sys.argv[1:])
for key in expected:
    np.testing.assert_allclose(found[key], expected[key], atol=1e-5, equal_nan=False)
print(f"{sys.argv[2]} has the demo's scores")
