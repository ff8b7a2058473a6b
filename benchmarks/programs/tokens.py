"""Tokenise a JSON Lines file without tfr: `tokens.py WAY TOKENIZER FILE LENGTH PROCESSES`."""

import multiprocessing
import os
import sys
from functools import cache, partial
from itertools import chain

import tokenizers

END = "<|endoftext|>"


@cache
def load(path):
    tokenizers.set_max_threads(1)
    return tokenizers.Tokenizer.from_file(path).compile()


def alone(tokenizer, file, length, processes):
    """The floor: parse and tokenise, look at no id, and write nothing."""
    load(tokenizer)
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        print(sum(pool.map(partial(count_tokens, tokenizer, file, processes), range(processes))))


def count_tokens(tokenizer, file, parts, part):
    import msgspec

    start, end = (os.path.getsize(file) * n // parts for n in (part, part + 1))
    tokens = 0
    with open(file, "rb") as lines:
        lines.seek(start)
        start += len(lines.readline()) if start else 0
        while start <= end and (block := lines.readlines(min(1 << 20, end - start + 1))):
            texts = [row["text"] for row in msgspec.json.Decoder().decode_lines(b"".join(block))]
            tokens += sum(map(len, load(tokenizer).encode_batch(texts)))
            start += sum(map(len, block))
    return tokens


def datasets(tokenizer, file, length, processes):
    """Two calls of `map`, which leave Arrow files: ids alone, uncompressed, less each batch's remainder."""
    import datasets

    def tokenise(texts):
        end = load(tokenizer).token_to_id(END)
        return {"input_ids": [[*encoding.ids, end] for encoding in load(tokenizer).encode_batch(texts)]}

    def group(documents):
        ids = list(chain.from_iterable(documents))
        return {"input_ids": [ids[at : at + length] for at in range(0, len(ids) - length + 1, length)]}

    data = datasets.Dataset.from_json(file, cache_dir="cache")
    keys = {"batched": True, "num_proc": processes}
    data = data.map(tokenise, input_columns="text", remove_columns="text", **keys)
    print(len(data.map(group, input_columns="input_ids", **keys)))


if __name__ == "__main__":
    way, tokenizer, file, length, processes = sys.argv[1:]
    {"alone": alone, "datasets": datasets}[way](tokenizer, file, int(length), int(processes))
