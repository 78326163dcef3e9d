"""Runs a BERT or MPNet sentence encoder in numpy. PyTorch would add gigabytes to every install for this alone."""

import json
import threading
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer, Truncation

from selfmod.core.errors import ModelError
from selfmod.models.download import locate

MAX_TOKENS = 256
BATCH_TOKENS = 1024

Floats: TypeAlias = NDArray[np.float32]

_FILES = ("config.json", "tokenizer.json", "model.safetensors")
# The weights of a layer's attention: query, key, value, output and norm.
_ATTENTION = {
    "bert": ("self.query", "self.key", "self.value", "output.dense", "output.LayerNorm"),
    "mpnet": ("attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm"),
}
_turn = threading.Lock()


def encode(source: str, texts: list[str]) -> list[list[float]]:
    """The mean of each text's token vectors. `source` is a Hugging Face id or a folder."""
    with _turn:  # One call already takes every core.
        return _open(source).encode(texts)


@lru_cache(maxsize=2)
def _open(source: str) -> "_Encoder":
    return _Encoder(locate(source, _FILES, _FILES, lambda text: None))


class _Encoder:
    def __init__(self, folder: Path) -> None:
        self._config = json.loads((folder / "config.json").read_bytes())
        self._kind = self._config.get("model_type")
        if self._kind not in _ATTENTION or self._config.get("hidden_act") != "gelu":
            raise ModelError(f"{folder} is neither a BERT nor an MPNet model.")
        tokenizer = Tokenizer.from_file(folder / "tokenizer.json")
        tokenizer.truncation, tokenizer.padding = Truncation(max_length=MAX_TOKENS), None
        self._tokenizer = tokenizer.compile()
        self._weights: dict[str, Floats] = load_file(folder / "model.safetensors")

    def encode(self, texts: list[str]) -> list[list[float]]:
        """Texts of one length go together, so none needs padding."""
        ids = [self._tokenizer.encode(text[: 20 * MAX_TOKENS]).ids for text in texts]
        by_length, vectors = defaultdict(list), dict[int, list[float]]()
        for place, tokens in enumerate(ids):
            by_length[len(tokens)].append(place)
        for length, places in by_length.items():
            for start in range(0, len(places), size := BATCH_TOKENS // length):
                batch = places[start : start + size]
                vectors.update(
                    zip(batch, self._forward(np.array([ids[n] for n in batch])).tolist(), strict=True)
                )
        return [vectors[place] for place in range(len(texts))]

    def _forward(self, ids: NDArray[np.int64]) -> Floats:
        weights, (count, length), heads = self._weights, ids.shape, self._config["num_attention_heads"]
        x, positions = (
            weights["embeddings.word_embeddings.weight"][ids],
            weights["embeddings.position_embeddings.weight"],
        )
        if self._kind == "mpnet":
            x += positions[self._config["pad_token_id"] + 1 :][:length]
            bias = weights["encoder.relative_attention_bias.weight"][_distance_buckets(length)].transpose(
                2, 0, 1
            )
        else:
            x += positions[:length] + weights["embeddings.token_type_embeddings.weight"][0]
            bias = np.zeros(1, np.float32)
        x = self._norm("embeddings.LayerNorm", x.reshape(count * length, -1))
        for layer in (f"encoder.layer.{n}" for n in range(self._config["num_hidden_layers"])):
            *inputs, output, norm = (f"{layer}.attention.{name}" for name in _ATTENTION[self._kind])
            q, k, v = (
                self._dense(name, x).reshape(count, length, heads, -1).swapaxes(1, 2) for name in inputs
            )
            scores = q @ k.swapaxes(2, 3) * q.shape[-1] ** -0.5 + bias
            shares = np.exp(scores - scores.max(-1, keepdims=True))
            attended = (shares / shares.sum(-1, keepdims=True)) @ v
            x = self._norm(norm, x + self._dense(output, attended.swapaxes(1, 2).reshape(x.shape)))
            wide = self._dense(f"{layer}.intermediate.dense", x)
            wide *= 0.5 + 0.5 * np.tanh(wide * (0.7978846 + 0.0356774 * wide * wide))  # GELU
            x = self._norm(f"{layer}.output.LayerNorm", x + self._dense(f"{layer}.output.dense", wide))
        return np.asarray(x.reshape(count, length, -1).mean(1))

    def _dense(self, name: str, x: Floats) -> Floats:
        return np.asarray(x @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"])

    def _norm(self, name: str, x: Floats) -> Floats:
        scaled = (x - x.mean(-1, keepdims=True)) / np.sqrt(
            x.var(-1, keepdims=True) + self._config["layer_norm_eps"]
        )
        return np.asarray(scaled * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"])


def _distance_buckets(length: int) -> NDArray[np.int64]:
    """MPNet has 16 for each direction: one for each distance below 8, then two for each doubling."""
    ahead = np.arange(length) - np.arange(length)[:, None]
    distance = abs(ahead)
    far = np.minimum(2 + (2 * np.log2(np.maximum(distance, 8))).astype(np.int64), 15)
    return np.asarray(np.where(distance < 8, distance, far) + 16 * (ahead > 0))
