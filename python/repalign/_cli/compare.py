"""`repalign compare`."""

from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

from repalign._cli.outputs import Outputs, output_option, plot_option
from repalign._errors import require
from repalign._grid import Grid
from repalign._io.activations import Member, list_members, load
from repalign._measures.registry import as_measures
from repalign._pairwise import score_here
from repalign._representation.collection import Entry
from repalign._representation.handle import as_input
from repalign._representation.inputs import Step
from repalign._representation.steps import as_steps, regress_out
from repalign._spec import parse_spec


@click.command("compare")
@click.argument("a", type=click.Path(path_type=Path))
@click.argument("b", type=click.Path(path_type=Path), required=False)
@click.option(
    "-m",
    "--measure",
    "measures",
    multiple=True,
    default=["cka"],
    metavar="NAME[:KEY=VALUE,...]",
    help="A measure, as `repalign measures` lists them; cka by default. Repeat for several.",
)
@click.option(
    "--preprocess",
    multiple=True,
    metavar="STEP",
    help="center, standardize, unit_rows, drop_components:k=K or regress_out:file=PATH. Repeat for several.",
)
@click.option("--stacked", is_flag=True, help="Each array's first axis counts layers.")
@click.option(
    "--paired",
    is_flag=True,
    help="Rows go together although their samples differ, as images and captions do.",
)
@output_option
@plot_option
@click.option("--threads", type=click.IntRange(min=1), help="By default, every core.")
@click.option(
    "--memory", metavar="SIZE", help="The budget, such as 2GB; by default about half of what is free."
)
@click.option(
    "--checkpoint",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Keep finished blocks here, and resume from them.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Spread the work over this Dask scheduler's workers.")
@click.option("--progress/--no-progress", default=None, help="By default, a bar on a terminal for long work.")
def compare_files(
    a: Path,
    b: Path | None,
    measures: Sequence[str],
    preprocess: Sequence[str],
    stacked: bool,
    paired: bool,
    output: Path | None,
    plot: Path | None,
    threads: int | None,
    memory: str | None,
    checkpoint: Path | None,
    scheduler: str | None,
    progress: bool | None,
) -> None:
    """Score every array in A against every array in B, or in A itself.

    A and B are .npy, .npz or .safetensors files, or folders of them. An array is one representation: its
    first axis counts the samples, which must be the same, in the same order, in all of them.

    \b
    Example:
      repalign compare bert.npz gpt2.npz -m cka -m gulp:lam=0.1 --preprocess standardize -o scores.csv
    """
    chosen, outputs = as_measures(measures), Outputs(output, plot)
    steps = as_steps([_read_step(text) for text in preprocess])
    files = {path: list_members(path, stacked=stacked) for path in filter(None, [a, b])}
    if not paired and any(measure.paired for measure in chosen.values()):
        _require_same_samples(files)
    rows = _read_entries(a, files[a], steps, stacked=stacked)
    columns = None if b is None else _read_entries(b, files[b], steps, stacked=stacked)
    grid = Grid(rows, columns, chosen)
    if scheduler is None:
        scores = score_here(grid, threads, memory, checkpoint, progress)
    else:
        from repalign.distributed._blocks import score_on_cluster

        scores = score_on_cluster(grid, scheduler, threads, memory, checkpoint, progress)
    outputs.deliver(scores)
    require(not all(np.isnan(scores[key]).all() for key in scores), "no score could be computed")


def _read_step(text: str) -> str | Step:
    name, settings = parse_spec(text)
    if name != "regress_out":
        return text
    require(list(settings) == ["file"], "regress_out needs its covariates: write regress_out:file=PATH")
    arrays = list(load(settings["file"]).values())
    require(len(arrays) == 1, f"{settings['file']} must hold one array of covariates, not {len(arrays)}")
    return regress_out(arrays[0])


def _require_same_samples(files: dict[Path, list[Member]]) -> None:
    sources = {
        member.provenance.fingerprint: path / (member.model or "")
        for path, members in files.items()
        for member in members
        if member.provenance is not None
    }
    require(
        len(sources) < 2,
        f"{' and '.join(map(str, list(sources.values())[:2]))} were extracted from different samples, or "
        "from the same in another order; if their rows do go together, as images and their captions do, "
        "add --paired",
    )


def _read_entries(
    path: Path, members: list[Member], steps: tuple[Step, ...], *, stacked: bool
) -> list[Entry]:
    entries = []
    for member in members:
        name, array = str(path) if len(members) == 1 else f"{path}[{member.name!r}]", member.locate()
        if len(members) == 1 and len(array.shape) > 2 and not stacked:
            click.echo(
                f"Note: {path} has shape {array.shape} and is read as one representation of {array.shape[0]} "
                "samples; if its first axis counts layers, add --stacked",
                err=True,
            )
        entries.append(Entry(as_input(array, name, steps), name, member.name, member.model))
    return entries
