"""PyTorch tensors as inputs."""

import pytest
import torch
from tiny_models import DEVICES

import reference
import repalign as ra
from repalign.compat.resi import ALL_MEASURES
from support import layers, near


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "int32"])
def test_tensors_are_read_exactly(device, dtype):
    x, y = (torch.tensor(8 * z).to(getattr(torch, dtype)).to(device) for z in layers((12, 6)))
    assert ra.cka(x, y) == near(reference.cka(x.double().cpu().numpy(), y.double().cpu().numpy()), 1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_a_tensor_with_grad_keeps_it(device):
    x, y = layers((12, 6))
    tensor = torch.tensor(x.T, requires_grad=True, device=device)
    assert ra.procrustes((2 * tensor).T, y) == near(reference.procrustes(x, y), 1e-8)
    assert tensor.requires_grad


def test_a_tuple_of_hidden_states_is_a_collection():
    states = layers((12, 12, 12))
    assert ra.pairwise(tuple(map(torch.tensor, states)))["cka"] == near(ra.pairwise(states)["cka"], 1e-12)


@pytest.mark.parametrize(
    ("make", "message"), [(torch.Tensor.to_sparse, "sparse"), (lambda t: t.to("meta"), "meta")]
)
def test_tensors_without_plain_values_are_refused(make, message):
    with pytest.raises(ra.InputError, match=message):
        ra.cka(make(torch.eye(9)), torch.eye(9))


def test_resis_pooling_is_pytorchs_adaptive_average():
    generator = torch.Generator().manual_seed(0)
    x, y = (
        torch.rand(shape, generator=generator, dtype=torch.float64) for shape in [(9, 3, 11, 4), (9, 5, 4, 7)]
    )
    rows = [torch.nn.AdaptiveAvgPool2d(4)(z).permute(0, 2, 3, 1).flatten(0, 2).numpy() for z in (x, y)]
    found = ALL_MEASURES["PermutationProcrustes"](x.requires_grad_(), y, "nchw")
    assert found == near(reference.permutation_procrustes(*rows), 1e-8)
