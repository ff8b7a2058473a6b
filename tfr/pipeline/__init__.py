"""Run a conversion from start to end: plan the shards, run the tasks, and publish the result.

Start at `api.py`. It builds a `Conversion`, which holds the steps that all runs share, and hands it to
`replace.py` (a normal run), `append.py` (--append) or `upload.py` (--only-upload).
"""
