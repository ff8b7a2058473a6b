import csv
import gzip
import io
import shutil
from statistics import multimode

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tfr
from tests.support.run import bad_lines, convert, manifest
from tests.support.small import small_blocks

COLUMNS = "t:str y:int u:str v:float"
TEXT = st.text(st.sampled_from('ab 1"",;|\t\n\r\'é.'), max_size=12)
AWKWARD_TEXT = st.text(st.sampled_from("ab  \"'\\,:|~\t\né"), max_size=8)
ROW = st.fixed_dictionaries(
    {
        "t": TEXT,
        "y": st.integers(-(2**63), 2**63 - 1),
        "u": TEXT,
        "v": st.none() | st.floats(-1e6, 1e6, width=32),
    }
)
BLOCKS = st.tuples(st.integers(1, 200), st.integers(8, 300), st.integers(1, 100), st.integers(1, 60))
quick = settings(max_examples=250, suppress_health_check=[HealthCheck.function_scoped_fixture])


@quick
@given(st.lists(ROW, min_size=1, max_size=25), BLOCKS, st.integers(1, 9), st.integers(1, 3), st.data())
def test_any_dialect_gives_the_same_records_at_any_boundaries(rows, blocks, batch_size, chunksize, data):
    def pick(*options):
        return data.draw(st.sampled_from(options))

    delimiter, newline, decimal = pick(*",;|\t"), pick("\n", "\r\n", "\r"), pick(".", ",")
    quoting, encoding = (
        pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL, None),
        pick("utf-8", "utf-8-sig", "utf-16", "cp1252"),
    )
    header = pick(None, "tyuv", "vuyt")
    if quoting is None:  # as NLP corpora are written
        delimiter, plain = "\t", str.maketrans("", "", "\t\r\n")
        rows = [row | {"t": row["t"].translate(plain), "u": row["u"].translate(plain)} for row in rows]
    cells = [row | {"v": "" if row["v"] is None else f"{row['v']:.9e}".replace(".", decimal)} for row in rows]
    lines = []
    for row in [{name: name for name in "tyuv"}] * bool(header) + cells:
        line, values = io.StringIO(), [str(row[name]) for name in header or "tyuv"]
        csv.writer(line, delimiter=delimiter, quoting=quoting or 0).writerow(values)
        lines.append("\t".join(values) if quoting is None else line.getvalue().removesuffix("\r\n"))
    content = pick(bytes, gzip.compress)(
        (newline.join(lines) + pick("", newline, newline * 2)).encode(encoding)
    )
    keys = {"skip_header": bool(header), "encoding": "cp1252" if encoding == "cp1252" else None}
    keys |= {"quoting": quoting is not None if delimiter == "\t" else "auto"}
    keys |= {"delimiter": None if header else delimiter}

    shutil.rmtree("out", ignore_errors=True)
    with small_blocks(*blocks):
        found = convert(content, COLUMNS, batch_size=batch_size, options={"chunksize": chunksize}, **keys)
    assert found == [{name: value for name, value in row.items() if value is not None} for row in rows]
    assert [shard["rows"] for shard in manifest()["shards"]][:-1] == [batch_size] * (
        (len(rows) - 1) // batch_size
    )


@quick
@given(
    st.lists(st.tuples(AWKWARD_TEXT, st.integers(0, 99), AWKWARD_TEXT), min_size=1, max_size=15),
    BLOCKS,
    st.data(),
)
def test_declared_dialects_give_what_was_written(rows, blocks, data):
    def pick(*options):
        return data.draw(st.sampled_from(options))

    delimiter, quote, escape = pick(",", "::", "|~|", "whitespace"), pick('"', "'"), pick(None, "\\")
    trim, newline = pick(False, True), pick("\n", "\r\n")

    def cell(text):
        padding = " " * pick(0, 1, 3) * (trim or delimiter == "whitespace")
        if text.isalnum() and pick(False, True):
            return padding + text
        if escape:
            text = text.replace(escape, escape * 2)
        return padding + quote + text.replace(quote, (escape or quote) + quote) + quote

    between = pick(" ", "\t ") if delimiter == "whitespace" else delimiter
    content = "".join(between.join(cell(str(value)) for value in row) + newline for row in rows)
    shutil.rmtree("out", ignore_errors=True)
    with small_blocks(*blocks):
        keys = {"delimiter": delimiter, "quote": quote, "escape": escape, "trim": trim}
        found = convert(content, "t:str y:int u:str", batch_size=4, options={"chunksize": 1}, **keys)
    assert [(row["t"], row["y"], row["u"]) for row in found] == rows


def reference(text):
    """The design's rules for CSV, a character at a time: (line, cells or None) for each row."""
    at, found = 0, []
    while at < len(text):
        start, cells = at, []
        while cells is not None:
            end_of_line = (text + "\n").index("\n", at)
            if text[at : at + 1] != '"':
                end = min(end_of_line, (text + ",").index(",", at))
                cells.append(text[at:end])
            else:
                end = at + 1
                while end < len(text) and (text[end] != '"' or text[end + 1 : end + 2] == '"'):
                    end += 1 + (text[end] == '"')
                if end < len(text) and text[end + 1 : end + 2] in (",", "\n", ""):
                    cells.append(text[at + 1 : end].replace('""', '"'))
                    end += 1
                elif end_of_line < end < len(text):
                    return None
                else:
                    cells, end = None, end_of_line
            at = end + 1
            if text[end : end + 1] != ",":
                break
        if text[start:end].strip(","):
            fits = cells is not None and len(cells) >= 2 and not any(cells[2:])
            found.append((text.count("\n", 0, start) + 1, cells if fits else None))
    good = [cells for _, cells in found if cells]
    usual = min(multimode(map(len, good)))
    lasts = [cells[1] for cells in good if len(cells) == usual]
    most = usual if lasts.count("") >= 0.1 * len(lasts) else len(text)
    return [(line, cells[:2] if cells and len(cells) <= most else None) for line, cells in found]


@quick
@given(st.lists(st.sampled_from(['"', '"', ",", "\n", "x", "x,y\n", '"q",', ',"z"\n']), max_size=40), BLOCKS)
def test_quotes_follow_the_rules_in_any_text(pieces, blocks):
    text = "first,row\n" + "".join(pieces)
    wanted = reference(text)
    shutil.rmtree("out", ignore_errors=True)
    try:
        with small_blocks(*blocks):
            found = convert(text, "a:str b:str", batch_size=3, options={"chunksize": 1})
    except tfr.InputError as error:
        found = str(error)
    if wanted is None:
        assert "unclear where the rows end" in found
    else:
        assert [[row["a"], row["b"]] for row in found] == [cells for _, cells in wanted if cells]
        assert bad_lines() == [line for line, cells in wanted if not cells]


def test_mutated_bytes_give_records_rejects_or_a_clear_error():
    clean = (
        "t,y,v,l,s,w\r\n"
        + '"a, ""b""\nc",-12,1.5e3,"[1, 2]",2024-01-02T03:04:05Z,"[""안""]"\r\nd,+7,NA,3 4,,x y\r\n' * 4
    )
    random, statuses = np.random.default_rng(0), []
    for _ in range(400):
        content = bytearray(clean.encode())
        for _ in range(random.integers(1, 5)):
            at = random.integers(len(content))
            new = random.choice([*b'",\r\n\t;0.e[]\\\0', random.integers(256)], random.integers(3))
            content[at : at + random.integers(3)] = bytes(new.tolist())
        shutil.rmtree("out", ignore_errors=True)
        try:
            with small_blocks():
                columns = "t:str y:int v:float l:int_list s:timestamp w:str_list"
                found = convert(bytes(content), columns, skip_header=True, batch_size=3)
        except tfr.InputError as error:
            statuses.append("refused" if "input.csv" in str(error) else str(error))
            continue
        assert manifest()["inputs"][0]["rows"] == len(found) + len(bad_lines())
        statuses.append("rejects" if bad_lines() else "clean")
    assert set(statuses) == {"refused", "rejects", "clean"}
