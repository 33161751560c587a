"""`repalign extract`."""

from collections.abc import Sequence
from pathlib import Path

import click

from repalign._cli.outputs import progress_option
from repalign._errors import require
from repalign._io.files import check_writable


@click.command("extract")
@click.argument("model")
@click.option(
    "--texts",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A text on each line, or a CSV or TSV with a column named text.",
)
@click.option(
    "--images",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Read in natural order of their paths.",
)
@click.option("-o", "--output", type=click.Path(path_type=Path), required=True, help="A .safetensors file.")
@click.option(
    "-l",
    "--layer",
    "layers",
    multiple=True,
    metavar="NAME",
    help="A module's name, a glob or a type's name. Repeat for several. By default, the model's blocks.",
)
@click.option(
    "--pool",
    default="mean",
    show_default=True,
    metavar="POOL",
    help="mean, mean:skip=1 to leave out the first token, first, last, flatten, grid:size=2 or positions.",
)
@click.option("--batch-size", type=click.IntRange(min=1), default=32, show_default=True)
@click.option("--device", help="Such as cpu or cuda:1. By default, a GPU if there is one.")
@progress_option
def extract_layers(
    model: str,
    texts: Path | None,
    images: Path | None,
    output: Path,
    layers: Sequence[str],
    pool: str,
    batch_size: int,
    device: str | None,
    progress: bool | None,
) -> None:
    """Save the activations of MODEL, a Hugging Face name or a local folder, on some texts or images.

    The file records the order of the layers, the pooling and a fingerprint of the samples.

    \b
    Example:
      repalign extract distilbert/distilbert-base-uncased --texts texts.txt -o bert.safetensors
    """
    from repalign._io.samples import list_images, read_texts

    require((texts is None) != (images is None), "give either --texts FILE or --images FOLDER")
    check_writable(output, [".safetensors"])
    samples = list_images(images) if images else read_texts(texts or Path())

    from repalign.torch import extract, from_pretrained
    from repalign.torch._pretrained import quiet_transformers

    quiet_transformers()
    extractor = from_pretrained(
        model, "images" if images else "texts", layers=layers or None, pool=pool, device=device
    )
    batches = [samples[start : start + batch_size] for start in range(0, len(samples), batch_size)]
    found = extract(extractor, batches, path=output, progress=progress)
    names = list(found)
    click.echo(
        f"Wrote {output}: {len(samples):,} samples in {len(names)} layers, from {names[0]} to {names[-1]}",
        err=True,
    )
