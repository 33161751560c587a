"""Reading what torch.save wrote, and computing in a DataLoader's workers."""

import os

import ml_dtypes
import numpy as np
import pytest
import torch

import reference
import repalign as ra
from support import Trap, assert_holds, layers, near

A, B = layers((4, 6), dtype=np.float32)


@pytest.mark.parametrize("is_zip", [True, False])
def test_tensors_come_in_their_stored_order_with_bfloat16_exact(is_zip, tmp_path):
    saved = {"layer10": torch.tensor(A, requires_grad=True), "layer2": torch.tensor(B).bfloat16()}
    torch.save(saved, tmp_path / "m.pt", _use_new_zipfile_serialization=is_zip)
    rounded = B.astype(ml_dtypes.bfloat16)
    assert_holds(ra.load(tmp_path / "m.pt"), {"layer10": A, "layer2": rounded})
    expected = reference.cka(A.astype(float), rounded.astype(float))
    assert ra.pairwise(ra.load(tmp_path / "m.pt"))["cka"][0, 1] == near(expected, 1e-5)


def test_a_bare_tensor_and_nested_ones(tmp_path):
    torch.save(torch.tensor(A), tmp_path / "m.pt")
    assert_holds(ra.load(tmp_path / "m.pt"), {"m": A})
    saved = {"states": (torch.tensor(A), torch.tensor(B)), "labels": torch.arange(60), "texts": ["a", "b"]}
    torch.save(saved, tmp_path / "m.pt")
    with pytest.warns(ra.ReliabilityWarning, match="skipped 'labels', 'texts'"):
        assert_holds(ra.load(tmp_path / "m.pt"), {"states/0": A, "states/1": B})


def test_a_pickle_is_refused_and_never_run(tmp_path):
    torch.save({"x": Trap(tmp_path / "ran")}, tmp_path / "m.pt")
    with pytest.raises(ra.InputError, match="could run any code"):
        ra.load(tmp_path / "m.pt")
    assert not (tmp_path / "ran").exists()


def test_an_older_pytorch_is_not_trusted(tmp_path, monkeypatch):
    torch.save(torch.tensor(A), tmp_path / "m.pt")
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.9.1"))
    with pytest.raises(ra.InputError, match=r"before version 2\.10"):
        ra.load(tmp_path / "m.pt")


@pytest.mark.parametrize("kept", [3, 100, 1500])
def test_a_cut_off_file_is_named(kept, tmp_path):
    torch.save(torch.tensor(A), tmp_path / "m.pt")
    os.truncate(tmp_path / "m.pt", kept)
    with pytest.raises(ra.InputError, match=r"cannot read .*m\.pt"):
        ra.load(tmp_path / "m.pt")


def test_an_absurd_size_is_refused(tmp_path):
    torch.save(torch.zeros(1, 1).expand(10**9, 10**5), tmp_path / "m.pt")
    with pytest.raises(ra.InputError, match="would take 400 TB"):
        ra.load(tmp_path / "m.pt")


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_forked_workers_can_compute_after_their_parent_has():
    x, *ys = layers([30] * 5, rows=900)
    shared = ra.Representation(x)
    expected = [ra.cka(shared, y, kernel="rbf") for y in ys]
    loader = torch.utils.data.DataLoader(
        ys,
        num_workers=2,
        multiprocessing_context="fork",
        timeout=60,
        collate_fn=lambda batch: ra.cka(shared, batch[0], kernel="rbf"),
    )
    assert list(loader) == expected
