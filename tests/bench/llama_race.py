"""Races samples/llama against llama.cpp on the same GGUF files and threads."""

import ctypes
import json
import sys
import time
from pathlib import Path

import kdsl
import numpy as np
from native import HERE, PEERS, c_library

ROOT = HERE.parents[1]
sys.path.insert(0, str(ROOT / "samples/llama"))
import llama  # noqa: E402

PROMPT, OPENING, DECODED, ROUNDS, WINDOWS, CONTEXT = 512, 16, 64, 4, 4, 1024


def peer_library():
    source = PEERS / "llama.cpp"
    built = source / "build/bin"
    flags = [f"-I{source}/include", f"-I{source}/ggml/include", f"-L{built}", f"-Wl,-rpath,{built}"]
    library = c_library("llama_peer.cpp", *flags, "-lllama", "-lstdc++")
    library.peer_open.restype = library.peer_logits.restype = ctypes.c_void_p
    return library


class Peer:
    """llama.cpp, with the interface of `llama.Model`."""

    def __init__(self, path, words, flash_attention):
        self.library, self.words = peer_library(), words
        settings = CONTEXT, kdsl.get_num_threads(), flash_attention
        self.state = ctypes.c_void_p(self.library.peer_open(bytes(path), *settings))
        if not self.state:
            sys.exit(f"llama.cpp cannot load {path}")

    def encode(self, text):
        text = text.encode()
        ids = (ctypes.c_int * len(text))()
        return ids[: self.library.peer_tokenize(self.state, text, len(text), ids, len(ids))]

    def logits(self, tokens, start, last=1):
        ids = (ctypes.c_int * len(tokens))(*tokens)
        address = self.library.peer_logits(self.state, ids, len(tokens), start, last)
        if not address:
            sys.exit("llama.cpp failed")
        return (ctypes.c_float * self.words * last).from_address(address)


def loss(model, tokens, singles):
    """The mean loss on a text, which goes in as a prompt but for the last `singles` tokens."""
    count = len(tokens) - 1 - singles
    steps = [np.array(model.logits(tokens[:count], 0, count))]
    steps += [np.array(model.logits([tokens[i]], i)) for i in range(count, count + singles)]
    logits = np.concatenate(steps)
    logits -= logits.max(1, keepdims=True)
    return np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(logits)), tokens[1:]])


def perplexity(model, tokens):
    """Rounding alone moves that of one window by half a percent, so there are several."""
    windows = [tokens[i * PROMPT : (i + 1) * PROMPT] for i in range(WINDOWS)]
    return float(np.exp(np.mean([loss(model, window, DECODED) for window in windows])))


def seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def time_model(model, tokens):
    """Seconds for the long prompt, and for each token after a short one."""
    time.sleep(0.05)
    prompt = seconds(model.logits, tokens[:PROMPT], 0)
    steps = [seconds(model.logits, [tokens[i]], i) for i in range(OPENING, OPENING + DECODED)]
    return prompt, np.median(steps)


def time_reading(size):
    """Seconds to do nothing but read as many bytes, over and over, in the fastest known way."""
    time.sleep(0.05)
    floats = llama.aligned_zeros((size >> 20 << 18,), np.float32)
    floats += 1
    start = ctypes.c_void_p(floats.ctypes.data)
    limits, arguments = c_library("limits.c"), (start, start, ctypes.c_int64(len(floats)))
    ways = limits.read_in_order, limits.read_four_streams
    best = min(np.median([seconds(way, *arguments) for _ in range(16)]) for way in ways)
    return best * size / floats.nbytes


def race(name, format):
    """Yields what was measured, its goal, and whether that is met."""
    path = llama.find_file(name, format)
    file = llama.ModelFile(path)
    vocabulary, model = llama.Vocabulary(file), llama.Model(file, CONTEXT)
    words = len(file.fields["tokenizer.ggml.tokens"])
    peers = {flash: Peer(path, words, flash) for flash in (False, True)}
    text = (HERE / "passage.txt").read_text() + (HERE / "manual.txt").read_text()
    tokens = vocabulary.encode(text)
    if tokens != peers[True].encode(text):
        sys.exit("kdsl and llama.cpp cut the text into different tokens")

    print(f"  {format}: perplexity", flush=True)
    ours, theirs = perplexity(model, tokens), perplexity(peers[True], tokens)
    found = f"{ours / theirs - 1:+.2%} ({ours:.2f} against {theirs:.2f})"
    yield f"{format} perplexity", found, "within 1%", abs(ours / theirs - 1) <= 0.01

    size = sum(matrix.nbytes for matrix in model.matrices)
    own, other, reading = [], [], []
    for number in range(ROUNDS):
        print(f"  {format}: timing, round {number + 1} of {ROUNDS}", flush=True)
        own.append(time_model(model, tokens))
        reading.append(time_reading(size))
        other += [time_model(peer, tokens) for peer in peers.values()]
    (prompt, step), (peer_prompt, peer_step) = np.min(own, 0).tolist(), np.min(other, 0).tolist()

    ratio = peer_prompt / prompt
    found = f"{ratio:.2f}x ({PROMPT / prompt:.0f} against {PROMPT / peer_prompt:.0f} tokens/s)"
    yield f"{format} prompt of {PROMPT} tokens", found, "2x or more", ratio >= 2
    ratio, least = peer_step / step, float(min(reading))
    found = f"{ratio:.2f}x ({1 / step:.0f} against {1 / peer_step:.0f} tokens/s), "
    found += f"{least / step:.0%} of {size / least / 1e9:.1f} GB/s"
    yield f"{format} decoding", found, "1.2x, or 90%", ratio >= 1.2 or least / step >= 0.9


def main(output, name):
    name = name or llama.DEFAULT_MODEL
    if Path(name).is_file():
        sys.exit("--model takes a folder or a name, which the benchmark converts to each format")
    try:
        rows = [row for format in ("Q8_0", "Q4_0") for row in race(name, format)]
    except llama.ModelError as error:
        sys.exit(str(error))
    Path(output).write_text(json.dumps(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
