"""1,000 permutations of a 2,000×768 pair, against calling the measure on each."""

import numpy as np
import pytest

import repalign as ra
from workloads import Workload

COUNT = 1000
WORK = Workload(1, 1, 2000, 768)


def in_a_loop(measure, x, y):
    random = np.random.RandomState(0)
    return np.array([measure(x, y[random.permutation(len(y))]) for _ in range(COUNT)])


@pytest.mark.parametrize("is_loop", [False, True], ids=["permutation_test", "loop"])
@pytest.mark.parametrize("name", ["cka", "mutual_knn"])
def test_permutations(timed, name, is_loop):
    measure, (x, y) = ra.measure(name), WORK.inputs
    null = timed(
        lambda: in_a_loop(measure, x, y) if is_loop else ra.stats.permutation_test(x, y, measure, COUNT).null,
        rounds=1 if is_loop else 3,
        topic=f"1,000 permutations: {name}",
        side="loop" if is_loop else "permutation_test",
    )
    assert null == pytest.approx(ra.stats.permutation_test(x, y, measure, COUNT).null, abs=1e-5)
    assert null[0] == pytest.approx(measure(x, y[np.random.RandomState(0).permutation(len(y))]), abs=1e-5)
