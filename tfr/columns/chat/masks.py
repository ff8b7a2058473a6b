"""Find the tokens that overlap given character spans. `tokenizers` 1.x does not give token offsets."""

from collections.abc import Sequence
from itertools import accumulate, chain, pairwise

import numpy as np

from tfr import arrays
from tfr.arrays import Numbers
from tfr.columns.chat.template import Rendered
from tfr.columns.tokens.library import Tokenizer

_CONTEXT = 64  # characters before a position; enough to decide how the text after it is tokenised


def ids_and_mask(tokenizer: Tokenizer, chats: Sequence[Rendered]) -> tuple[Numbers, Numbers, Numbers]:
    """Return the concatenated ids of all chats, their loss mask, and the number of ids in each chat."""
    ids, lengths = tokenizer.encode([chat.text for chat in chats], False)
    before, firsts = arrays.offsets_from(tokenizer.widths.take(ids)), arrays.offsets_from(lengths)
    edges = []
    for chat, (first, last) in zip(chats, pairwise(firsts.tolist()), strict=True):
        low, high = int(before[first]), int(before[last])
        positions = list(accumulate(chain([0], *chat.spans), max))
        is_same_size = tokenizer.is_byte_level and len(chat.text.encode()) == high - low
        if is_same_size and tokenizer.decode(ids[first:last].tolist()) == chat.text:  # so widths are bytes
            steps = [len(chat.text[start:end].encode()) for start, end in pairwise(positions)]
        else:
            steps = _measure_widths(tokenizer, chat.text, positions)
        edges += [min(max(low + offset, low), high) for offset in accumulate(steps)]
    spans = np.array(edges, np.int64).reshape(-1, 2)
    starts, stops = before[1:].searchsorted(spans[:, 0], "right"), before[:-1].searchsorted(spans[:, 1])
    mask = np.zeros(len(ids), np.int64)
    for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
        mask[start:stop] = 1
    return ids, mask, lengths


def _measure_widths(tokenizer: Tokenizer, text: str, positions: list[int]) -> list[int]:
    """Measure the width of the tokens between each position and the next.

    This is for tokenizers that add, drop or change text. It works because the widths of a text's tokens have
    the same sum wherever the text is split.
    """
    pieces = [
        text[max(start - _CONTEXT, 0) : stop] for start, end in pairwise(positions) for stop in (start, end)
    ]
    ids, lengths = tokenizer.encode(pieces, False)
    widths = np.diff(arrays.offsets_from(tokenizer.widths.take(ids))[arrays.offsets_from(lengths)])
    steps: list[int] = (widths[1::2] - widths[::2]).tolist()
    return steps
