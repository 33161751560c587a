"""Each measure as its definition reads: float64, whole n×n matrices, nothing from repalign."""

import numpy as np
from numpy.linalg import norm
from scipy.spatial.distance import pdist, squareform


def centred(x):
    return x - x.mean(axis=0)


def unit(x):
    return x / norm(x)


def unit_rows(x):
    return x / norm(x, axis=1, keepdims=True)


def double_centred(k):
    return centred(centred(k).T)


def distances(x, metric="euclidean"):
    return squareform(pdist(x, metric))


def spectrum(x, rtol=1e-6):
    u, s, _ = np.linalg.svd(x, full_matrices=False)
    kept = s >= rtol * s[0]
    return u[:, kept], s[kept]


def basis(x, rtol=1e-6):
    return spectrum(centred(x), rtol)[0]


def gram(x, kernel="linear", bandwidth=1.0):
    if kernel == "rbf":
        squared = pdist(x, "sqeuclidean")
        return np.exp(-squareform(squared) / (2 * bandwidth**2 * np.median(squared)))
    return centred(x) @ centred(x).T if kernel == "linear" else x


def unbiased_hsic(a, b):
    n = len(a)
    a, b = a - np.diag(np.diag(a)), b - np.diag(np.diag(b))
    total = np.trace(a @ b) + a.sum() * b.sum() / ((n - 1) * (n - 2)) - 2 * (a @ b).sum() / (n - 2)
    return total / (n * (n - 3))


def hsic(x, y, kernel="linear", bandwidth=1.0, debiased=False):
    a, b = gram(x, kernel, bandwidth), gram(y, kernel, bandwidth)
    return (
        unbiased_hsic(a, b) if debiased else np.sum(double_centred(a) * double_centred(b)) / (len(x) - 1) ** 2
    )


def cka(x, y, **options):
    return hsic(x, y, **options) / np.sqrt(hsic(x, x, **options)) / np.sqrt(hsic(y, y, **options))


def angle(a, b):
    """Between two matrices of unit norm. The arccos of their inner product would lose digits near zero."""
    return 2 * np.arcsin(norm(a - b) / 2)


def angular_cka(x, y):
    return angle(unit(gram(x)), unit(gram(y)))


def kernel_alignment(x, y):
    return np.sum(unit(x @ x.T) * unit(y @ y.T))


def distance_correlation(x, y):
    return np.sqrt(np.sum(unit(double_centred(distances(x))) * unit(double_centred(distances(y)))))


def gulp(x, y, lam=0.01, squared=False, rtol=1e-6):
    def smoother(z):
        u, s = spectrum(unit(centred(z)), rtol)
        return u * (s**2 / (s**2 + lam)) @ u.T

    return norm(smoother(x) - smoother(y)) ** (2 if squared else 1)


def correlations(u, v):
    return np.linalg.svd(u.T @ v, compute_uv=False)


def cca(x, y, rtol=1e-6):
    return correlations(basis(x, rtol), basis(y, rtol)).mean()


def cca_r2(x, y, rtol=1e-6):
    return np.mean(correlations(basis(x, rtol), basis(y, rtol)) ** 2)


def svcca(x, y, variance=0.99, components=None, rtol=1e-6):
    def leading(z):
        u, s = spectrum(centred(z), rtol)
        too_few = sum(np.sum(s[:count] ** 2) < variance * np.sum(s**2) for count in range(1, len(s)))
        return u[:, : components or too_few + 1]

    return correlations(leading(x), leading(y)).mean()


def pwcca(x, y, rtol=1e-6):
    u = basis(x, rtol)
    directions, rho, _ = np.linalg.svd(u.T @ basis(y, rtol), full_matrices=False)
    return np.average(rho, weights=np.abs((u @ directions).T @ centred(x)).sum(axis=1))


def linear_regression(x, y, rtol=1e-6):
    return norm(basis(x, rtol).T @ unit(centred(y))) ** 2


def eigenspace_overlap(x, y, rtol=1e-6):
    u, v = spectrum(x, rtol)[0], spectrum(y, rtol)[0]
    return norm(u.T @ v) ** 2 / max(u.shape[1], v.shape[1])


def padded(x, y):
    width = max(x.shape[1], y.shape[1])
    return [np.pad(z, [(0, 0), (0, width - z.shape[1])]) for z in (x, y)]


def rotated_onto(x, y):
    x, y = padded(x, y)
    u, _, vt = np.linalg.svd(x.T @ y)
    return x @ u @ vt, y


def bures(x, y):
    return norm(unit(centred(x)).T @ unit(centred(y)), "nuc")


def procrustes(x, y):
    return procrustes_size_shape(unit(centred(x)), unit(centred(y)))


def procrustes_size_shape(x, y):
    return norm(np.subtract(*rotated_onto(centred(x), centred(y))))


def angular_shape(x, y, alpha=1.0, rtol=1e-6):
    def whitened(z):
        u, s = spectrum(centred(z), rtol)
        return unit(centred(z) if alpha == 1 else u * (alpha * s + 1 - alpha))

    return angle(*rotated_onto(whitened(x), whitened(y)))


def cosine_distances(x):
    return distances(unit_rows(x), "sqeuclidean") / 2


def neighbours(x, k=10, metric="cosine"):
    """Distances within 1e-12 of each other are tied, and ties go to the lower index."""
    far = cosine_distances(x) if metric == "cosine" else distances(x)
    np.fill_diagonal(far, np.inf)
    lists = []
    for row in far:
        order = np.argsort(row, kind="stable")[:-1]
        is_further = np.diff(row[order], prepend=row[order[0]]) > 1e-12 * row[order] + 1e-30
        lists.append(order[np.lexsort([order, np.cumsum(is_further)])][:k].tolist())
    return lists


def mean_over_rows(compare, x, y, k=10, metric="cosine"):
    return np.mean(list(map(compare, neighbours(x, k, metric), neighbours(y, k, metric))))


def mutual_knn(x, y, **options):
    return mean_over_rows(lambda a, b: len(set(a) & set(b)) / len(a), x, y, **options)


def jaccard(x, y, **options):
    return mean_over_rows(lambda a, b: len(set(a) & set(b)) / len(set(a) | set(b)), x, y, **options)


def rank_similarity(x, y, **options):
    def agreement(a, b):
        ranks = [(a.index(shared) + 1, b.index(shared) + 1) for shared in set(a) & set(b)]
        most = sum(1 / (j + 1) for j in range(len(ranks)))
        return sum(2 / ((1 + abs(r - s)) * (r + s)) for r, s in ranks) / most if ranks else 0

    return mean_over_rows(agreement, x, y, **options)


def second_order_cosine(x, y, on="distance", **options):
    profiles = [cosine_distances(z) if on == "distance" else 1 - cosine_distances(z) for z in (x, y)]
    cosines = []
    for row, (a, b) in enumerate(zip(neighbours(x, **options), neighbours(y, **options), strict=True)):
        u, v = (profile[row, sorted({*a, *b})] for profile in profiles)
        cosines.append(unit(u) @ unit(v) if u.any() and v.any() else u.any() == v.any())
    return np.mean(cosines)
