"""The docs' examples that need PyTorch, and their commands."""

import os
import subprocess
import sys

from support import ROOT, assert_examples_hold, blocks_of


def test_python_in_the_page_of_models_runs():
    assert_examples_hold(blocks_of(ROOT / "docs" / "models.md", "pycon"), "models.md")


def test_the_commands_in_the_docs_run(tmp_path):
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    script = "\n".join(
        line for page in pages for line in blocks_of(page, "sh").splitlines() if line.startswith("repalign ")
    )
    # The same commands on less: one small model, and the smallest zoo.
    for name in ("distilbert/distilbert-base-uncased", "distilbert/distilgpt2"):
        script = script.replace(name, "sentence-transformers/all-MiniLM-L6-v2")
    script = script.replace("--quick", "--size tiny").replace("repalign ", f"'{sys.executable}' -m repalign ")
    (tmp_path / "texts.txt").write_text("\n".join(f"There are {count} sheep." for count in range(40)))
    paths = os.pathsep.join([str(ROOT / "python"), os.environ.get("PYTHONPATH", "")])
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths}, check=True)
    assert {"scores.png", "ranks.png", "benchmark.html"} <= {path.name for path in tmp_path.iterdir()}
