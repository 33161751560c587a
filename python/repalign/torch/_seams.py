"""The seams between two frozen models: fitting, training and testing many of them in one pass."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from repalign._errors import require
from repalign._streaming.moments import Moments
from repalign.stitching._maps import fitted
from repalign.stitching._solver import Factor, Solver
from repalign.torch._calls import Call
from repalign.torch._extraction import Tap
from repalign.torch._hooks import Run, main_tensor, watching, with_main_tensor
from repalign.torch._layers import Layer
from repalign.torch._pooling import Positions, widened
from repalign.torch._task import Loss, Performance, Tally


class Seam(nn.Module):
    """One linear map for every position, which on a grid is a 1×1 convolution."""

    def __init__(
        self,
        front: Layer,
        back: Layer,
        moments: Moments,
        solver: Solver,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        super().__init__()
        found = fitted(solver, Factor.of_moments(moments))
        self.front, self.back, self.residual = front, back, found.residual
        weights, bias = found.weights, found.bias
        # Where the two sides are the same, so is what the fitting rows did not span.
        if solver.rank is None and not solver.ridge and _are_same(moments):
            weights, bias = np.eye(len(bias)), 0 * bias
        self.weight = nn.Parameter(torch.tensor(weights.T, dtype=dtype, device=device))
        self.bias = (
            nn.Parameter(torch.tensor(bias, dtype=dtype, device=device)) if solver.kind == "affine" else None
        )

    def forward(self, given: Positions, wanted: Positions) -> Tensor:
        """In the shape of the back layer's own output."""
        rows = functional.linear(_resampled(given, wanted).to(self.weight), self.weight, self.bias)
        like = wanted.original
        if self.back.layout.channels_first and like.ndim > 2:
            rows = rows.transpose(1, 2)
        return rows.reshape(like.shape).movedim(0, self.back.layout.sample_axis).to(like).contiguous()


def _are_same(moments: Moments) -> bool:
    x, y = moments.columns
    if not np.array_equal(x.origin + x.offset, y.origin + y.offset):
        return False
    own = moments.products[0, 0]
    return all(
        np.allclose(other, own, rtol=0, atol=1e-12 * own.trace()) for other in moments.products.values()
    )


def _resampled(given: Positions, wanted: Positions) -> Tensor:
    """The given layer's channels at the wanted layer's positions."""
    values, count = widened(given.values), wanted.values.shape[1]
    has_same_padding = given.mask is None or wanted.mask is None or given.mask.cpu().equal(wanted.mask.cpu())
    if values.shape[1] == count and given.grid == wanted.grid and has_same_padding:
        return values
    real = given.real().unsqueeze(-1)
    mean = values.where(real, 0).sum(dim=1, keepdim=True) / real.sum(dim=1, keepdim=True)
    if count == 1 or values.shape[1] == 1:
        return mean.expand(-1, count, -1)
    require(
        given.grid is not None and wanted.grid is not None and len(given.grid) == len(wanted.grid) == 2,
        f"the {values.shape[1]} positions of {given.name} are not the {count} of {wanted.name}, "
        "and they are not both grids on an image: models of text need the same tokenizer",
    )
    grid = functional.interpolate(widened(given.on_grid()), wanted.grid, mode="bilinear", antialias=True)
    cells = grid.flatten(2).transpose(1, 2)
    has_class_token = values.shape[1] > math.prod(given.grid or ())
    lead = (values[:, :1] if has_class_token else mean).expand(-1, count - cells.shape[1], -1)
    return torch.cat([lead, cells], dim=1)


def outputs(tap: Tap, call: Call) -> dict[str, Positions]:
    return tap.read(call, lambda own: replace(own, values=own.values.clone()))


def require_cuts(tap: Tap, role: str) -> None:
    for layer in tap.layers:
        require(
            layer.run in tap.survey.cuts,
            f"a skip connection passes by {layer.name} in {role}, so it cannot be cut there; the blocks that "
            "extract() lists by default can be",
        )


def match(
    front: Tap, back: Tap, pairs: Sequence[tuple[Layer, Layer]], batches: Iterable[Any], solver: Solver
) -> list[Seam]:
    """By least squares, with a row for each position that is not padding."""
    totals: dict[int, Moments] = {}
    for batch in batches:
        given, wanted = outputs(front, front.call(batch)), outputs(back, back.call(batch))
        for place, (first, second) in enumerate(pairs):
            y = wanted[second.name]
            sides = [
                side.cpu()[y.real().cpu()].numpy()
                for side in (_resampled(given[first.name], y), widened(y.values))
            ]
            for layer, rows in zip((first, second), sides, strict=True):
                require(bool(np.isfinite(rows).all()), f"{layer.name} gives values that are not finite")
            moments = Moments.of(sides, [(0, 0), (0, 1), (1, 1)], debiases=False)
            if totals.setdefault(place, moments) is not moments:
                totals[place].add(moments)
    like = widened(next(iter(wanted.values())).values)
    return [Seam(*pair, totals[place], solver, like.device, like.dtype) for place, pair in enumerate(pairs)]


def run_back(back: Tap, call: Call, seam: Seam, given: Positions) -> Any:
    """The back model runs on the batch too, for its masks and shapes, but its layer's output is replaced."""
    layer = seam.back

    def swap(run: Run, output: Any) -> Any:
        if run != layer.run:
            return None
        wanted = Positions.of(main_tensor(output, layer.key), layer, call)
        return with_main_tensor(output, seam(given, wanted), layer.key)

    with watching(back.model, [layer.run.module], swap):
        return call.run(back.model)


def _losses(
    front: Tap, back: Tap, seams: Sequence[Seam], batches: Iterable[Any], tallies: Sequence[Tally]
) -> Iterator[tuple[int, Tensor]]:
    for batch in batches:
        given, call = outputs(front, front.call(batch)), back.call(batch)
        for place, seam in enumerate(seams):
            yield place, tallies[place].add(run_back(back, call, seam, given[seam.front.name]), batch)


def train(
    front: Tap,
    back: Tap,
    seams: Sequence[Seam],
    batches: Iterable[Any],
    loss: Loss | None,
    epochs: int,
    rate: float,
) -> None:
    optimisers = [torch.optim.Adam(seam.parameters(), rate) for seam in seams]
    with torch.enable_grad():
        for _ in range(epochs):
            for place, mean in _losses(front, back, seams, batches, [Tally(back.model, loss) for _ in seams]):
                mean.backward()
                optimisers[place].step()
                optimisers[place].zero_grad()


def test(
    front: Tap, back: Tap, seams: Sequence[Seam], batches: Iterable[Any], loss: Loss | None
) -> list[Performance]:
    tallies = [Tally(back.model, loss) for _ in seams]
    with torch.no_grad():
        for _ in _losses(front, back, seams, batches, tallies):
            pass
    return [tally.result() for tally in tallies]
