"""Jobs far larger than their memory, each under a cap on its private memory. They need 6 GB of disk."""

import sys

import numpy as np
import pytest

import repalign as ra
from capped import run_capped
from workloads import Workload

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")


@pytest.fixture
def capped(benchmark):
    """The time includes starting Python."""

    def run(topic, measure, arguments, megabytes, folder):
        script = f"scores = ra.pairwise({arguments}, {measure!r})"
        scores, peak = benchmark.pedantic(run_capped, (script, megabytes, folder), rounds=1)
        benchmark.extra_info.update(topic=f"{topic}, capped at {megabytes} MB", side=measure, peak_mb=peak)
        return np.array(*scores.values())

    return run


@pytest.fixture(scope="module")
def tall(tmp_path_factory):
    """100 copies of some rows, which have the same scores as one."""
    folder = tmp_path_factory.mktemp("tall")
    parts = [x.astype(np.float16) for x in Workload(1, 1, 20_000, 512).inputs]
    for name, part in zip("xy", parts, strict=True):
        whole = np.lib.format.open_memmap(folder / f"{name}.npy", "w+", np.float16, (2_000_000, 512))
        whole.reshape(100, -1, 512)[:] = part
        whole.flush()
    yield folder, parts
    for path in folder.iterdir():
        path.unlink()


@pytest.mark.parametrize("measure", ["cka", "gulp", "procrustes"])
def test_two_million_rows(capped, tall, measure):
    folder, parts = tall
    found = capped("2,000,000×512", measure, "ra.load('x.npy'), ra.load('y.npy')", 500, folder)
    assert found.item() == pytest.approx(
        ra.measure(measure)(*(part.astype(float) for part in parts)), rel=1e-5
    )


@pytest.mark.parametrize("measure", ["cka:kernel=rbf", "distance_correlation", "mutual_knn"])
def test_a_hundred_thousand_rows(capped, tmp_path, measure):
    x, y = Workload(1, 1, 100_000, 256).inputs
    np.savez(tmp_path / "x.npz", x)
    np.savez(tmp_path / "y.npz", y)
    found = capped("100,000×256", measure, "ra.load('x.npz'), ra.load('y.npz')", 1000, tmp_path)
    # No peer reaches this size. The kernel measures have settled by a tenth of it, and overlap falls with n.
    on_fewer = ra.measure(measure)(x[:10_000], y[:10_000])
    assert (
        0 < found < on_fewer if measure == "mutual_knn" else found.item() == pytest.approx(on_fewer, abs=0.01)
    )


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    folder, xs = tmp_path_factory.mktemp("zoo"), Workload(400, 0, 2000, 256).inputs
    for place, x in enumerate(xs):
        np.save(folder / f"model{place}.npy", x)
    return folder, xs


@pytest.mark.parametrize("measure", ["cka", "gulp", "mutual_knn", "procrustes"])
def test_four_hundred_models(capped, zoo, measure):
    folder, xs = zoo
    found = capped("400 of 2,000×256", measure, "ra.load('.'), None", 1000, folder)
    assert found[::37, 5::41] == pytest.approx(
        ra.pairwise(xs[::37], xs[5::41], measure)[measure], rel=1e-5, abs=1e-5
    )
