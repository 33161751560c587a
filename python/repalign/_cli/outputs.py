"""The options and the work that commands share for showing and saving scores."""

from dataclasses import dataclass
from pathlib import Path

import click

from repalign._errors import require_extra
from repalign._io.files import check_writable, replacing
from repalign._io.saved import SCORE_SUFFIXES
from repalign._io.table import format_tables
from repalign._scores import Scores

_PLOT_SUFFIXES = (".png", ".pdf", ".svg")
_MOST_PRINTED = 50

output_option = click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="Save the scores as tidy .csv or as .json."
)
plot_option = click.option(
    "--plot", type=click.Path(path_type=Path), help="Draw heatmaps as .png, .pdf or .svg. Needs matplotlib."
)


@dataclass(frozen=True)
class Outputs:
    """Made before the work, so that a bad path costs none of it."""

    table: Path | None
    picture: Path | None

    def __post_init__(self) -> None:
        if self.table is not None:
            check_writable(self.table, SCORE_SUFFIXES)
        if self.picture is not None:
            check_writable(self.picture, _PLOT_SUFFIXES)
            require_extra("matplotlib", "plot", "--plot")

    def deliver(self, scores: Scores) -> None:
        # Files come first, so that a closed pipe cannot cost the results, and the table survives a full disk.
        try:
            if self.table is not None:
                scores.save(self.table)
            if self.picture is not None:
                _save_picture(scores, self.picture)
        except OSError:
            click.echo(format_tables(scores._record))
            raise
        if self.table is None or max(len(scores.rows), len(scores.columns)) <= _MOST_PRINTED:
            click.echo(format_tables(scores._record))
        for path in filter(None, [self.table, self.picture]):
            click.echo(f"Wrote {path}", err=True)


def _save_picture(scores: Scores, path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    figure = scores.plot()
    with replacing(path) as draft:
        figure.savefig(draft, dpi=200)
    plt.close(figure)
