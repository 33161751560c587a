"""The differentiable measures."""

import pytest
import torch
from tiny_models import DEVICES

import repalign as ra
import repalign.torch as rt
from support import layers, near, score

each_loss = pytest.mark.parametrize(
    "m",
    [
        ra.measure(text)
        for text in [
            "cka",
            "cka:debiased=true",
            "cka:kernel=rbf,bandwidth=0.7",
            "cka:kernel=rbf,debiased=true",
            "procrustes",
            "gulp",
            "gulp:lam=0",
            "gulp:lam=1,squared=true",
        ]
    ],
    ids=str,
)


def loss(m, x, y):
    return getattr(rt, m.name)(x, y, **{key: own for key, own in m.parameters.items() if key != "rtol"})


def tensors(widths, rows, **options):
    return [torch.tensor(side, **options).requires_grad_() for side in layers(widths, rows)]


@each_loss
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-8)])
@pytest.mark.parametrize("widths", [(5, 8), (70, 6)])
def test_a_loss_agrees_with_the_core(m, device, dtype, tolerance, widths):
    x, y = tensors(widths, 40, dtype=dtype, device=device)
    x, y = x + 100, y * 1e-12
    found = loss(m, x, y)
    assert (found.dtype, found.device.type) == (dtype, device)
    assert found.item() == near(score(m, x, y), tolerance)


@each_loss
@pytest.mark.parametrize("widths", [(3, 4), (14, 3)])
def test_gradients_match_finite_differences(m, widths):
    assert torch.autograd.gradcheck(lambda x, y: loss(m, x, y), tensors(widths, 10))


@each_loss
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "degenerate",
    [
        lambda x, y: (torch.cat([x, x, 0 * x], dim=1), y),
        lambda x, y: (x[:, :1] @ y[:1], y[:, :1].expand(-1, 30)),
        lambda x, y: (x[:6].repeat(2, 1), y),
        lambda x, y: (x, x),
    ],
    ids=["dead and duplicate units", "rank one", "duplicate rows", "identical"],
)
def test_gradients_stay_finite_on_deficient_batches(m, dtype, degenerate):
    x, y = tensors((4, 5), 12, dtype=dtype)
    found = loss(m, *degenerate(x, y))
    found.backward()
    assert found.item() == near(score(m, *degenerate(x, y)), 1e-5)
    assert x.grad.abs().max() < 1e3


@each_loss
@pytest.mark.parametrize("device", DEVICES)
def test_autocast_does_not_narrow_the_formula(m, device):
    (x, y), layer = tensors((6, 5), 30, dtype=torch.float32, device=device), torch.nn.Linear(6, 4).to(device)
    with torch.autocast(device, torch.bfloat16):
        narrow = layer(x)
        found = loss(m, narrow, y)
    found.backward()
    assert (narrow.dtype, found.item()) == (torch.bfloat16, near(score(m, narrow, y), 1e-5))
    assert 0 < layer.weight.grad.norm() < 1e3


@each_loss
def test_a_student_learns_from_it(m):
    x, y = tensors((4, 4), 30)
    start, optimiser = score(m, x, y), torch.optim.Adam([x], 0.02, maximize=m.higher_is_similar)
    for _ in range(150):
        optimiser.zero_grad()
        loss(m, x, y.detach()).backward()
        optimiser.step()
    best = float(m.higher_is_similar)
    assert abs(score(m, x, y) - best) < 0.1 * abs(start - best)


@each_loss
def test_a_constant_batch_gives_no_gradient_and_a_warning(m):
    x = torch.full((8, 3), 0.1, requires_grad=True)
    with pytest.warns(ra.ReliabilityWarning, match="x is constant"):
        loss(m, x, torch.randn(8, 2)).backward()
    assert not x.grad.any()


@pytest.mark.parametrize(
    ("x", "message"),
    [(torch.ones(5, 2), "same rows"), (torch.full((8, 2), torch.inf), "not finite"), ([1], "tensor")],
)
def test_bad_batches_are_named(x, message):
    with pytest.raises(ra.InputError, match=message):
        rt.cka(x, torch.randn(8, 2))
