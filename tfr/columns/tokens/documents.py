"""Tokenise plain texts: add the special tokens, then truncate and pad each row to `length`."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers
from tfr.columns.documents import Documents, paired
from tfr.columns.tokens.control import control_reason, control_tokens, find_suspects
from tfr.columns.tokens.library import Piece, load_tokenizer
from tfr.columns.tokens.spec import TokenizerSpec
from tfr.columns.types.tokens import Tokens


def tokenize(texts: Sequence[pa.Array], spec: TokenizerSpec) -> Documents:
    """Tokenise some rows. `texts` has the cells of the column, then the cells of its `others`.

    With `pack`, nothing is padded: the result is the input of the packer.
    """
    if spec.chat:
        from tfr.columns.chat.documents import tokenize_chats  # Jinja is optional, and slow to import

        return tokenize_chats(texts, spec)
    rows, column = len(texts[0]), spec.column
    ids, full, control = _encoded(_strings(texts), spec)
    firsts, full = arrays.offsets_from(full)[:-1].reshape(-1, rows), full.reshape(-1, rows)
    kept = _kept(full, column, (column.length or 0) - sum(piece.text is None for piece in spec.pieces))
    for text in range(1 if column.completion else len(texts)):  # a completion is always cut at its end
        firsts[text] += full[text] - kept[text] if spec.truncate == "start" else 0
    if column.rejected:
        documents = paired(
            *(_assemble(ids, firsts[side], full[side], kept[side], spec) for side in ([0, 1], [0, 2]))
        )
    else:
        documents = _assemble(ids, firsts, full, kept, spec)
    return documents._replace(bad=_reasons(control, rows, spec))


def _assemble(ids: Numbers, firsts: Numbers, full: Numbers, kept: Numbers, spec: TokenizerSpec) -> Documents:
    """Build the documents from the ids of their texts.

    The arrays are by text and row: `firsts` is where the kept ids start, `full` is the number of ids before
    truncation, and `kept` the number after it.
    """
    rows, pieces, column = kept.shape[1], spec.pieces, spec.column
    special = sum(piece.text is None for piece in pieces)
    real = kept.sum(axis=0) + special
    padding = column.length - real if column.length and not column.pack else np.zeros(rows, np.int64)

    # A row is one range of `source` for each piece, and one for its padding.
    filler = np.full(padding.max(), spec.padding.id)
    source = np.concatenate([ids, [piece.id or 0 for piece in pieces], filler], dtype=np.int64)
    starts, lengths = np.empty((2, rows, len(pieces) + 1), np.int64)
    for index, piece in enumerate(pieces):
        is_special = piece.text is None
        starts[:, index] = len(ids) + index if is_special else firsts[piece.text]
        lengths[:, index] = 1 if is_special else kept[piece.text]
    starts[:, -1], lengths[:, -1] = len(ids) + len(pieces), padding
    order = np.roll(np.arange(len(pieces) + 1), int(spec.padding.left))
    starts, lengths = starts[:, order], lengths[:, order]

    piece_values: dict[str, list[int]] = {
        "attention_mask": [1] * len(pieces) + [0],
        "token_type_ids": [piece.type_id for piece in pieces] + [spec.padding.type_id],
        "loss_mask": [*_loss_mask(pieces), 0],
    }
    parts: dict[str, Numbers] = {"input_ids": arrays.join_ranges(source, starts, lengths)}
    for part in sorted(piece_values.keys() & {name.rpartition("/")[2] for name in column.token_features}):
        parts[part] = _repeat_per_token(np.array(piece_values[part]).take(order), lengths)
    offsets = arrays.offsets_from(real + padding)
    lists = {part: arrays.lists(offsets, arrays.to_arrow(values)) for part, values in parts.items()}
    doubtful = (
        {"that have no token, and so are in no record (`eos` would add one)": real == 0}
        if column.pack
        else {}
    )
    if column.completion:
        doubtful["that have no completion (`required` would reject them)"] = full[1] == 0
        doubtful["whose whole prompt was cut (a higher `length` would keep some)"] = (full[0] > 0) & (
            kept[0] == 0
        )
    return Documents(lists, real, padding, (full - kept).sum(axis=0), doubtful, {})


def bad_rows(texts: Sequence[pa.Array], spec: TokenizerSpec) -> dict[int, str]:
    """The bad rows that `tokenize` would find. Only the few suspect texts are tokenised."""
    if spec.chat:  # any chat may have nothing left to learn, so all are tokenised
        return tokenize(texts, spec).bad
    if spec.special_tokens == "parse":
        return {}
    strings = _strings(texts)
    indices = find_suspects(load_tokenizer(spec.text), strings)
    *_, control = _encoded([strings[index] for index in indices], spec)
    return _reasons({indices[suspect]: token for suspect, token in control.items()}, len(texts[0]), spec)


def _encoded(texts: list[str], spec: TokenizerSpec) -> tuple[Numbers, Numbers, dict[int, str]]:
    """Return the ids of all texts, the length of each, and the forbidden control tokens by text."""
    tokenizer, split = load_tokenizer(spec.text), spec.special_tokens == "text"
    ids, lengths = tokenizer.encode(texts, split)
    control = {} if spec.special_tokens == "parse" else control_tokens(tokenizer, texts, ids, lengths, split)
    return ids, lengths, control


def _reasons(control: dict[int, str], rows: int, spec: TokenizerSpec) -> dict[int, str]:
    reasons: dict[int, str] = {}
    subjects = ["the text", *(f"its {key}" for key in spec.column.others)]
    for index, token in control.items():
        reasons.setdefault(index % rows, control_reason(subjects[index // rows], token, spec.special_tokens))
    return reasons


def _strings(texts: Sequence[pa.Array]) -> list[str]:
    return [text.decode() for cells in texts for text in _each(cells)]


def _each(texts: pa.Array) -> list[bytes]:
    return [text or b"" for text in texts.to_pylist()] if texts.null_count else list(arrays.each(texts))


def _kept(full: Numbers, column: Tokens, room: int) -> Numbers:
    """How many tokens of each text to keep, so that a row has at most `room`."""
    if not column.length or column.pack == "concat":
        return full
    if len(full) == 1:
        return np.minimum(full, room)
    if column.completion:  # one prompt has to fit before either completion
        completions = np.minimum(full[1:], room)
        return np.stack([np.minimum(full[0], room - completions.max(axis=0)), *completions])
    first, second = full
    # As in the library's `longest_first`, the shorter text (the first, on a tie) gets up to half.
    shorter = np.minimum(full.min(axis=0), room // 2)
    longer = np.minimum(full.max(axis=0), room - shorter)
    return np.where(first <= second, [shorter, longer], [longer, shorter])


def _loss_mask(pieces: list[Piece]) -> list[int]:
    """1 for the completion and the special tokens after it, and 0 for the other pieces."""
    texts = [piece.text for piece in pieces]
    return [int(1 in texts[: index + 1]) for index in range(len(pieces))]


def _repeat_per_token(values: Numbers, lengths: Numbers) -> Numbers:
    """Repeat each piece's value once for each of its tokens, in all rows."""
    distinct, codes = np.unique(values, return_inverse=True)
    longest = int(lengths.max())
    starts = np.broadcast_to(codes * longest, lengths.shape)
    return arrays.join_ranges(np.repeat(distinct, longest), starts, lengths)
