"""The examples in docstrings and docs run, and the generated page is current."""

import doctest
import re
import runpy

import pytest

import repalign as ra
from support import ROOT

MODULES = [ra, ra.benchmark, ra.clustering, ra.probes, ra.reliability, ra.stats, ra.stitching]
PUBLIC = {name: getattr(module, name) for module in MODULES[::-1] for name in module.__all__}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def assert_examples_hold(text, name):
    examples = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    assert doctest.DocTestRunner().run(examples).failed == 0


@pytest.mark.parametrize("name", [name for name, item in PUBLIC.items() if ">>>" in (item.__doc__ or "")])
def test_docstring_examples(name):
    assert_examples_hold(PUBLIC[name].__doc__, name)


@pytest.mark.parametrize("name", ra.catalog())
def test_every_measure_has_an_example_and_explains_its_parameters(name):
    docstring = PUBLIC[name].__doc__
    assert f"ra.{name}(" in docstring
    assert re.findall(r"(?m)^ {4}(\w+): ", docstring) == list(ra.catalog()[name].parameters)


@each_page
def test_python_in_the_docs_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    assert "```python" not in text, "write examples as pycon, so that they are checked"
    assert_examples_hold("\n".join(re.findall(r"(?s)```pycon\n(.*?)```", text)), page.name)


@each_page
def test_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\(([^#):]+)[#)]", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_page_of_measures_is_current(capsys):
    runpy.run_path(str(ROOT / "scripts" / "measures_page.py"), run_name="__main__")
    assert capsys.readouterr().out == (ROOT / "docs" / "measures.md").read_text(encoding="utf-8")
