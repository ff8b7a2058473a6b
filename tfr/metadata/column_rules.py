"""The rules among the keys of one column."""

from collections import Counter
from collections.abc import Iterable

from tfr.errors import UsageError
from tfr.metadata.model import CATEGORY_TYPES, PATH_SLOT, TYPE_KEYS, Column, Fit
from tfr.metadata.units import missing_share
from tfr.storage.store import stays_inside

_NEED_LENGTH = ("pad", "pad_side", "truncate", "pack")
_EXCLUSIVE = [("format", "unit"), ("pair", "completion"), ("pair", "pack")]


def check_column(column: Column, where: str) -> None:
    try:
        _check_keys(column)
        if column.feature_type in CATEGORY_TYPES:
            _check_category(column)
        if column.feature_type == "tokens":
            _check_tokens(column)
        _check_files(column)
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from None


def repeated(names: Iterable[str]) -> str | None:
    """The first name that comes more than once."""
    return next((name for name, count in Counter(names).items() if count > 1), None)


def _check_keys(column: Column) -> None:
    kind = column.feature_type
    given = {key for key in TYPE_KEYS if getattr(column, key) is not None}
    for key in sorted(given):
        if kind not in TYPE_KEYS[key]:
            raise UsageError(f"`{key}` is for {', '.join(TYPE_KEYS[key])}, not for {kind}. Remove it.")
        if key in _NEED_LENGTH and not column.length:
            raise UsageError(f"`{key}` needs `length`.")
    for one, other in filter(given.issuperset, _EXCLUSIVE):
        raise UsageError(f"`{one}` and `{other}` exclude each other. Keep one.")
    if column.required and column.default is not None:
        raise UsageError("`required` and `default` exclude each other. Keep one.")
    if column.max_missing is not None:
        missing_share(column.max_missing)


def _check_category(column: Column) -> None:
    if sum(map(bool, (column.values, column.fit, column.values_from))) != 1:
        raise UsageError(
            f"a {column.feature_type} column needs `values`, `fit` or `values_from`, and only one of them."
        )
    if column.values and (twice := repeated(column.values)) is not None:
        raise UsageError(f"`values` lists {twice!r:.80} twice. Remove one.")
    if abs(column.pad_index or 0) >= 2**63:
        raise UsageError("`pad` does not fit int64. Give -1, or a text.")
    first_fitted = 1 if column.unknown else 0
    if column.fit and column.pad_index is not None and column.pad_index >= first_fitted:
        raise UsageError(
            f'`pad` {column.pad} would be the index of a fitted value. Give -1, or a text such as "<pad>", '
            "which gets an index of its own."
        )
    most = column.fit.max_values if isinstance(column.fit, Fit) else None
    if most and most <= len(column.own_entries):
        raise UsageError("`unknown` and `pad` count among `max_values`, and leave no room. Raise it.")


def _check_tokens(column: Column) -> None:
    if not column.tokenizer:
        raise UsageError("a tokens column needs `tokenizer`.")
    if column.truncate and column.pack == "concat":
        raise UsageError('`truncate` has no effect with "pack": "concat", which drops no token. Remove it.')
    if column.pad_side and column.pack:
        raise UsageError("`pad_side` has no effect with `pack`, which pads on the right. Remove it.")
    for part in sorted(set(column.outputs or ()) - set(column.token_parts)):
        raise UsageError(
            f"`outputs` names {part}, and with these keys the column has {', '.join(column.token_parts)}."
        )
    if twice := repeated((column.outputs or {}).values()):
        raise UsageError(f"`outputs` has the name {twice!r:.80} twice. Rename one.")


def _check_files(column: Column) -> None:
    if column.root and "://" in column.root:
        raise UsageError("`root` must be a local folder. Copy or mount the files.")
    if not column.path:
        return
    filled, slots = PATH_SLOT.subn("cell", column.path)
    if not slots or {"{", "}"} & set(filled):
        raise UsageError(
            f'`path` is {column.path!r:.80}. Put {{}} where the cell goes, as in "train/{{}}.jpg", or '
            "{:06} to fill it up with zeros."
        )
    if not stays_inside(filled.removeprefix("./")):
        raise UsageError(
            f"`path` is {column.path!r:.80}. Give a path below `root`, and the folder as `root`."
        )
