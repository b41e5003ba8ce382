"""Ranks sentences by how close they are in meaning to the first, with all-MiniLM-L6-v2.

    python examples/sentence_similarity.py [SENTENCE ...] [--model FILE --tokenizer FILE]

It needs pip install 'texelflow[onnx,examples]'. The model, of 90 MB, comes from Hugging Face.
"""

import argparse

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

import texelflow as tx

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "How do I speed up my model?",
    "The soup needs more salt.",
    "Ways to make a neural network run faster",
    "My model railway has a new bridge.",
]


def embed(model, tokenizer, sentences):
    """A vector of length 1 for each sentence: the mean of its tokens' vectors."""
    tokenizer.padding, tokenizer.truncation = Padding(), Truncation(256)
    encodings = tokenizer.compile().encode_batch(sentences)
    given = {
        "input_ids": np.array([each.ids for each in encodings]),
        "attention_mask": np.array([each.attention_mask for each in encodings]),
        "token_type_ids": np.array([each.type_ids for each in encodings]),
    }
    tokens = model({info.name: given[info.name] for info in model.inputs}, model.outputs[0].name)
    return tx.l2_normalize(tx.sum(tokens * given["attention_mask"][..., None], 1), -1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--model", help="a text encoder's .onnx file (default: fetch one)")
    parser.add_argument("--tokenizer", help="its tokenizer.json")
    parser.add_argument("--backend", help="see `texelflow backends`")
    options = parser.parse_args()
    if len(options.sentences) < 2 or bool(options.model) != bool(options.tokenizer):
        parser.error("give two sentences or more, and --model only together with --tokenizer")
    if options.backend:
        tx.set_backend(options.backend)
    model = tx.load_model(options.model or hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    words = options.tokenizer or hf_hub_download(REPOSITORY, "tokenizer.json")
    vectors = embed(model, Tokenizer.from_file(words), options.sentences)
    scores = (vectors[1:] @ vectors[0]).tolist()
    print(options.sentences[0])
    for score, sentence in sorted(zip(scores, options.sentences[1:], strict=True), reverse=True):
        print(f"  {score:5.2f}  {sentence}")


if __name__ == "__main__":
    main()
