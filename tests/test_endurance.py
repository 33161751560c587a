"""Threads, forks, Ctrl-C, many calls and strange inputs."""

import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import repalign as ra
from support import MEASURES, layers, near, on_features, score

on_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def run(script):
    whole = "import os, signal, threading, numpy as np, repalign as ra\n" + textwrap.dedent(script)
    done = subprocess.run(
        [sys.executable, "-c", whole], capture_output=True, text=True, timeout=120, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@on_posix
def test_a_forked_child_can_compute():
    output = run("""
        x, y = np.random.default_rng(0).random((2, 900, 40))
        before = ra.cka(x, y, kernel="rbf")
        if os.fork() == 0:
            os._exit(0 if ra.cka(x, y, kernel="rbf") == before else 1)
        print(os.wait()[1], ra.cka(x, y, kernel="rbf") == before)
    """)
    assert output == "0 True\n"


# Each would run for longer than `run` waits, so only the interruption can end it.
ENDLESS = {
    "alignment": "ra.cka(tall, tall[::-1], kernel='rbf')",
    "distances": "ra.distance_correlation(tall, tall[::-1])",
    "neighbours": "ra.jaccard(tall, tall[::-1])",
    "cross": "ra.pairwise([square[i : i + 900] for i in range(300)], None, 'procrustes')",
    "rsa": "ra.pairwise([tall[i : i + 1000] for i in range(150)], None, 'rsa:method=kendall')",
    "rtd": "ra.pairwise([tall[i : i + 500] for i in range(200)], None, 'rtd')",
    "heat": "ra.pairwise([tall[i : i + 4000] for i in range(400)], None, 'imd')",
    "witness": "ra.geometry_score(tall[:5000], tall[5000:10000], draws=10**6)",
    "permutations": "ra.stats.permutation_test(square, square[::-1], permutations=10**6)",
}


@on_posix
@pytest.mark.parametrize("engine", ENDLESS)
def test_ctrl_c_stops_the_work_and_the_next_call_is_right(engine):
    # The timer is Python code, so it can only fire if the GIL is released.
    output = run(f"""
        tall = np.random.default_rng(0).random((1_000_000, 8), dtype=np.float32)
        square = tall.reshape(-1, 500)[:1200]
        def check():
            return ra.pairwise([tall[:600], tall[600:1200]], None, ["cka", "procrustes", "jaccard", "rsa"])
        before = check()
        # A shell starts its background jobs with SIGINT ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(1.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            {ENDLESS[engine]}
        except KeyboardInterrupt:
            after = check()
            print("stopped", all((after[key] == before[key]).all() for key in before))
    """)
    assert output == "stopped True\n"


def test_python_threads_can_share_a_representation():
    x, *ys = layers([20] * 7, rows=400)
    shared, gate = ra.Representation(x, "standardize"), threading.Barrier(len(ys))
    measures = [
        ra.measure(name) for name in ["gulp", "cka:kernel=rbf", "pwcca", "jaccard", "rsa", "rtd_lite"]
    ]

    def compare(y):
        gate.wait()
        return [m(shared, y) for m in measures]

    with ThreadPoolExecutor(len(ys)) as pool:
        found = list(pool.map(compare, ys))
    assert found == [[m(ra.Representation(x, "standardize"), y) for m in measures] for y in ys]


def test_ten_thousand_calls_leave_memory_flat():
    output = run("""
        import gc, psutil
        rng, measures = np.random.default_rng(0), [ra.cka, ra.procrustes, ra.gulp, ra.jaccard, ra.rsa]
        kept, constant = ra.Representation(rng.random((100, 16))), np.ones((100, 16))
        for calls in (1000, 10_000):
            for call in range(calls):
                try:
                    measures[call % 5](kept, rng.random((100, 16)) if call % 7 else constant)
                except ra.UndefinedError:
                    pass
            gc.collect()
            print(psutil.Process().memory_info().rss, len(gc.get_objects()))
    """)
    (memory, objects), (later_memory, later_objects) = (
        map(int, line.split()) for line in output.splitlines()
    )
    # Keeping every input would take 128 MB, and a single vector of each 8 MB.
    assert later_memory - memory < 4e6
    assert later_objects - objects < 100


DTYPES = [np.float64, np.float32, np.float16, ml_dtypes.bfloat16, np.int8, np.uint16, np.int64, bool, ">f4"]
ON_FEATURES = [m for m in MEASURES if on_features(m) and m.name != "soft_matching"]


def strange(rng, rows):
    columns, dtype = rng.choice([1, 2, 3, 7, 17, 40]), np.dtype(DTYPES[rng.integers(len(DTYPES))])
    values = rng.standard_normal((rows, columns))
    match rng.integers(6):
        case 0:
            values = values[rng.integers(min(3, rows), size=rows)]
        case 1:
            values = np.outer(values[:, 0], values[0])
        case 2:
            values *= rng.random(values.shape) < 0.1
        case 3:
            values[0] *= 1e4
    reach = {8: 300, 4: 33}.get(dtype.itemsize, 0) if dtype.kind == "f" else 0
    values = np.clip(values * 10, -6e4, 6e4) * 10.0 ** rng.choice(
        [-reach, 0, rng.uniform(-reach, reach), reach]
    )
    values = (
        np.abs(values) % 100 if dtype.kind in "iu" else values > 0 if dtype.kind == "b" else values
    ).astype(dtype)
    views = [values, np.asfortranarray(values), values[::-1, ::-1], np.repeat(values, 3, axis=1)[:, ::3]]
    return views[rng.integers(len(views))]


def outcome(m, x, y):
    try:
        return score(m, x, y)
    except (ra.InputError, ra.UndefinedError) as refusal:
        return type(refusal)


@pytest.mark.parametrize("seed", range(40))
def test_strange_inputs_get_a_score_in_range_or_a_named_error_whatever_their_strides(seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([1, 2, 3, 5, 12, 33, 70], p=[0.05, 0.05, 0.1, 0.1, 0.2, 0.3, 0.2])
    x, y = strange(rng, rows), strange(rng, rows)
    for m in ON_FEATURES:
        found, plain = outcome(m, x, y), outcome(m, x.copy("C"), y.copy("C"))
        if isinstance(found, float):
            assert np.isfinite(found), m
            assert m.range[0] <= found <= m.range[1], m
        assert found == (near(plain, 1e-5) if isinstance(plain, float) else plain), m
