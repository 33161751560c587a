"""Print docs/measures.md, from the catalogue: `python scripts/measures_page.py > docs/measures.md`."""

import re
from collections.abc import Iterator
from itertools import groupby

import repalign as ra
from repalign._cli.listing import format_parameters, format_range

INTRODUCTION = """\
# Measures

<!-- Made by scripts/measures_page.py from the measures' declarations. -->

Each measure is a function, such as `ra.cka(x, y, debiased=True)`, and a name for `pairwise` and the command
line, such as `cka:debiased=true`. A row is a sample. ‖·‖ is the Frobenius norm and ‖·‖∗ the sum of singular
values. The properties here are those at the default parameters: `repalign measures NAME:KEY=VALUE` gives them
at any others.

A measure is invariant to a change if making it to either input leaves the score as it is:

| Letter | Change |
| --- | --- |
| T | `translation`: adding one vector to every row |
| S | `isotropic_scaling`: multiplying by a positive number |
| R | `row_scaling`: multiplying each row by its own positive number |
| P | `unit_permutation`: reordering the columns |
| O | `orthogonal`: rotating or reflecting the rows |
| L | `invertible_linear`: any invertible linear map of the rows |
"""

LETTERS = {change: letter for letter, change in re.findall(r"\| (\w) \| `(\w+)`", INTRODUCTION)}


def overview() -> Iterator[str]:
    yield "| Measure | More similar | Range | Symmetric | Metric | Invariant to |"
    yield "| --- | --- | --- | --- | --- | --- |"
    for name, m in ra.catalog().items():
        cells = [
            f"[`{name}`](#{name})",
            "higher" if m.higher_is_similar else "lower",
            format_range(m),
            "yes" if m.symmetric else "no",
            "yes" if m.is_metric else "no",
            " ".join(letter for change, letter in LETTERS.items() if change in m.invariances),
        ]
        yield f"| {' | '.join(cells)} |"


def entry(m: ra.Measure) -> Iterator[str]:
    text, _, arguments = m._declaration.explanation.partition("Args:\n")
    yield f"\n### {m.name}\n\n{text.strip()}"
    if m.parameters:
        yield f"\nDefaults: `{format_parameters(m)}`.\n"
        yield re.sub(r"(?m)^ {4}(\w+):", r"- `\1`:", arguments).replace("\n        ", "\n  ")
    yield f"\nSource: {m.citation}."


def page() -> Iterator[str]:
    yield INTRODUCTION
    yield from overview()
    for family, members in groupby(ra.catalog().values(), lambda m: m.family):
        yield f"\n## {family.capitalize()} measures"
        for m in members:
            yield from entry(m)


if __name__ == "__main__":
    print("\n".join(page()))
