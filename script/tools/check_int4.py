"""Judge the rounding on trained weights, which the seeded stand-in cannot do.

Hugging Face's SmolLM2-135M (Apache-2.0, 270 MB) has the layers of VibeVoice's stacks, so it runs
through the same network code and kernels. Its next-token predictions in int4 must be at least as
close to the original's as they are with llama.cpp's Q4_0 rounding. For Q4_0, only the weights are
rounded, and the arithmetic is float32. Since int4 keeps the queries, keys and values in 8 bits,
Q4_0 is also shown with those in Q8_0, which makes it larger than int4.
"""

import argparse
import asyncio
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

import numpy as np
from gguf import GGMLQuantizationType, quants

from wyoming_vibevoice.files.download import fetch
from wyoming_vibevoice.files.remote import RemoteFile
from wyoming_vibevoice.machine import default_threads
from wyoming_vibevoice.model.backends.cpu.backend import CpuBackend
from wyoming_vibevoice.model.backends.cpu.targets import usable_targets
from wyoming_vibevoice.model.loading.checkpoint import Checkpoint
from wyoming_vibevoice.model.loading.tokenizer import Tokenizer
from wyoming_vibevoice.model.network.backend import Span
from wyoming_vibevoice.model.network.config import StackConfig
from wyoming_vibevoice.model.network.stored import Floats, Stored, widened
from wyoming_vibevoice.model.network.transformer import Stack
from wyoming_vibevoice.model.network.weights import Weights

ROOT = Path(__file__).parents[2]
SOURCE = "https://huggingface.co/HuggingFaceTB/SmolLM2-135M/resolve/main"
FILES = {
    "model.safetensors": (
        "sha256:80521b40281d6ce74e35c9282c22539e75aa0ac8578892b2a59955ef78d55da1",
        269_060_552,
    ),
    "tokenizer.json": (
        "sha256:9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c",
        2_104_556,
    ),
}
CONFIG = StackConfig(30, 576, 1536, heads=9, kv_heads=3, norm_eps=1e-5, rope_theta=1e5)
VOCABULARY = 49_152
PASSAGE_TOKENS = 256


class Closeness(NamedTuple):
    divergence: float  # Kullback-Leibler, from the original's prediction, in nats
    same_choice: float  # the share of places where the likeliest token is the original's
    perplexity: float  # of the text


class LlamaCheckpoint(Checkpoint):
    """Llama's layers are Qwen2's without the biases."""

    rounding = ""

    def claim(self, name: str, shape: tuple[int, ...]) -> Callable[[], Stored]:
        if name.endswith(".bias"):
            return lambda: np.zeros(shape, np.float32)
        read, kind = super().claim(name, shape), GGMLQuantizationType.Q4_0
        if self.rounding == "Q4_0+Q8_0" and name.split(".")[-2] in ("q_proj", "k_proj", "v_proj"):
            kind = GGMLQuantizationType.Q8_0
        if self.rounding.startswith("Q4_0") and name.endswith("_proj.weight"):
            return lambda: quants.dequantize(quants.quantize(widened(read()), kind), kind)
        return read


def download(folder: Path) -> None:
    files = [RemoteFile(f"{SOURCE}/{name}", folder / name, *pin) for name, pin in FILES.items()]
    asyncio.run(fetch(files))


def passages(folder: Path, count: int) -> list[list[int]]:
    """In turns from this project's sample replies and from Python's own manual."""
    lines = (ROOT / "tests/data/text/spoken-en.jsonl").read_text(encoding="utf-8").splitlines()
    replies = "\n".join(json.loads(line)["text"] for line in lines)
    manual = " ".join(" ".join(topics[name] for name in ("objects", "execmodel", "naming")).split())
    texts = list(map(Tokenizer(folder / "tokenizer.json", VOCABULARY), (replies, manual)))
    return [texts[n % 2][n // 2 * PASSAGE_TOKENS :][:PASSAGE_TOKENS] for n in range(count)]


def predictions(folder: Path, rounding: str, texts: list[list[int]]) -> Iterator[Floats]:
    """For each text, the logarithm of every token's probability at each place."""
    file = LlamaCheckpoint(folder / "model.safetensors")
    file.rounding = rounding
    precision = "float32" if rounding.startswith("Q4_0") else rounding
    backend = CpuBackend(usable_targets()[0], precision, default_threads())
    model = Weights(file, backend, precision) / "model"
    stack, shape = Stack(model, CONFIG), (VOCABULARY, CONFIG.width)
    norm = model.norm("norm", CONFIG.width, CONFIG.norm_eps)
    output = model.at_least("float32").linear(CONFIG.width, {"embed_tokens": VOCABULARY}, norm=norm)
    embeddings = file.claim_rows("model.embed_tokens.weight", shape)
    for tokens in texts:
        caches = backend.new_caches(CONFIG, 1, len(tokens))
        span = Span(np.zeros(1, int), np.arange(len(tokens))[None])
        rows = widened(embeddings(np.array(tokens)))
        logits = output(stack(rows, caches, [span], len(tokens)))
        logits -= logits.max(axis=1, keepdims=True)
        yield logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def compare(folder: Path, count: int) -> dict[str, Closeness]:
    texts, results = passages(folder, count), {}
    original = list(predictions(folder, "float32", texts))
    for rounding in ("float32", "int8", "int4", "Q4_0", "Q4_0+Q8_0"):
        got = original if rounding == "float32" else predictions(folder, rounding, texts)
        divergence, same, surprise = np.mean(list(map(_scores, texts, original, got)), axis=0)
        results[rounding] = Closeness(divergence, same, np.exp(surprise))
    return results


def _scores(tokens: list[int], wanted: Floats, got: Floats) -> tuple[float, float, float]:
    return (
        (np.exp(wanted) * (wanted - got)).sum(axis=1).mean(),
        (wanted.argmax(axis=1) == got.argmax(axis=1)).mean(),
        -got[np.arange(len(tokens) - 1), tokens[1:]].mean(),
    )


def main() -> int:
    parser = argparse.ArgumentParser("script/check-int4", description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / ".venv" / "smollm2")
    parser.add_argument("--passages", type=int, default=16, choices=range(2, 17))
    options = parser.parse_args()
    download(options.folder)
    results = compare(options.folder, options.passages)
    for rounding, (divergence, same, perplexity) in results.items():
        print(
            f"{rounding:<9} divergence {divergence:.4f}, the same likeliest token {same:6.1%}, "
            f"perplexity {perplexity:.2f}"
        )
    ours, theirs = results["int4"], results["Q4_0"]
    return int(ours.divergence > theirs.divergence or ours.same_choice < theirs.same_choice)


if __name__ == "__main__":
    sys.exit(main())
