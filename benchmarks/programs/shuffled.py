"""python shuffled.py FOLDER FILE: load a shuffled epoch, and write its rows to FILE, or -1 if any repeat."""

import sys
from pathlib import Path

import tfr


def main(folder: str, file: str) -> None:
    ids = [
        id for batch in tfr.load(folder, batch_size=32, shuffle=True) for id in batch["id"].numpy().tolist()
    ]
    Path(file).write_text(str(len(ids) if len(set(ids)) == len(ids) else -1))


if __name__ == "__main__":
    main(*sys.argv[1:])
