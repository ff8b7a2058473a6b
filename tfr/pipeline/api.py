"""`tfr.convert` and `tfr.write`."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, Unpack, cast

import pyarrow as pa

from tfr.columns.types import text_column
from tfr.errors import UsageError
from tfr.events import log
from tfr.inference.draft import DEFAULTS
from tfr.inputs.file_input import FileInput
from tfr.inputs.files import by_name, files_by_split
from tfr.inputs.formats import input_of
from tfr.inputs.spool import Spool
from tfr.metadata.load import load
from tfr.metadata.model import DEFAULT_BATCH_SIZE, CsvOptions, Options, Run, WriteOptions
from tfr.metadata.rules import SIZING_KEYS, check_format_flags
from tfr.pipeline import direct
from tfr.pipeline.conversion import Conversion
from tfr.pipeline.guessed import run_guessed
from tfr.pipeline.replace import replace_dataset
from tfr.pipeline.result import Result
from tfr.pipeline.saved import asked_of, saving
from tfr.pipeline.upload import upload_dataset
from tfr.storage.urls import absolute, url_of

if TYPE_CHECKING:
    import pandas

    from tfr.inference.like import Model
    from tfr.pipeline.python_data import Columns


def convert(metadata: direct.Paths | Mapping[str, Any], **options: Unpack[Options]) -> Result:
    """Do what `tfr METADATA` does. `metadata` is a path, or the file's content as a dict.

    With `to_path`, it may instead be one or more paths of data, as in `tfr DATA... -o FOLDER`.

    Options are the flags, with `_` for `-`. `on_event` gets progress and notes, from more than one
    thread; without it, notes go to the logger `tfr`. A failure raises `TfrError`, whose `result`
    says how far the run got.
    """
    options = _with_for(options)
    if paths := direct.data_in(metadata, options):
        return _convert_data(paths, options)
    source = metadata if isinstance(metadata, Mapping | str | os.PathLike) else metadata[0]
    path = None if isinstance(source, Mapping) else os.fspath(source)
    loaded, run = load(source, options, model.columns if (model := _model(options)) else None)
    conversion = Conversion(loaded, run, options.get("on_event") or log)
    with conversion.reporting_failure(), _spool(loaded.convert.to_path, options) as spool:
        if run.only_upload:
            return upload_dataset(conversion, ["", os.path.dirname(path or "")])
        # A flag's paths start at the working directory, and never beside the metadata.
        beside = None if options.get("from_path") else os.path.dirname(path or "")
        return _run(conversion, _input(conversion, options, spool, path, beside))


def _convert_data(paths: list[str], options: Options) -> Result:
    with _spool(options["to_path"], options) as spool:
        paths = by_name(paths)
        asked = asked_of(paths, options, direct.access_of(options))
        draft, rest, is_guessed = direct.infer(paths, options, spool, asked)
        pa.default_memory_pool().release_unused()  # a sample of Parquet leaves the pages of every column
        conversion = Conversion(*load(draft.document, rest), options.get("on_event") or log)
        conversion.follow(draft)
        saves = is_guessed and not conversion.run.dry_run
        with conversion.reporting_failure(), saving(conversion, draft, asked) if saves else nullcontext():
            return run_guessed(conversion, _input(conversion, options, spool), rest, _run)


def _input(
    conversion: Conversion, options: Options, spool: Spool, path: str | None = None, beside: str | None = None
) -> FileInput:
    loaded, run = conversion.metadata, conversion.run
    found = files_by_split(
        loaded,
        conversion.access,
        conversion.tell,
        _base(run),
        spool,
        path,
        beside,
        every_split=not run.append,
    )
    source = input_of(found, loaded, conversion.tell)
    check_format_flags(options, source.columns.convert.file_type)  # the files may have decided the format
    return source


def write(
    data: Any,
    to_path: str | os.PathLike[str],
    name: str = "data",
    *,
    columns: "Columns" = None,
    splits: Mapping[str, Any] | None = None,
    **options: Unpack[WriteOptions],
) -> Result:
    """Write a pandas DataFrame, anything with `__arrow_c_stream__`, a dict of arrays, or dicts as a dataset.

    Types are inferred. `columns` is a list as in the metadata, or a dict that gives some columns a type
    or keys: `{"label": "category", "text": {"feature_type": "tokens", "tokenizer": "gpt2"}}`. `splits` is
    as in the metadata, and options are as for `convert`. Nothing is uploaded without a `destination`.
    """
    from tfr.inference.inherit import Inherited, inherit
    from tfr.pipeline.python_data import Strict, spool_data

    for key in filter(
        options.get, ("only_upload", "from_path", "column", "rows_at", *CsvOptions.__annotations__)
    ):
        raise UsageError(f"tfr.write has no {key}. Call tfr.convert for that.")
    given = _with_for(options)
    given = given if isinstance(data, Strict) else direct.uploading_if_asked(given)
    if isinstance(splits, Mapping) and splits.get("files"):
        raise UsageError(
            "splits.files names input files, and this call has none. Use `column` or `fractions`."
        )
    # Any type whose columns have names would do.
    document: dict[str, Any] = {
        "name": name,
        "convert": {"to_path": to_path, "file_type": "arrow", **DEFAULTS},
        "splits": splits,
    }
    # What is wrong with the options has to show before a stream is used up.
    of_columns = {key: own for key in ("record_per", "order_by") if (own := given.get(key))}
    of_columns |= {"for": "detection"} if given.get("for_") == "detection" else {}
    plain = cast(Options, {key: own for key, own in given.items() if key.rstrip("_") not in of_columns})
    first, run = load(document | {"columns": [text_column("any").given()]}, plain)
    document["convert"] |= of_columns
    dataset = Inherited(name, None)
    if run.append:
        dataset = inherit(first.convert.to_path, name, given, direct.access_of(given))
    if held := dataset.document:
        if (held.get("splits") or {}).get("files"):
            raise UsageError(
                f"Files decide the splits of the dataset {name!r}. Append files, with tfr.convert."
            )
        convert = held["convert"] | {"file_type": "arrow", "rows_at": None}
        document = held | {"convert": convert, "splits": splits or held.get("splits")}
    if model := _model(given):
        document |= {"columns": model.columns, "convert": model.grouping | document["convert"]}
    with _spool(to_path, given) as spool:
        draft, make_input = spool_data(data, columns, document, _base(run), spool, dataset.rules)
        conversion = Conversion(*load(draft.document, given), given.get("on_event") or log)
        conversion.follow(draft)
        with conversion.reporting_failure():
            return run_guessed(conversion, make_input(conversion.metadata, tell=conversion.tell), given, _run)


def write_dataframe(
    df: "pandas.DataFrame",
    to_path: str | os.PathLike[str],
    name: str = "data",
    *,
    splits: Mapping[str, Any] | None = None,
    **options: Unpack[WriteOptions],
) -> Result:
    """Call `write`, with shards of 1,000 rows, and a `length` for lists that all have one."""
    from tfr.pipeline.python_data import Strict

    if not any(map(options.get, ("append", *SIZING_KEYS))):
        options["batch_size"] = DEFAULT_BATCH_SIZE
    if options.get("only_convert") is None:
        options["only_convert"] = not options.get("destination")
    return write(Strict(df), to_path, name, splits=splits, **options)


def _run(conversion: Conversion, source: FileInput) -> Result:
    if not conversion.run.append:
        return replace_dataset(conversion, source)
    from tfr.pipeline.append import append_to_dataset

    return append_to_dataset(conversion, source)


def _with_for(options: Mapping[str, Any]) -> Options:
    """A dict of options may have `for`, as the flag is spelt. All later code reads `for_`."""
    given = dict(options)
    if (trainer := given.pop("for", None)) is not None:
        given["for_"] = trainer
    return cast(Options, given)


def _model(options: Options) -> "Model | None":
    if not (path := options.get("like")):
        return None
    from tfr.inference.like import model_of

    # The metadata's relative paths may turn out to start beside it.
    return model_of(absolute(url_of(os.fspath(path))), direct.access_of(options))


def _base(run: Run) -> str:
    """Where relative paths start. A cluster's workers have working directories of their own."""
    return os.getcwd() if run.ray else ""


def _spool(to_path: str | os.PathLike[str] | None, options: Options) -> Spool:
    """Spool beside the shards, as /tmp is often small or in memory, unless this run is to leave nothing."""
    folders = [options.get("temp_dir"), None if options.get("dry_run") else to_path]
    return Spool(next((path for own in folders if own and "://" not in (path := os.fspath(own))), None))
