"""The measures, a file for each family, and the planner that runs them."""

import importlib

# A family enters the catalogue as it is imported, so this is the order of every listing.
for _family in (
    "kernel",
    "dissimilarity",
    "spectral",
    "independence",
    "shape",
    "matching",
    "neighbourhood",
    "topology",
    "summary",
    "output",
    "minibatch",
):
    importlib.import_module(f"{__name__}.{_family}")
