"""How often permutation tests reject a true null, and how often intervals cover, by seeded simulation."""

import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import repalign as ra

TRIALS = 1000
TESTED = ["cka", "cka:debiased=true", "cka:kernel=rbf", "procrustes", "gulp", "rsa", "mutual_knn"]
# Rows, columns, the noise that y adds to x (None for an unrelated y), and Student's degrees of freedom.
POPULATIONS = [
    (60, 5, 1, None),
    (200, 20, 0.2, None),
    (200, 20, 1, 6),
    (100, 300, 1, None),
    (100, 20, None, None),
]
OTHERS = ["cka", "procrustes", "gulp", "rsa", "mutual_knn"]


def draw(rng, rows, columns, noise, freedom):
    shape = (2, rows, columns)
    x, other = (rng.standard_t(freedom, shape) if freedom else rng.standard_normal(shape)) / np.sqrt(
        np.arange(1, columns + 1)
    )
    return x, other if noise is None else x + noise * other


def false_positives(measure):
    rng = np.random.default_rng(11)
    tests = (
        ra.stats.permutation_test(*draw(rng, 80, 20, None, 5), measure, 39, seed=i, threads=1)
        for i in range(TRIALS)
    )
    return f"{measure}: {np.mean([test.p_value <= 0.05 for test in tests]):.1%} rejected at 0.05"


def coverage(measure, population, trials):
    """Debiased CKA is held to its population value, and the others to their mean over the trials."""
    rng, noise = np.random.default_rng(12), population[2]
    score, low, high, _ = np.transpose(
        [
            ra.stats.confidence_interval(*draw(rng, *population), measure, seed=i, threads=1)
            for i in range(trials)
        ]
    )
    truth = score.mean() if measure in OTHERS else 0 if noise is None else 1 / (1 + noise**2)
    return f"{measure} on {population}: {np.mean((low <= truth) & (truth <= high)):.1%} of {trials} covered"


if __name__ == "__main__":
    with ProcessPoolExecutor(
        initializer=warnings.simplefilter, initargs=("ignore", ra.ReliabilityWarning)
    ) as pool:
        jobs = [pool.submit(false_positives, measure) for measure in TESTED]
        jobs += [pool.submit(coverage, "cka:debiased=true", own, TRIALS // 2) for own in POPULATIONS]
        jobs += [pool.submit(coverage, measure, (200, 10, 1, None), TRIALS // 4) for measure in OTHERS]
        for job in jobs:
            print(job.result(), flush=True)
