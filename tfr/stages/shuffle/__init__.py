"""Put rows into their splits and their final order, with an external sort.

`splits.py` gives each record a split, and `keys.py` a sort key. `scatter.py` writes the records to sorted
temporary files, called spill files (`spill.py`). The shard tasks then merge ranges of keys from those.
"""
