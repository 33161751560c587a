"""Scoring every pair of many inputs."""

from collections.abc import Iterable

from repalign import _native
from repalign._errors import first_few, warn
from repalign._io.record import Heading, Problem, Record
from repalign._measures.measure_type import Measure
from repalign._measures.planner import Planner
from repalign._measures.registry import MeasureLike, as_measures
from repalign._representation.collection import Collection, Entry, as_entries
from repalign._representation.steps import Preprocess, as_steps
from repalign._runtime import ProgressBar, make_context
from repalign._scores import Scores


def pairwise(
    xs: Collection,
    ys: Collection | None = None,
    measures: MeasureLike | Iterable[MeasureLike] = "cka",
    *,
    preprocess: Preprocess = None,
    threads: int | None = None,
    memory: float | str | None = None,
    progress: bool | None = None,
) -> Scores:
    """Score each of `xs` against each of `ys`, preparing every input once for all the measures.

    Shapes that do not fit raise InputError before any work. An input that is constant or not finite costs
    only its own cells, which are NaN, listed in `Scores.problems` and warned of once.

    Args:
        xs: A list or mapping of representations, or `{model: {layer: array}}`.
        ys: Likewise. By default, `xs` itself.
        measures: A name such as "gulp:lam=0.1", a Measure, or a list of them.
        preprocess: A step or a list of steps for every input, after any that a Representation has of its own:
            "center", "standardize", "unit_rows", `drop_components(k)` or `regress_out(covariates)`.
        threads: By default threadpoolctl's limit, or REPALIGN_NUM_THREADS, or every core.
        memory: Bytes, or text such as "2GB", for each of the engines' working buffers. By default
            1 GiB. Inputs and the views prepared from them are not counted.
        progress: Whether to show a bar. By default, on a terminal or in a notebook after two seconds.

    >>> import numpy as np, repalign as ra
    >>> x = np.sin(np.arange(1600).reshape(200, 8) ** 2)
    >>> ra.pairwise({"linear": x, "relu": np.maximum(x, 0)}, {"tanh": np.tanh(x), "abs": abs(x)})
    cka (higher is more similar; * marks each row's best match)
             tanh     abs
    linear  0.996*  0.056
    relu    0.839*  0.216
    """
    chosen, steps = as_measures(measures), as_steps(preprocess)
    rows = as_entries(xs, "xs", steps)
    columns = None if ys is None or ys is xs else as_entries(ys, "ys", steps)
    return score_entries(rows, columns, chosen, threads, memory, progress)


def score_entries(
    rows: list[Entry],
    columns: list[Entry] | None,
    measures: dict[str, Measure],
    threads: int | None,
    memory: float | str | None,
    progress: bool | None,
) -> Scores:
    with ProgressBar(progress) as bar:
        planner = Planner(rows, columns, make_context(threads, memory, bar))
        outcomes = planner.run({key: m._definition for key, m in measures.items()}, bar, skip_constants=True)
    record = Record(
        rows=[_heading(entry) for entry in rows],
        columns=[_heading(entry) for entry in columns or rows],
        against_itself=columns is None,
        measures=measures,
        matrices={key: outcome.values for key, outcome in outcomes.items()},
        problems=[
            Problem(key, rows[i].label, (columns or rows)[j].label, str(error))
            for key, outcome in outcomes.items()
            for (i, j), error in outcome.failures.items()
        ],
        warnings=planner.cautions(outcomes),
        version=_native.VERSION,
    )
    if record.problems:
        reasons = list(dict.fromkeys(problem.reason for problem in record.problems))
        warn(f"NaN in {len(record.problems)} of the cells: {first_few(reasons, '; ')}")
    for caution in record.warnings:
        warn(caution)
    return Scores(record)


def _heading(entry: Entry) -> Heading:
    return Heading(entry.label, entry.model, tuple(str(step) for step in entry.input.steps))
