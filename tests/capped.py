"""Running a script under a cap on its private memory, which leaves out files mapped for reading."""

import json
import os
import subprocess
import sys
import textwrap

_START = """
import json, resource, threading, time, warnings
resource.setrlimit(resource.RLIMIT_DATA, ({cap}, {cap}))
import numpy as np, psutil, repalign as ra
warnings.simplefilter("ignore", ra.ReliabilityWarning)
_peak = 0

def _watch():
    global _peak
    while True:
        used = psutil.Process().memory_info()
        _peak = max(_peak, used.rss - used.shared)
        time.sleep(0.01)

threading.Thread(target=_watch, daemon=True).start()
"""

_END = """
print(json.dumps({"peak_mb": _peak / 1e6, "scores": {key: scores[key].tolist() for key in scores}}))
"""


def run_capped(script, megabytes, folder):
    """The `scores` that the script makes, as lists, and its greatest resident private memory."""
    whole = _START.format(cap=int(megabytes * 1e6)) + textwrap.dedent(script) + _END
    # Each thread reserves a stack, and each of OpenBLAS's a buffer, which count against the cap.
    settings = os.environ | {"OPENBLAS_NUM_THREADS": "1", "REPALIGN_NUM_THREADS": "2"}
    done = subprocess.run(
        [sys.executable, "-c", whole], cwd=folder, env=settings, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    return found["scores"], found["peak_mb"]
