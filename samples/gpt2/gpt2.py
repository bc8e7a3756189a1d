"""Continues a prompt with GPT-2. This file moves arrays; gpt2.kdsl does all the arithmetic."""

import argparse
import json
import random
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import kdsl
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

Array = np.ndarray[Any, Any]
FILES = ["config.json", "model.safetensors", "tokenizer.json"]


class Model:
    """The weights in a folder, and the keys and values of the tokens seen so far."""

    def __init__(self, folder: Path, int8: bool = False) -> None:
        self.ops = kdsl.load(Path(__file__).with_suffix(".kdsl"))
        self.config = json.loads((folder / "config.json").read_text())
        saved = load_file(folder / "model.safetensors").items()
        self.weights = {k.removeprefix("transformer."): np.asarray(v, np.float32) for k, v in saved}
        self.linear = self.ops.linear_int8 if int8 else self.ops.linear

        def layer(matrix: Array, bias: Array) -> tuple[Array, ...]:
            return (*self.ops.quantize(matrix), bias) if int8 else (matrix, bias)

        head = words = self.weights["wte.weight"]
        if int8:
            gain, bias = self.weights["ln_f.weight"], self.weights["ln_f.bias"]
            head, gain, bias = self.ops.standardized(words, gain, bias)
            self.weights["ln_f.weight"], self.weights["ln_f.bias"] = gain, bias
        self.layers = {"logits": layer(head, np.zeros(len(words), np.float32))}
        products = [k for k in self.weights if ".c_" in k and k.endswith(".weight")]
        for name in (k.removesuffix(".weight") for k in products):
            matrix = self.ops.transposed(self.weights.pop(f"{name}.weight"))
            self.layers[name] = layer(matrix, self.weights[f"{name}.bias"])
        depth, heads, self.context = (self.config[k] for k in ("n_layer", "n_head", "n_positions"))
        self.cache = np.zeros((depth, 2, heads, self.context, words.shape[1] // heads), np.float32)

    def norm(self, x: Array, name: str) -> Any:
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.ops.norm(x, gain, bias, self.config["layer_norm_epsilon"])

    def logits(self, tokens: Sequence[int], start: int, last: int = 1) -> Any:
        """Takes in tokens from position `start` on, and predicts what follows the `last` few."""
        ops, linear, layers, weights = self.ops, self.linear, self.layers, self.weights
        ids = np.array(tokens, np.int64)
        x = ops.embed(ids, start, weights["wte.weight"], weights["wpe.weight"])
        for i, (keys, values) in enumerate(self.cache):
            qkv = linear(self.norm(x, f"h.{i}.ln_1"), *layers[f"h.{i}.attn.c_attn"])
            ops.add(x, linear(ops.attend(qkv, start, keys, values), *layers[f"h.{i}.attn.c_proj"]))
            hidden = linear(self.norm(x, f"h.{i}.ln_2"), *layers[f"h.{i}.mlp.c_fc"])
            ops.gelu(hidden)
            ops.add(x, linear(hidden, *layers[f"h.{i}.mlp.c_proj"]))
        return linear(self.norm(x[-last:], "ln_f"), *layers["logits"])

    def generate(
        self, prompt: Sequence[int], count: int, temperature: float = 0, top: int = 50
    ) -> Iterator[int]:
        start, tokens = 0, prompt
        for _ in range(min(count, self.context + 1 - len(prompt))):
            (logits,) = self.logits(tokens, start)
            token = int(self.ops.sample(logits, temperature, top, random.random()))
            yield token
            start, tokens = start + len(tokens), [token]


def find_model(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    paths = [Path(hf_hub_download(name, file)) for file in FILES]
    return paths[0].parent


def main() -> None:
    parser = argparse.ArgumentParser(description="Continues a prompt with GPT-2.")
    parser.add_argument("prompt")
    parser.add_argument(
        "--model", default="openai-community/gpt2", help="a folder, or a name on Hugging Face"
    )
    parser.add_argument("--tokens", type=int, default=64, help="the most to generate")
    parser.add_argument(
        "--temperature", type=float, default=0.8, help="0 picks the likeliest token"
    )
    parser.add_argument("--top-k", type=int, default=50, help="how many tokens to draw among")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--int8", action="store_true", help="quantize the weights")
    options = parser.parse_args()
    if not options.temperature >= 0:
        parser.error("the temperature cannot be negative")
    if options.top_k < 1:
        parser.error("--top-k must be at least 1")
    try:
        folder = find_model(options.model)
    except (OSError, ValueError) as error:
        parser.error(f"{options.model} is no folder, and could not be downloaded: {error}")
    if missing := [file for file in FILES if not (folder / file).exists()]:
        parser.error(f"{folder} lacks {', '.join(missing)}")

    model, tokenizer = Model(folder, options.int8), Tokenizer.from_file(str(folder / FILES[2]))
    end = model.config["eos_token_id"]
    prompt = tokenizer.encode(options.prompt).ids or [end]
    if len(prompt) > model.context:
        parser.error(f"the prompt has {len(prompt)} tokens, and the model takes {model.context}")
    random.seed(options.seed)
    stream = DecodeStream(skip_special_tokens=True)  # A character may span several tokens.
    sys.stdout.write(options.prompt)
    for token in model.generate(prompt, options.tokens, options.temperature, options.top_k):
        if token == end:
            break
        print(stream.step(tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
