"""`tfr.convert`, `tfr.write` and `tfr.write_dataframe`."""

import dataclasses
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
from tfr.inputs.files import files_by_split, public_patterns
from tfr.inputs.formats import input_of
from tfr.inputs.spool import Spool
from tfr.metadata.load import load
from tfr.metadata.model import DEFAULT_BATCH_SIZE, CsvOptions, Options, Run, WriteOptions
from tfr.metadata.rules import SIZING_KEYS, check_format_flags
from tfr.pipeline.conversion import Conversion
from tfr.pipeline.guessed import run_guessed
from tfr.pipeline.no_metadata import Paths, access_of, data_paths, infer_metadata, uploading_if_asked
from tfr.pipeline.replace import replace_dataset
from tfr.pipeline.result import Result
from tfr.pipeline.saved import guess_cache_key, reporting_guess
from tfr.pipeline.upload import upload_dataset
from tfr.storage.urls import absolute, url_of

if TYPE_CHECKING:
    import pandas

    from tfr.inference.like import LikeSettings
    from tfr.pipeline.python_data import Columns


def convert(metadata: Paths | Mapping[str, Any], **options: Unpack[Options]) -> Result:
    """Convert files to a dataset, as the `tfr` command does.

    >>> from pathlib import Path
    >>> _ = Path("pets.csv").write_text("name,age\\nRex,3\\nTom,5\\n")
    >>> result = tfr.convert("pets.csv", to_path="out")
    >>> result.status, result.rows
    ('written', 2)

    Args:
        metadata: The path of a metadata file, or its content as a dict. With `to_path`, it may instead be
            one or more paths of data, as in `tfr DATA... -o FOLDER`, and the types are then inferred.
        **options: The command's flags, with `_` for `-`. `on_event` is called with progress and notes, from
            more than one thread. Without it, notes go to the logger `tfr`.

    Raises:
        TfrError: The run failed. The error's `result` says how far it got.
    """
    options = _rename_for(options)
    if paths := data_paths(metadata, options):
        return _convert_data(paths, options)
    source = metadata if isinstance(metadata, Mapping | str | os.PathLike) else metadata[0]
    path = None if isinstance(source, Mapping) else os.fspath(source)
    loaded, run = load(source, options, model.columns if (model := _like_model(options)) else None)
    conversion = Conversion(loaded, run, options.get("on_event") or log)
    with conversion.reporting_failure(), _spool(loaded.convert.to_path, options) as spool:
        if run.only_upload:
            return upload_dataset(conversion, ["", os.path.dirname(path or "")])
        # Paths from --from-path are relative to the working directory, never to the metadata file.
        metadata_folder = None if options.get("from_path") else os.path.dirname(path or "")
        return _run(conversion, _open_input(conversion, options, spool, path, metadata_folder))


def _convert_data(paths: list[str], options: Options) -> Result:
    """Run without a metadata file: infer the metadata from the data at `paths`, and convert."""
    with _spool(options["to_path"], options) as spool:
        paths = public_patterns(paths)
        cache_key = guess_cache_key(paths, options, access_of(options))
        draft, remaining, is_guessed = infer_metadata(paths, options, spool, cache_key)
        pa.default_memory_pool().release_unused()  # sampling Parquet leaves every column's pages in memory
        conversion = Conversion(*load(draft.document, remaining), options.get("on_event") or log)
        conversion.use_draft(draft)
        reporting = reporting_guess(conversion, options, cache_key) if is_guessed else nullcontext()
        with conversion.reporting_failure(), reporting:
            result = run_guessed(conversion, _open_input(conversion, options, spool), remaining, _run)
        return dataclasses.replace(result, notes=tuple(conversion.notes))  # with those about the guess


def _open_input(
    conversion: Conversion,
    options: Options,
    spool: Spool,
    path: str | None = None,
    metadata_folder: str | None = None,
) -> FileInput:
    loaded, run = conversion.metadata, conversion.run
    found = files_by_split(
        loaded,
        conversion.access,
        conversion.tell,
        spool,
        _base(run),
        path,
        metadata_folder,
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
    """Write data from Python as a dataset. The types are inferred.

    >>> tfr.write({"x": [1, 2, 3], "label": ["a", "b", "a"]}, "out", columns={"label": "category"}).rows
    3

    Args:
        data: A pandas DataFrame, any object with `__arrow_c_stream__`, a dict of arrays, or an iterable of
            dicts.
        to_path: The folder to write to.
        name: The name of the dataset.
        columns: A list of all columns, as in the metadata. Or a dict that gives some columns a type or
            keys: `{"label": "category", "text": {"feature_type": "tokens", "tokenizer": "gpt2"}}`.
        splits: As in the metadata.
        **options: As for `convert`. Nothing is uploaded without a `destination`.
    """
    from tfr.inference.inherit import Inherited, inherit
    from tfr.pipeline.python_data import StrictFrame, spool_data

    for key in filter(
        options.get, ("only_upload", "from_path", "column", "rows_at", *CsvOptions.__annotations__)
    ):
        raise UsageError(f"tfr.write has no {key}. Call tfr.convert for that.")
    given = _rename_for(options)
    given = given if isinstance(data, StrictFrame) else uploading_if_asked(given)
    if isinstance(splits, Mapping) and splits.get("files"):
        raise UsageError(
            "splits.files names input files, and this call has none. Use `column` or `fractions`."
        )
    # `file_type` is a placeholder: any format with named columns would do.
    document: dict[str, Any] = {
        "name": name,
        "convert": {"to_path": to_path, "file_type": "arrow", **DEFAULTS},
        "splits": splits,
    }
    # Check the options before a stream is consumed. Those that refer to columns have to wait.
    column_options = {key: value for key in ("record_per", "order_by") if (value := given.get(key))}
    column_options |= {"for": "detection"} if given.get("for_") == "detection" else {}
    other_options = cast(
        Options, {key: value for key, value in given.items() if key.rstrip("_") not in column_options}
    )
    checked, run = load(document | {"columns": [text_column("any").given()]}, other_options)
    document["convert"] |= column_options
    dataset = Inherited(name, None)
    if run.append:
        dataset = inherit(checked.convert.to_path, name, given, access_of(given))
    if stored := dataset.document:
        if (stored.get("splits") or {}).get("files"):
            raise UsageError(
                f"Files decide the splits of the dataset {name!r}. Append files, with tfr.convert."
            )
        convert = stored["convert"] | {"file_type": "arrow", "rows_at": None}
        document = stored | {"convert": convert, "splits": splits or stored.get("splits")}
    if model := _like_model(given):
        document |= {"columns": model.columns, "convert": model.grouping | document["convert"]}
    with _spool(to_path, given) as spool:
        draft, make_input = spool_data(data, columns, document, _base(run), spool, dataset.rules)
        conversion = Conversion(*load(draft.document, given), given.get("on_event") or log)
        conversion.use_draft(draft)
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
    """Write a pandas DataFrame as a dataset.

    This is `write` with other defaults: a shard has 1,000 rows, a column whose lists are all equally long
    gets that `length`, text is never read as dates, and a timestamp with nanoseconds is an error.

    >>> import pandas
    >>> tfr.write_dataframe(pandas.DataFrame({"x": range(2500)}), "out").shards
    3
    """
    from tfr.pipeline.python_data import StrictFrame

    if not any(map(options.get, ("append", *SIZING_KEYS))):
        options["batch_size"] = DEFAULT_BATCH_SIZE
    if options.get("only_convert") is None:
        options["only_convert"] = not options.get("destination")
    return write(StrictFrame(df), to_path, name, splits=splits, **options)


def _run(conversion: Conversion, source: FileInput) -> Result:
    if not conversion.run.append:
        return replace_dataset(conversion, source)
    from tfr.pipeline.append import append_to_dataset

    return append_to_dataset(conversion, source)


def _rename_for(options: Mapping[str, Any]) -> Options:
    """Rename the option `for`, as the flag is spelt, to `for_`, which all later code reads."""
    given = dict(options)
    if (trainer := given.pop("for", None)) is not None:
        given["for_"] = trainer
    return cast(Options, given)


def _like_model(options: Options) -> "LikeSettings | None":
    """Load the dataset that `like` names, if any."""
    if not (path := options.get("like")):
        return None
    from tfr.inference.like import read_like_settings

    # Make the path absolute, because relative paths may later be resolved from the metadata's folder.
    return read_like_settings(absolute(url_of(os.fspath(path))), access_of(options))


def _base(run: Run) -> str:
    """The folder where relative paths start. It is absolute on Ray, whose workers run in other folders."""
    return os.getcwd() if run.ray else ""


def _spool(to_path: str | os.PathLike[str] | None, options: Options) -> Spool:
    """Put the spool beside the shards, as /tmp is often small or in memory. A dry run doesn't."""
    folders = [options.get("temp_dir"), None if options.get("dry_run") else to_path]
    return Spool(
        next((path for folder in folders if folder and "://" not in (path := os.fspath(folder))), None)
    )
