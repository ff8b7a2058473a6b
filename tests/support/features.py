"""Random groups of features, with the Examples that TensorFlow makes of them."""

import pyarrow as pa
import tensorflow as tf
from hypothesis import strategies as st

from tfr.batch import Features

EDGES = [0, -1, 127, 128, 16383, 16384, 2**56, 2**63 - 1, -(2**63)]
LENGTHS = [0, 22, 23, 32, 33, 54, 55, 100, 118, 119, 120, 127, 128, 16370, 16384, 70_000]  # around each limit
SCALARS = {
    "int64_list": (pa.int64(), st.sampled_from(EDGES) | st.integers(-(2**63), 2**63 - 1)),
    "float_list": (pa.float32(), st.floats(width=32, allow_nan=False)),
    "bytes_list": (pa.large_binary(), st.binary() | st.sampled_from(LENGTHS).map(b"x".__mul__)),
}
NAMES = st.text(min_size=1, max_size=8) | st.sampled_from(LENGTHS[1:-1]).map("n".__mul__)


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 5))
    names = draw(st.lists(NAMES, min_size=1, max_size=6, unique=True))
    groups, examples = [], [tf.train.Example(features={}) for _ in range(rows)]
    while names:
        width = draw(st.integers(1, len(names)))
        group_names, names = names[:width], names[width:]
        kind, is_list = draw(st.sampled_from(list(SCALARS))), draw(st.booleans())
        arrow_type, value = SCALARS[kind]
        if kind == "bytes_list" and draw(st.booleans()):  # of one length, which has a path of its own
            value = st.binary(min_size=3, max_size=3)
        cell = st.lists(value, max_size=40) if is_list else value
        cell = st.none() | cell if draw(st.booleans()) else cell
        cells = [draw(cell) for _ in range(rows * width)]
        groups.append(
            Features(
                tuple(group_names), pa.array(cells, pa.large_list(arrow_type) if is_list else arrow_type)
            )
        )
        for index, found in enumerate(cells):
            if found is not None:
                feature = tf.train.Feature(**{kind: {"value": found if is_list else [found]}})
                examples[index // width].features.feature[group_names[index % width]].CopyFrom(feature)
    return groups, examples
