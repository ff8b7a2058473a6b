"""Time tfr.transform on one row at a time: python transform.py FOLDER ROWS.json

The rows are the dataset's first. An image is named by its path from the file of rows.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from statistics import median

import tfr

folder, file = map(Path, sys.argv[1:])
rows = json.loads(file.read_text())
for row in (row for row in rows if "image" in row):
    row["image"] = (file.parent / row["image"]).read_bytes()
defaults = dict.fromkeys(json.loads(next(folder.glob("*.manifest.json")).read_text())["missing"], -1)
prepare, seconds, found = tfr.transform(folder, defaults=defaults), [], []
for row in rows:
    started = time.perf_counter()
    found.append(prepare([row]))
    seconds.append(time.perf_counter() - started)
with ThreadPoolExecutor(8) as pool:
    found += pool.map(lambda row: prepare([row]), rows)
stored = list(islice(tfr.batches(folder, 1, defaults=defaults), len(rows))) * 2
got, expected = (
    [{name: array.tolist() for name, array in b.items()} for b in both] for both in (found, stored)
)
print(json.dumps({"median": median(seconds), "most": max(seconds), "right": got == expected}))
