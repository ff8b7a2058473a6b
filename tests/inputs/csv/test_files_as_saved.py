"""Each kind of awkward file, with the records it must give."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
import zipfile
from pathlib import Path

import pytest

import tfr
from tests.support.run import bad_lines, convert, manifest, metadata, rejects
from tests.support.small import small_blocks
from tfr.inputs.compressed import decompress

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HEADER, TSV = {"skip_header": True}, {"file": "input.tsv"}
COMPRESSORS = {gzip.compress: "gzip", bz2.compress: "bzip2", lzma.compress: "xz", zstd.compress: "zstd"}
PLAIN = b"".join(b"r,%d\n" % n for n in range(2000))


def rows(*texts):
    return [{"t": text, "y": y} for y, text in enumerate(texts, 1)]


AB = rows("a", "b")
READ = {
    "quoted break": ('"a, b\nc",1\n"say ""x""",2\n', {}, rows("a, b\nc", 'say "x"'), []),
    "only quotes": ('"",1\n"""",2\n"""""",3', {}, rows("", '"', '""'), []),
    "inch marks": ('5" nail,1\n7"" nail,2\n"x",3\n', {}, rows('5" nail', '7"" nail', "x"), []),
    "never closes": ('a,1\n"open,9\nb,2\n', {}, AB, [2]),
    "never closes, last line": ('a,1\nb,2\nc,"3', {}, AB, [3]),
    "closes early": ('a,1\n"x"y,"9\n"b",2\n', {}, AB, [2]),
    "closes early after a break": ('a,1\n"x\ny","9"9\nb,2\n', {}, AB, [2]),
    "quoting off": ('"a,1\nb",2\n', {"quoting": False}, rows('"a', 'b"'), []),
    "quoted CRLF is kept": ('"a\r\nb",1\r\nc,"2"\r\n', {}, rows("a\r\nb", "c"), []),
    "tsv quotes that would merge rows": ('"hi\t1\nbye"\t2\n', TSV, rows('"hi', 'bye"'), []),
    "tsv speech": ('"Hi"\t1\nplain\t2\n', TSV, rows('"Hi"', "plain"), []),
    "tsv stray quote": ('"a ""b"""\t1\n"Hi," she said\t2\n', TSV, rows('"a ""b"""', '"Hi," she said'), []),
    "tsv doubled quote": ('"say ""x"""\t1\nplain\t2\n', TSV, rows('say "x"', "plain"), []),
    "tsv quoted tab": ('"a\tb"\t1\nc\t2\n', TSV, rows("a\tb", "c"), []),
    "tsv quoted break": ('c\t1\n"a\nb"\t2\n', TSV, rows("c", "a\nb"), []),
    "tsv from R": ('"t"\t"y"\n"a"\t1\n"b"\t2\n', TSV | HEADER, AB, []),
    "tsv quoting on": ('"a"\t1\nb\t2\n', TSV | {"quoting": True}, AB, []),
    "ragged": ("a,1\nshort\nb,2\nx,3,extra\n", {}, AB, [2, 4]),
    "ragged rows that even out": ("a,1\nb,2\nx,3,4\ny\n", {}, AB, [3, 4]),
    "line after a break": ('"a\n\nb",1\n\nc,oops\n', {}, rows("a\n\nb"), [5]),
    "blank rows": ("\na,1\n\n,\n,,,\r\n  \nb,2\n\n", {}, AB, []),
    "empty cells past the end": ('a,1,,\nb,2,"", \n', {}, AB, []),
    "blank cells past the end": ('t,y\na,1,"\n"\nb,2,\t," "\n', HEADER, AB, []),
    "mixed line ends": ("a,1\r\nb,2\nc,3\r", {}, rows("a", "b", "c"), []),
    "CR lines": ('a,1\r"b\nc",2\rx,y\r', {}, rows("a", "b\nc"), [3]),
    "CR lines, bare quote": ('"a\t1\rb\t2\r', TSV, rows('"a', "b"), []),
    "CRLF after many CRs": ("\r" * 9 + "a,1\r" + ",\r" * 40_000 + ",\r\nb,2\r\n", {}, AB, []),
    "UTF-16 in either order": ("a,1\nb,2\n".encode("utf-16-be"), {"encoding": "utf-16"}, AB, []),
    "CR CR LF": ('a,1\r\r\nb,"2"\r\r\n', {}, AB, []),
    "CR in text": ("a\rb\t1\nc\t2\n", TSV, rows("a\rb", "c"), []),
    "NUL and other controls": ("a\0b,1\n\x0c\u2028,2\n", {}, rows("a\0b", "\x0c\u2028"), []),
    "long cell": ("x" * 3_000_000 + ",1\nb,2\n", {}, rows("x" * 3_000_000, "b"), []),
    "header reordered": ("Y ,note,T\n1,n,a\n2,n,b\n", HEADER, AB, []),
    "header from pandas": (",t,y\n0,a,1\n1,b,2\n", HEADER, AB, []),
    "header with a break": ('t,"a\nnote",y,\na,,1,\nb,,2,\nc,,z,\n', HEADER, AB, [5]),
    "header by position": ("sentence,y\na,1\nb,2\n", HEADER, AB, []),
    "header undeclared": ("y,t\n1,a\n2,b\n", {}, AB, []),
    "titles": ('Export, of "May\n\n"x",\nt,y\na,1\nb,2\nc,d\n', HEADER, AB, [7]),
    "header far down": ("\n" * 40_000 + "t,y\na,1\nb,2\n", HEADER, AB, []),
    "skip_rows": ("junk\nmore,9\na,1\nb,2\nc,d\n", {"skip_rows": 2}, AB, [5]),
    "sep line": ("sep=;\r\nt;y\r\na;1\r\nb;2\r\n", HEADER, AB, []),
    "sep line, no header": ("sep=:\na:1\nb:2\n", {}, AB, []),
    "semicolons": ("a;1\nb;2\n", {}, AB, []),
    "bars and commas": ("a,x|1\nb|2\n", {}, rows("a,x", "b"), []),
    "tabs in a .csv": ("t\ty\na\t1\nb\t2\n", HEADER, AB, []),
    "commas in a .tsv": ('"a,x",1\nb,2\n', TSV, rows("a,x", "b"), []),
    "no extension is tsv": ("a,x\t1\n", {"file": "input"}, rows("a,x"), []),
    "declared delimiter": ("a^1\nb^2\n", {"delimiter": "^"}, AB, []),
    "BOM before a quote": (codecs.BOM_UTF8 + b'"t",y\na,1\nb,2\n', HEADER, AB, []),
    "UTF-16": ("t\ty\r\n안녕\t1\r\n".encode("utf-16"), HEADER, rows("안녕"), []),
    "UTF-16 big-endian": ("\ufeff😀,1\n".encode("utf-16-be"), {}, rows("😀"), []),
    "UTF-32": ("é,1\n".encode("utf-32"), {}, rows("é"), []),
    "BOM wins": ("é,1\n".encode("utf-8-sig"), {"encoding": "cp949"}, rows("é"), []),
    "CP949": ("똠방,1\n".encode("cp949"), {"encoding": "CP949"}, rows("똠방"), []),
    "CP949 damaged": (b"a,1\nx\xb0,7\ny,8\xb0\nb,2\n", {"encoding": "cp949"}, AB, [2, 3]),
    "Windows-1252": (b"caf\xe9 \x80,1\n\x81,2\n", {"encoding": "windows-1252"}, rows("café €"), [2]),
    "UTF-8 declared": (b"a,1\n\xff,9\nb,2\n", {"encoding": "utf-8"}, AB, [2]),
    "text stays text": ("null,1\nNA,2\n007,3\n,4\n x ,5\n", {}, rows("null", "NA", "007", "", " x "), []),
    "CR lines, final LF": ("a,1\rb,2\n", {}, AB, []),
    "CR lines, final CRLF and LF": ('a,1\rb,"2"\r\n\n', {}, AB, []),
    "many CR lines, final LF": ("y,t\r" + ",\r" * 40_000 + '1,a\r2,"b"\n', HEADER, AB, []),
    "NULs at line ends": ("1,a\0\n2,b\0\n", {"columns": "y:int t:str"}, rows("a\0", "b\0"), []),
    "BOM inside": ('a,1\n\ufeff"b,c",2\n\ufeffd,3\n\ufeff\n', {}, rows("a", "b,c", "d"), []),
    "header again": ("t,y\na,1\nt,y\r\nb,2\nt,y", HEADER, AB, []),
    "header again, with a BOM": ('\ufeff"t",y\na,1\n\ufeff"t",y\nb,2\n', HEADER, AB, []),
    "header again, spelled otherwise": ('t,y\na,1\n"T","Y",\nb,2\n', HEADER, AB, []),
    "header again, in UTF-16": (
        "t,y\na,1\n".encode("utf-16") + "t,y\nb,2\n".encode("utf-16"),
        HEADER,
        AB,
        [],
    ),
    "header again, by position": ("p,q\na,1\np,q\nb,2\n", HEADER, AB, []),
    "title and header again": ("May,\nt,y\na,1\nMay,\nt,y\nb,2\n", HEADER, AB, []),
    "header_rows": ("t,y\n,cm\na,1\nt,y\n,cm\nb,2\nc,x\n", HEADER | {"header_rows": 2}, AB, [7]),
    "header_rows, with an empty one": ("t,y\n,\n\na,1\nb,2\n", HEADER | {"header_rows": 2}, AB, []),
    "sep line again": ("sep=,\nt,y\na,1\nsep=,\nt,y\nb,2\n", HEADER, AB, []),
    "skipped title again": ("May,\nt,y\na,1\nMay,\nt,y\nb,2\n", HEADER | {"skip_rows": 1}, AB, []),
    "R's row names, last column empty": ('"t","y","u"\n"1","a",1,\n"2","b",2,\n', HEADER, AB, []),
    "R's row names, a row short": ('"t","y"\n"1","a",1\n"2",6\n"3","b",2\n', HEADER, AB, [3]),
    "R's files joined": ('"t","y"\n"1","a",1\n"t","y"\n"1","b",2\n', HEADER, AB, []),
    "trim around quotes": ('"a, b" , 1\n"c"  ,"2" \n', {"trim": True}, rows("a, b", "c"), []),
    "footer": ("a,1\nb,2\nTOTAL,3\n\n", {"footer": "Total"}, AB, []),
    "footer's word above the end": ("Total,1\nb,2\n", {"footer": "Total"}, rows("Total", "b"), []),
    "match_header": ("Y,t\n1,a\n2,b\n", HEADER | {"match_header": "name"}, AB, []),
    "R's row names": ('"t"\t"y"\n"1"\t"a"\t1\n"2"\t"b"\t2\n', TSV | HEADER, AB, []),
    "R's row names, by position": ('"p","q"\n"Fiat","a",1\n"Audi","b",2\n', HEADER, AB, []),
    "a delimiter ends all rows but the header": ("t,y\na,1,\nb,2,\n", HEADER, AB, []),
    "escape": (
        '"say \\"hi\\", ok",1\na\\,b,2\n"C:\\\\",3\nC:\\temp,4\nx\\\ny,5\nbad\n\\"z,6',
        {"escape": "\\"},
        rows('say "hi", ok', "a,b", "C:\\", "C:\\temp", "x\ny", '"z'),
        [7],
    ),
    "escape in a tsv": ('"a \\"b\\""\t1\nc\\\td\t2\n', TSV | {"escape": "\\"}, rows('a "b"', "c\td"), []),
    "escaped last line end": ("1,a\\\n", {"escape": "\\", "columns": "y:int t:str"}, rows("a\n"), []),
    "single quotes": ("'a, it''s',1\n\"b,2\n", {"quote": "'"}, rows("a, it's", '"b'), []),
    "single quotes in a tsv": ("'a'\t1\nb\t2\n", TSV | {"quote": "'"}, AB, []),
    "trim": ('  "a, b",  1\n c ,2\n , \n', {"trim": True}, rows("a, b", "c "), []),
    "long delimiter": (
        'a:b::1\n"c::d"::2::\n::\n:e::3\nf\n',
        {"delimiter": "::"},
        rows("a:b", "c::d", ":e"),
        [5],
    ),
    "wide delimiter": ("é§1\n", {"delimiter": "§"}, rows("é"), []),
    "whitespace": (
        ' a \t 1 \r\n"b  c" "2"  \n  \nd  \n',
        {"delimiter": "whitespace"},
        rows("a", "b  c"),
        [4],
    ),
    "gzip of UTF-16": (gzip.compress("a,1\nb,2\n".encode("utf-16")), {}, AB, []),
}
REFUSED = {
    "ambiguous quote": ('a,1\n"b,2\nc,3\n"d" x,4\n', {}, "input.csv, line 2.*line 4.*quoting"),
    "all rows bad": ("a,x\nb,z\n", {}, "(?s)input.csv.*line 1"),
    "empty": ("", {}, "input.csv has no rows"),
    "only a header": ("t,y\n", HEADER, "input.csv has no rows"),
    "header lacks a name": ("t\na\n", HEADER, "line 1.*lacks 'y'"),
    "header name out of place": ("y,other\n1,a\n", HEADER, "lacks 't'"),
    "header name twice": ("t,y,T\na,1,b\n", HEADER, "'t' more than once"),
    "rows above the header": ("a,1\nb,2\nt,y\nc,3\n", HEADER, "line 1.*like a row.*--skip-rows 2"),
    "too many titles": ("title\n" * 21 + "t,y\na,1\n", HEADER, "header lacks"),
    "two delimiters fit": ("a;b|1\nc;d|2\n", {}, "line 1.*delimiter"),
    "decimal commas or cells": ("a;1,5\nb;2,5\n", {}, "delimiter"),
    "CP949": ("a,1\n안녕하세요,2\n".encode("cp949"), {}, "line 2.*encoding.*cp949"),
    "CP949 header": ("문장,번호\na,1\n".encode("cp949"), HEADER, "line 1.*cp949"),
    "Windows-1252": (b"caf\xe9,1\n", {}, "line 1.*windows-1252"),
    "late bad byte": (PLAIN * 9 + b"\xe9,1\n", {}, "line 18001.*encoding"),
    "UTF-16 without a BOM": ("a,1\nb,2\n".encode("utf-16-le"), {}, "utf-16-le"),
    "renamed column": ("t,discount\na,1\n", HEADER | {"match_header": "name"}, "line 1.*lacks 'y'"),
    "header lost a delimiter": ("t,y,agekids\na,1,30,\nb,2,41,3\n", HEADER, "line 1.*3 cells.*have 4"),
    "quoted header lost a delimiter": ('"t","y","u""v"\n"a",1,2,3\n"b",2,3,4\n', HEADER, "3 cells.*have 4"),
    "short header, shown late": ("t,y\n" + "a,1,\n" * 99 + "b,2,3\nc,4,\n", HEADER, "2 cells.*have 3"),
    "unquoted row names": ("t,y\n1,a,1\n2,b,2\n", HEADER, "line 1.*row names"),
    "header again, in another order": ("t,y\na,1\ny,t\n2,b\n", HEADER, "line 3.*another order"),
    "needs escape": ('"say \\"hi\\"",1\n', {}, "convert.escape"),
    "needs escape, over lines": ('"a\nsay \\"hi\\"",1\n', {}, "convert.escape"),
    "needs quote": ("'a,b',1\n", {}, "convert.quote"),
    "needs quote, under a header": ("t,y\n'a,b',1\n", HEADER, "convert.quote"),
    "needs trim": ('1, "a,b"\n', {}, "convert.trim"),
    "needs a long delimiter": ("a::1\n", {}, 'convert.delimiter to "::"'),
    "header needs a long delimiter": ("t::y\na::1\n", HEADER, 'convert.delimiter to "::"'),
    "needs whitespace": ("a   1\n", {}, 'convert.delimiter to "whitespace"'),
    "a JPEG": (b"\xff\xd8\xff\xe0,1\n", {"encoding": "latin-1"}, "input.csv is a JPEG image"),
    "too many columns": ("a," * 100_005 + "1\n", {}, "100,000 columns"),
    "too many columns in the header": ("a," * 100_005 + "1\n", HEADER, "100,000 columns"),
}


@pytest.mark.parametrize(("content", "keys", "wanted", "bad"), READ.values(), ids=READ)
def test_read(content, keys, wanted, bad):
    assert convert(content, **keys) == wanted
    assert bad_lines() == bad


@pytest.mark.parametrize(("content", "keys", "message"), REFUSED.values(), ids=REFUSED)
def test_refused(content, keys, message):
    with pytest.raises(tfr.InputError, match=message):
        convert(content, **keys)
    assert not Path("out/data.manifest.json").exists()


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_compressed_members_are_read_in_turn(compress):
    assert convert(compress(b"a,1\nb") + compress(b"") + compress(b",2\n") + bytes(8)) == AB


@pytest.mark.parametrize("compress", COMPRESSORS)
@pytest.mark.parametrize("damage", [lambda data: data[:-5], lambda data: b"junk" + data[4:]])
def test_a_damaged_member_fails_the_run(compress, damage):
    with pytest.raises(tfr.InputError, match=r"input\.csv is (truncated|damaged)"):
        convert(compress(PLAIN) + damage(compress(PLAIN)))


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_a_member_for_each_row_is_read_in_large_chunks(compress):
    lines = PLAIN.splitlines(keepends=True)[:500]
    chunks = list(
        decompress(io.BytesIO(b"".join(map(compress, lines))), COMPRESSORS[compress], "input", 2000)
    )
    assert chunks == [b"".join(lines)[:2000], b"".join(lines)[2000:]]


def test_zstd_with_a_long_window():
    stream = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})  # as `--long=31` is
    assert convert(stream.compress(b"a,1\nb,2\n") + stream.flush()) == AB


def test_a_workbook_is_named_as_such():
    with zipfile.ZipFile("input.csv", "w") as book:
        book.writestr("sheet", "a,1")
    with pytest.raises(tfr.InputError, match="Excel"):
        convert()


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_guesses_use_evidence_wherever_it_is(compress):
    content = "b\t7\n" * 20_000 + '"x ""y""\nz"\t2,5\n' + "a\t1.234\nb\t0,5\n"
    with small_blocks(4096, 20_000, 1000):
        found = convert(compress(content.encode()), "t:str v:float", **TSV)
    assert (len(found), found[-2], found[-3]) == (20_003, {"t": "a", "v": 1234}, {"t": 'x "y"\nz', "v": 2.5})


def test_bytes_are_not_validated_but_their_neighbours_are():
    assert convert(b'"\xff""",a\n', "b:bytes t:str") == [{"b": '\udcff"', "t": "a"}]
    with pytest.raises(tfr.InputError, match="line 2"):
        convert(b"\xff,a\nb,\xff\n", "b:bytes t:str")


def test_each_file_has_its_own_header_and_dialect():
    Path("in").mkdir()
    Path("in/part10.csv").write_text("y;t\n3;c\n")
    Path("in/part2.csv").write_text("t,y\na,1\nb,2")
    Path("in/part3.csv").write_text(" \n")
    Path("in/README.md").write_text("These are the parts.")
    assert convert(from_path="in", **HEADER) == rows("a", "b", "c")
    read = [(file["path"], file["delimiter"], file["rows"]) for file in manifest()["inputs"]]
    assert read == [("part2.csv", ",", 2), ("part3.csv", ",", 0), ("part10.csv", ";", 1)]


def test_headers_taken_by_position_must_agree():
    Path("a.csv").write_text("p,q\na,1\n")
    Path("b.csv").write_text("q,p\n2,b\n")
    with pytest.raises(tfr.InputError, match=r"a\.csv.*b\.csv"):
        convert(from_path="*.csv", **HEADER)


def test_one_wholly_bad_file_fails_the_run():
    Path("b.csv").write_text("x,y\n")
    with pytest.raises(tfr.InputError, match=r"Every row of b\.csv"):
        convert("a,1\n", from_path="*.csv")


def test_outputs_and_the_metadata_are_never_inputs():
    for _ in range(2):
        assert convert("a,1\nx,y\nb,2\n", from_path="**/*") == AB


def test_a_name_with_brackets_is_not_a_glob():
    assert convert("a,1\nb,2\n", file="sales[1].csv") == AB


def test_source_and_skip():
    columns = [
        {"name": "t", "feature_type": "str", "source": "Text"},
        {"name": "note", "feature_type": "int", "skip": True},
        {"name": "y", "feature_type": "int"},
    ]
    assert convert("y,note,text\n1,?,a\n2,?,b\n", columns, **HEADER) == AB
    assert convert("a,?,1\nb,?,2\n", columns) == AB


def test_the_manifest_and_the_rejects_account_for_every_line():
    result = tfr.convert(metadata("Title\n\nt,y\na,\n\nb,x\n", **HEADER), only_convert=True)
    assert manifest()["skipped"] == {"blank": 2, "title": 1, "header": 1}
    assert (manifest()["missing"], result.rows, result.rejected) == ({"y": 1}, 1, 1)
    assert rejects() == [
        {
            "file": "input.csv",
            "line": 6,
            "column": "y",
            "reason": "'x' is not an integer",
            "text": "b,x",
            "kind": "value",
        }
    ]
    assert "title lines" in result.notes[0]


@pytest.mark.parametrize("start", [b"", b"a,1\n" * 100])
def test_a_row_past_the_limit_is_refused(start):
    with pytest.raises(tfr.InputError, match=rf"line {start.count(10) + 1}.*64 MiB"):
        convert(gzip.compress(start) + gzip.compress(b"x" * 2**20) * 65 + gzip.compress(b",1\n"))


def test_a_quote_that_stays_open_past_the_row_limit_breaks_only_its_line(monkeypatch):
    for module in ("quotes", "rows"):
        monkeypatch.setattr(f"tfr.inputs.csv.{module}.MAX_ROW_BYTES", 1000)
    with small_blocks():
        assert len(convert(b'"open,1\n' + PLAIN + b'"b",2\n')) == 2001
    assert bad_lines() == [1]


@pytest.mark.parametrize(
    ("content", "columns", "level"),
    [
        ("Title\nt,y\na,1\n", "t:str y:int", "INFO"),
        ("By,Al\nt,y\na,1\n", "t:str y:int", "WARNING"),
        ("text,label\na,1\n", "t:str y:int", "INFO"),
        ("x,1\na,1\n", "t:str y:int", "WARNING"),
        ('v\n"1,5"\n"2,5"\n1.234\n', "v:float", "WARNING"),
        ("t,discount\na,1\n", "t:str y:int", "WARNING"),
        ("t,y\na,1\n,\n", "t:str y:int", "WARNING"),
        ("t,y\na,1\nt,y\n", "t:str y:int", "WARNING"),
        ("t,y\na,1\nTotal,1\n", "t:str y:int", "WARNING"),
        ('y,t\n1, "a"\n', "t:str y:int", "WARNING"),
        ("y, t\n1, a\n2, b\n", "t:str y:int", "WARNING"),
        ("t,y\n'a',1\n'b',2\n", "t:str y:int", "WARNING"),
    ],
)
def test_an_adaptation_that_may_cost_or_change_rows_is_a_warning(content, columns, level, caplog):
    caplog.set_level("INFO", "tfr")
    convert(content, columns, **HEADER)
    assert [record.levelname for record in caplog.records if record.name == "tfr"] == [level]


@pytest.mark.parametrize("blocks", [(1 << 20, 1 << 24), (7, 20)])
@pytest.mark.parametrize(
    ("content", "kept", "bad"),
    [
        ("1,30,\n2,,41,\n3,50,\n", [1, 3], [2]),
        ('1,30,""\n2,,41,""\n3,50,x\n', [1, 3], [2]),
        ("1,30,,\n2,,41,,\n3,50,x,\n", [1, 3], [2]),
        ("1,30,x\n" * 150 + "1,30,\n" * 50 + "2,,41,\n", [1] * 200, [201]),
        ("1,30, \n2,,41, \n3,50, \n", [1, 3], [2]),
        ('1,30," "\n2,,41," "\n3,50," "\n', [1, 3], [2]),
        ("1,30,,\n2,41,,\n3,50,\n", [1, 2, 3], []),
        ("1,30,x\n2,41,y,\n3,50,z\n", [1, 2, 3], []),
    ],
    ids=[
        "empty",
        "quoted",
        "all rows end with a delimiter",
        "empty only later",
        "spaces",
        "quoted spaces",
        "usual",
        "never empty",
    ],
)
def test_a_wider_row_is_bad_where_the_last_column_is_often_empty(content, kept, bad, blocks):
    with small_blocks(*blocks):
        assert [row["id"] for row in convert(content, "id:int age:str note:str")] == kept
    assert bad_lines() == bad


def test_rows_that_are_skipped_are_counted_over_all_files():
    Path("b.csv").write_text("t,y\n,\nc,3\nt,y\n")
    path = metadata("t,y\na,1\n,\n\n,\nt,y\nb,2\n", from_path="*.csv", **HEADER)
    assert tfr.convert(path, only_convert=True).notes == (
        "b.csv and 1 other file: skipped 3 rows whose cells are all empty.",
        "b.csv and 1 other file: skipped 2 rows where the header or a title comes again.",
    )
    assert manifest()["skipped"] == {"blank": 4, "title": 0, "header": 4}


def test_a_row_equal_to_a_header_of_numbers_is_kept():
    assert convert("0,1\n0,1\n1,0\n", "0:int 1:int", **HEADER) == [{"0": 0, "1": 1}, {"0": 1, "1": 0}]


def test_the_name_of_a_single_column_is_a_row_among_words_but_not_among_numbers():
    assert [row["word"] for row in convert("word\ncat\nword\n", "word:str", **HEADER)] == ["cat", "word"]
    assert convert("n\n1\nn\n2\n", "n:int", **HEADER) == [{"n": 1}, {"n": 2}]


def test_row_names_can_be_kept():
    found = convert('"y"\n"Fiat"\t1\n', "row.names:str y:int", **TSV, **HEADER)
    assert found == [{"row.names": "Fiat", "y": 1}]


@pytest.mark.parametrize(
    "cells",
    [
        ["843.733", "1.250", "3,5"],
        ["3,5", "843.733", "1.250"],
        ["3,5", "843.733"],
        ["843.733"] + ["5"] * 500 + ["3,5", "4,5"],
        ["843.733"] * 20 + ["3,5"] * 3,
        ["3,5"] * 2 + ["843.733"] * 5000,
        ["843.733"] * 50 + ["1.234,5"],
        ["843,733"] * 50 + ["3.5"],
        ["843,733"] * 50 + ["3,5"],
        ["843,733"] * 5000 + ["3.5"] * 9000,
    ],
    ids=lambda cells: f"{cells[0]} to {cells[-1]}, {len(cells)}",
)
def test_a_few_numbers_do_not_decide_the_decimal_mark_for_many(cells):
    with (
        small_blocks(300, 1000),
        pytest.raises(tfr.InputError, match=r"input\.tsv, line \d.*convert\.decimal"),
    ):
        convert("".join(f"a\t{cell}\n" for cell in cells), "t:str v:float", **TSV)


def test_a_late_decimal_comma_is_a_bad_row():
    found = convert("a\t843.750\n" * 5000 + "b\t3,5\n", "t:str v:float", **TSV)
    assert (found, bad_lines()) == ([{"t": "a", "v": 843.75}] * 5000, [5001])


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("1.250e-01;a\n2.500E+03;b\n", [0.125, 2500]),
        ("1,250e-01;a\n2,5;b\n1.250e1;c\n", [0.125, 2.5]),
        ("3,5;a\n" + "12.25;b\n" * 2 + "843.750;c\n", [12.25, 12.25, 843.75]),
        ("1,234;a\n1,234.5;b\n", [1234, 1234.5]),
        ("1.234;a\n2,5;b\n0,25;c\n", [1234, 2.5, 0.25]),
    ],
)
def test_marks_that_leave_no_doubt(content, values):
    assert [row["v"] for row in convert(content, "v:float t:str", delimiter=";")] == values


def test_a_file_with_several_names_is_read_once():
    Path("in").mkdir()
    Path("link").symlink_to("in")
    path = metadata("a,1\nb,2\n", file="in/b.csv", from_path=["in/b.csv", "./in/b.csv", "link/*.csv"])
    result = tfr.convert(path, only_convert=True)
    assert result.rows == 2
    assert "link/b.csv is in/b.csv" in result.notes[0]
    Path("hard.csv").hardlink_to("in/b.csv")
    for other in ("./in/b.csv", "link", "hard.csv", "in/../in/b.csv"):
        with pytest.raises(tfr.UsageError, match=r"\.csv into two splits, 'train' and 'test'"):
            convert(from_path=None, top={"splits": {"files": {"train": "in/b.csv", "test": other}}})


def test_numbers_with_three_decimals_need_no_majority():
    found = convert("a\t5,125\nb\t7,375\nc\t0,625\n" * 100, "t:str v:float", **TSV)
    assert [row["v"] for row in found] == [5.125, 7.375, 0.625] * 100


def test_a_file_without_the_second_header_row_stops_the_run():
    Path("b.csv").write_text("t,y\nb,2\nc,3\n")
    with pytest.raises(tfr.InputError, match=r"b\.csv, line 2.*header_rows.*a\.csv"):
        convert("t,y\n,cm\na,1\n", file="a.csv", from_path="*.csv", header_rows=2, **HEADER)


def test_a_quote_after_a_crlf_among_crs_opens_a_cell():
    content = "a,b\r" + '"x",1\r' * 20_000 + 'z,3\r\n"y,",4\r\n",5\rw,6\r'
    rows = convert(content, skip_header=True, batch_size=100_000)
    assert [(row["t"], row["y"]) for row in rows[-4:]] == [("x", 1), ("z", 3), ("y,", 4), ("w", 6)]
    assert bad_lines() == [20_004]
