"""What GULP says about linear probes (Boix-Adsera et al. 2022).

A probe is a ridge regression at `lam` on an input that is centred and scaled to a mean squared row norm of 1.
"""

from repalign.probes._ridge import RidgeBound, disagreement, gulp_path, rank_correlations, ridge_bound

__all__ = ["RidgeBound", "disagreement", "gulp_path", "rank_correlations", "ridge_bound"]
