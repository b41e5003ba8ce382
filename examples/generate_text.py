"""Continues a text with a decoder, whose cache of keys and values stays on the device.

    python examples/generate_text.py model.onnx tokenizer.json "Once upon a time" [--tokens 30]

It needs pip install 'texelflow[onnx,examples]', and a decoder that was exported with its cache, as
by `optimum-cli export onnx --model distilbert/distilgpt2 FOLDER`. The model gives the logits and
then the new cache, in the order in which it takes the old one.
"""

import argparse
import itertools

import numpy as np
from tokenizers import Tokenizer

import texelflow as tx

ENDS = ("<|endoftext|>", "<|im_end|>", "</s>")


def generate(model, ids):
    """Yields the likeliest next token, for ever. Only that number is read back."""
    cache = {
        name: np.zeros([1, *(n or 0 for n in shape[1:])], dtype)
        for name, shape, dtype in model.inputs
        if len(shape) == 4
    }
    seen = 0
    while True:
        known = cache | {
            "input_ids": np.array([ids]),
            "attention_mask": np.ones((1, seen + len(ids)), int),
            "position_ids": np.arange(seen, seen + len(ids))[None],
            "use_cache_branch": np.array([seen > 0]),
        }
        logits, *kept = model({info.name: known[info.name] for info in model.inputs}).values()
        cache, seen = dict(zip(cache, kept, strict=True)), seen + len(ids)
        ids = [tx.argmax(logits[0, -1]).item()]
        yield ids[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="the decoder's .onnx file")
    parser.add_argument("tokenizer", help="its tokenizer.json")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=30, help="the most that are added")
    parser.add_argument("--backend", help="see `texelflow backends`")
    options = parser.parse_args()
    if options.backend:
        tx.set_backend(options.backend)
    tokenizer = Tokenizer.from_file(options.tokenizer).compile()
    if not (ids := tokenizer.encode(options.prompt).ids):
        parser.error("the prompt is empty")
    tokens, text = generate(tx.load_model(options.model), ids), tokenizer.decode_stream(ids)
    print(options.prompt, end="", flush=True)
    for token in itertools.islice(tokens, options.tokens):
        if tokenizer.id_to_token(token) in ENDS:
            break
        # A character may take several tokens, and is shown once it is whole.
        print(text.step(token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
