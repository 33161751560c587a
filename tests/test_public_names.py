"""The public names, signatures and flags are those listed in tests/public, and the API pages are current.

After adding to them, run scripts/api_pages.py. A line that it removes or changes may be a break.
"""

import runpy

import pytest

from support import ROOT

SCRIPT = runpy.run_path(str(ROOT / "scripts" / "api_pages.py"))


@pytest.mark.parametrize("name", SCRIPT["MODULES"])
def test_nothing_public_changes_unseen(name):
    module = pytest.importorskip(name, exc_type=ImportError)
    for path, text in SCRIPT["files_of"](module).items():
        assert text.splitlines() == path.read_text(encoding="utf-8").splitlines(), path.name
