"""Compare every layer of BERT with every layer of distilgpt2, on sentences from text files.

    python examples/bert_vs_distilgpt2.py sentences.txt --picture layers.png

A file has one sentence a line, or is a fortune file, whose entries lie between lines of "%".
This needs PyTorch, transformers and matplotlib, and downloads the two models.
"""

import argparse
import random
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import matplotlib.pyplot as plt
import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModel, AutoTokenizer

import repalign as ra

Layers: TypeAlias = dict[str, NDArray[np.float32]]

MODELS = {"bert": "google-bert/bert-base-uncased", "distilgpt2": "distilbert/distilgpt2"}
MEASURES = ["cka", "procrustes", "gulp", "mutual_knn"]
BATCH = 32
DEMO_ROWS, DEMO_COMPONENTS = 500, 96


@contextmanager
def timed(step: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{step}: {time.perf_counter() - start:.1f} s", flush=True)


def read_sentences(paths: list[Path], count: int) -> list[str]:
    """A seeded choice among the distinct entries of 5 to 40 words."""
    entries = []
    for path in paths:
        text = path.read_text(encoding="utf-8-sig")
        fortunes = re.split(r"^%$", text, flags=re.MULTILINE)
        # A fortune may end with the name of its author, after two dashes.
        entries += (
            [re.split(r"\n\s+--", entry)[0] for entry in fortunes] if fortunes[1:] else text.splitlines()
        )
    sentences = sorted({" ".join(words) for words in map(str.split, entries) if 5 <= len(words) <= 40})
    if len(sentences) < count:
        raise SystemExit(
            f"The files hold {len(sentences)} sentences of 5 to 40 words, not {count}: see --count."
        )
    return random.Random(0).sample(sentences, count)


@torch.inference_mode()
def mean_hidden_states(name: str, sentences: list[str]) -> Layers:
    """For each layer, from the embeddings up, the mean over each sentence's tokens."""
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name).eval()
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    # Sentences of like length share a batch, which saves most of the padding.
    order, batches = np.argsort([len(sentence) for sentence in sentences], kind="stable"), []
    for start in range(0, len(order), BATCH):
        texts = [sentences[i] for i in order[start : start + BATCH]]
        tokens = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        states = torch.stack(model(**tokens, output_hidden_states=True).hidden_states)
        mask = tokens["attention_mask"].unsqueeze(-1)
        batches.append((states * mask).sum(dim=2) / mask.sum(dim=1))
    pooled = torch.cat(batches, dim=1).numpy()
    return {str(depth): layer[np.argsort(order)] for depth, layer in enumerate(pooled)}


def compare(bert: Layers, gpt2: Layers, title: str, preprocess: str | None) -> ra.Scores:
    with timed(f"\n{title}: {len(bert)}×{len(gpt2)} layers under {len(MEASURES)} measures"):
        scores = ra.pairwise({"bert": bert}, {"distilgpt2": gpt2}, MEASURES, preprocess=preprocess)
    # best_match goes by rows, so the other direction needs the transposed grid.
    for key in scores:
        turned = ra.Scores.from_matrix(scores[key].T, key, gpt2, bert)
        of_bert = [str(match).removeprefix("distilgpt2/") for match in scores.best_match(key).values()]
        print(f"  {key:11} best for each BERT layer: {' '.join(of_bert)}", end="; ")
        print("for each distilgpt2 layer:", *turned.best_match().values())
    return scores


def draw(grids: dict[str, ra.Scores], path: Path) -> None:
    figure = plt.figure(figsize=(12, 3.8 * len(grids)), layout="constrained")
    for line, (title, scores) in zip(figure.subfigures(len(grids)), grids.items(), strict=True):
        line.suptitle(title, fontweight="bold")
        scores.plot(ax=line.subplots(1, len(scores)))
    figure.savefig(path, dpi=110)


def demo_sample(layer: NDArray[np.float32]) -> NDArray[np.float16]:
    """The first rows, standardised, on their leading principal components."""
    rows = layer[:DEMO_ROWS].astype(np.float64)
    u, s, _ = np.linalg.svd((rows - rows.mean(axis=0)) / rows.std(axis=0), full_matrices=False)
    return np.asarray((u * s)[:, :DEMO_COMPONENTS], dtype=np.float16)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("texts", nargs="+", type=Path, help="UTF-8 text files")
    parser.add_argument("--count", type=int, default=2000, help="the number of sentences (2000)")
    parser.add_argument("--picture", type=Path, default=Path("layers.png"), help="the heatmaps (layers.png)")
    parser.add_argument("--activations", type=Path, metavar="FOLDER", help="save the hidden states here")
    parser.add_argument(
        "--demo", type=Path, metavar="FOLDER", help="save the sample for `repalign demo` here"
    )
    arguments = parser.parse_args()

    sentences, models = read_sentences(arguments.texts, arguments.count), {}
    for label, name in MODELS.items():
        with timed(f"Running {name} on {len(sentences)} sentences"):
            models[label] = mean_hidden_states(name, sentences)
        for folder, prepare in [(arguments.activations, np.asarray), (arguments.demo, demo_sample)]:
            if folder is not None:
                folder.mkdir(parents=True, exist_ok=True)
                np.savez(folder / label, **{depth: prepare(layer) for depth, layer in models[label].items()})

    steps = {"Raw": None, "Standardised": "standardize"}
    grids = {
        title: compare(models["bert"], models["distilgpt2"], title, step) for title, step in steps.items()
    }
    draw(grids, arguments.picture)
    print(f"\nWrote {arguments.picture}")


if __name__ == "__main__":
    main()
