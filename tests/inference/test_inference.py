import gzip
import random
from pathlib import Path

import pandas as pd
import pytest

import tfr
from tests.support.run import read_rows
from tests.support.shards import image
from tfr.inference.draft import to_json
from tfr.inference.files import draft_metadata
from tfr.inference.hints import Hints
from tfr.inputs.spool import Spool
from tfr.storage import Access


def infer(content, file="data.csv", **hints):
    """Guess metadata, convert with it unedited, and return the metadata and the records."""
    Path(file).write_bytes(content.encode() if isinstance(content, str) else content)
    draft = draft_metadata([file], Hints(**hints), Access(), Spool())
    metadata = {"_guesses": [note.text for note in draft.notes + draft.remarks]} | draft.document
    Path("m.json").write_text(to_json(metadata))
    assert tfr.convert("m.json", only_convert=True).rejected == 0
    return metadata, read_rows()


TYPES = [
    (["1", "", "NA", "-3"], "int"),
    (["1.0", "", "3.0"], "int"),
    (["1.0", "2.0"], "float"),
    (["1", "2.5", "inf"], "float"),
    (["1700000007.25", "1"], "float64"),
    (["16777217", "0.5"], "float64"),
    (["1e+50"], "float64"),
    (["1e-50"], "float64"),
    (["9007199254740993", "1.5"], "str"),
    (["2.5", "#DIV/0!", "#VALUE!"], "float"),
    (["#DIV/0!"], "str"),
    (["[1700000007.25]"], "str"),
    (["007", "12"], "str"),
    (["00501", "10001"], "str"),
    (["+4915112345678"], "str"),
    (["9223372036854775808", "1"], "str"),
    (["192.168.100.200"], "str"),
    (["1,234", "2,500"], "str"),
    (["1,234,567", "12"], "int"),
    (["1\xa0200", "7"], "int"),
    (["1,5", "2"], "float"),
    (["1 234,5", "12,5"], "float"),
    (["+33 6 12 34 56 78"], "str"),
    (["12E3", "45E1", "7"], "str"),
    (["12E3 4"], "str"),
    (["1e+05", "20"], "int"),
    (["1.5", "2e3"], "float"),
    (["843.733", "1.250", "3,5"], "str"),
    (["843,733"] * 9 + ["3.5"], "str"),
    (["843.733"] * 500 + ["3,5"], "str"),
    (["01/02/2024", "03/04/2024"], "str"),
    (["13/02/24"], "str"),
    (["0", "1"], "int"),
    (["True", "false", ""], "bool"),
    (["no", "no"], "str"),
    (["2024-01-02", "2024-01-02T03:04:05Z"], "timestamp"),
    (["2024-13-45"], "str"),
    (["[1, 2]", "[]"], "int_list"),
    (["101 7592 102", "5"], "int_list"),
    (["[1, 2.5]"], "float_list"),
    (["['a', 'b']", "[]"], "str_list"),
    (["[deleted]"], "str"),
    (["NA", ""], "str"),
]


@pytest.mark.parametrize(("cells", "kind"), TYPES)
def test_types(cells, kind):
    metadata, rows = infer("n,v\n" + "".join(f'{n},"{cell}"\n' for n, cell in enumerate(cells)))
    assert (metadata["columns"][1]["feature_type"], len(rows)) == (kind, len(cells))


def test_a_column_gets_the_same_type_beside_any_others():
    alone = [(cells, kind) for cells, kind in TYPES if not any("," in cell for cell in cells)]
    rows = [[cells[n % len(cells)] for cells, _ in alone] for n in range(30)]
    content = pd.DataFrame(rows).add_prefix("c").to_csv(index=False)
    assert [column["feature_type"] for column in infer(content)[0]["columns"]] == [kind for _, kind in alone]


@pytest.mark.parametrize("row", [0, 1, 4, 5, 20, 21, 99])
def test_one_cell_in_any_row_decides_a_type(row):
    lines = [f"{n},{n},2024-02-{n % 28 + 1:02},{n % 28 + 1}/2/2024\n" for n in range(100)]
    lines[row] = f"{row},0.5,2024-02-30,30/2/2024\n"
    types = [column["feature_type"] for column in infer("a,b,c,d\n" + "".join(lines))[0]["columns"]]
    assert types == ["int", "float", "str", "str"]


WANTED = [{"name": "café", "score": 1.5}, {"name": "b", "score": 2}]
FORMS = {
    "semicolons": "name;score\r\ncafé;1,5\r\nb;2\r\n",
    "titles": "Export of May,\n\nname,score\ncafé,1.5\nb,2\n",
    "sep line": "sep=|\nname|score\ncafé|1.5\nb|2\n",
    "trailing delimiters": "name,score,,\ncafé,1.5,,\nb,2,,\n",
    "Windows-1252": "name,score\ncafé,1.5\nb,2\n".encode("cp1252"),
    "UTF-16 tabs": "name\tscore\r\ncafé\t1.5\r\nb\t2\r\n".encode("utf-16"),
    "padded title": ",,Report of May\nname,score,\ncafé,1.5,\nb,2,\n",
    "title with commas": "Saved as new set,Run 22 on Monday, March 3\nname,score\ncafé,1.5\nb,2\n",
    "title with a year": "Sales report, 2024\nname,score\ncafé,1.5\nb,2\n",
    "ruled": "name  score\n----  -----\ncafé    1.5\nb         2\n",
    "CR lines, blank at the end": "name,score\rcafé,1.5\r\rb,2\r\r",
    "total with more words": "name;score\ncafé;1,5\nb;2\nTotal (all);3,5\n",
    "comments": "# made by us, in May\n# v2\nname,score\ncafé,1.5\nb,2\n",
    "units": "name,score\n,points\ncafé,1.5\nb,2\n",
    "units in brackets": "name,score\ntext,[cm]\ncafé,1.5\nb,2\n",
    "total": "name,score\ncafé,1.5\nb,2\nTotal,3.5\n",
    "header again": "name,score\ncafé,1.5\n\ufeffname,score\nb,2\n",
    "R's row names": '"name" "score"\n"1" "café" 1.5\n"2" "b" 2\n',
    "padded": "name, score\ncafé, 1.5\nb, 2\n",
    "single quotes": "'name','score'\n'café',1.5\n'b',2\n",
    "double colons": "name::score\ncafé::1.5\nb::2\n",
    "double bars": "name||score\ncafé||1.5\nb||2\n",
    "aligned": "name  score\ncafé    1.5\nb         2\n",
    "CR lines, final LF": "name,score\rcafé,1.5\rb,2\n",
    "UTF-16 without a BOM": "name,score\ncafé,1.5\nb,2\n".encode("utf-16-le"),
    "gzip": gzip.compress('"name"\t"score"\n"café"\t1.5\n"b"\t2\n'.encode()),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_forms(content):
    assert infer(content)[1] == WANTED


def test_guesses_are_written_down():
    metadata, rows = infer('문장\t번호\n"안녕" 하세요\t1\n'.encode("cp949"), "data.tsv")
    assert metadata["convert"] == {
        "from_path": "data.tsv",
        "to_path": "out",
        "file_type": "tsv",
        "delimiter": "\t",
        "quoting": False,
        "encoding": "cp949",
        "skip_header": True,
        "match_header": "name",
        "shard_size": "100MB",
        "max_error": 0,
        "index": "auto",
    }
    assert rows == [{"문장": '"안녕" 하세요', "번호": 1}]


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("a,1\nb,2\n", ["column_1", "column_2"], 2),
        ("a;1,5\nb;2,5\n", ["column_1", "column_2"], 2),
        ("a,1,\nb,2,x\n", ["column_1", "column_2", "column_3"], 2),
        ("text,label\nHello there.,greeting\n", ["text", "label"], 1),
        ("Hello there.,greeting\nBye.,farewell\n", ["column_1", "column_2"], 2),
        ("land,2019,2020\nx,1.5,2.5\n", ["land", "2019", "2020"], 1),
        ("Who,,How\nid,name,score\n1,a,2\n", ["id", "name", "score"], 1),
        ('id\ttext\tn\n1\t"a\nb"\t2\n2\t"c\nd"\t3\n', ["id", "text", "n"], 2),
        (",a,a\n0,1,2\n", ["column_1", "a", "a_3"], 1),
        ("text,label,\ngood,pos,\nso so,neg,check\nfine,pos,\n", ["text", "label", "column_3"], 3),
        ("Made:,2024-05-01,,\na,b,c,d\n1,2,3,4\n", ["a", "b", "c", "d"], 1),
        ("39,?,Male\n50,13,Female\n38,9,Male\n", ["column_1", "column_2", "column_3"], 3),
        (",0,1\n0,0.5,0.2\n", ["column_1", "0", "1"], 1),
        ("user,0,1\nu1,0.5,0.2\n", ["user", "0", "1"], 1),
        ("u0,0,1\nu1,4,2\n", ["column_1", "column_2", "column_3"], 2),
        ("a,b,notes\n1,2,\n3,4,\n", ["a", "b", "notes"], 2),
        ("town,share,2016 vote%\nAda,45%,79.1%\nBly,30%,51.0%\n", ["town", "share", "2016 vote%"], 2),
        ("Who is it?,Your e-mail?\nAl B.,al@x.org\nCy D.,cy@y.org\n", ["Who is it?", "Your e-mail?"], 2),
        ("Like it?,Why so?\n" + "Lots,Fun\nNever,Dull\n" * 6, ["Like it?", "Why so?"], 12),
        ("Your name?,Where do you live?\nAnn,Paris\nBob,Rome\n", ["Your name?", "Where do you live?"], 2),
        ("Staff, March\nname,city,job\nAnn,Paris,a\nBob,Rome,b\n", ["name", "city", "job"], 2),
        ("time,v\n[s],[m/s]\n1,2.5\n2,3.5\n", ["time", "v"], 2),
        ("id,pb,cd\nA,<0.1,ND\nB,2.5,3.5\nC,1.5,2.5\n", ["id", "pb", "cd"], 3),
        ("id\tn\n1\t5\n2\t6\nTotal\t11\n\t\n\n", ["id", "n"], 2),
        (",0,1\n0,1.5,2.5\n1,3.5,4.5\n" * 2, ["column_1", "0", "1"], 4),
        ('"a"\t"b"\n"TP53"\t1\t2\n"MYC"\t3\t4\n', ["row.names", "a", "b"], 2),
        ('"a"\t"b"\n"7157"\t1\t2\n"4609"\t3\t4\n', ["row.names", "a", "b"], 2),
        ("1.5\nInfinity\n2.5\n", ["column_1"], 3),
        ("std::map,1\nstd::set,2\n", ["column_1", "column_2"], 2),
        ("a,b\n1,x\0\0\0\0\0\n", ["a", "b"], 1),
        ("A-17,red\nB-20,blue\nC-31,green\n", ["column_1", "column_2"], 3),
        ("Results,,\n1,2,3\n4,5,6\n", ["column_1", "column_2", "column_3"], 2),
        ("Staff list,,\nname,town,team\nAl,Ada,red\n", ["name", "town", "team"], 1),
        ("id,seen,rank\n,Response,Film A\n101,Yes,3\n102,No,1\n", ["id", "seen", "rank"], 2),
        ("t,y,z\na,?,?\nb,2,3\nc,4,5\n", ["t", "y", "z"], 3),
        ("t,y\nTotal,1\nb,2\nTotal,3\n", ["t", "y"], 3),
        ("a,b,,\n" + "1,2,,\n" * 200 + "3,4,x,\n", ["a", "b", "column_3"], 201),
        ("1,2,,\n" * 200 + "3,4,,y\n", ["column_1", "column_2", "column_3", "column_4"], 201),
        ("name\nJohn Smith\nAda King\n", ["name"], 2),
        ("name\nstd::map\nstd::set\n", ["name"], 2),
        ('text\n"a, b"\nc; d\n', ["text"], 2),
    ],
)
def test_headers(content, names, rows):
    metadata, found = infer(content)
    assert ([column["name"] for column in metadata["columns"]], len(found)) == (names, rows)


def test_a_category_has_the_values_of_all_rows_though_types_come_from_a_sample(monkeypatch):
    monkeypatch.setattr("tfr.inference.files.UNCHECKED_SAMPLE_BYTES", 1000)
    metadata, rows = infer("label,n\n" + "b,1\n" * 100_000 + "a,2\n", category=["label"])
    assert (metadata["columns"][0]["values"], rows[-1]) == (["a", "b"], {"label": 0, "n": 2})
    assert "from the start of 1 of 1 file" in metadata["_guesses"][0]


def test_a_stray_word_that_makes_numbers_text_is_named():
    metadata, _ = infer("n,v\n" + "1,2.5\n" * 9 + "2,pending\n")
    assert "'v' has mostly numbers, but is text because of 'pending'." in metadata["_guesses"]


def test_points_between_semicolons_are_not_guessed():
    content = "Stadt;Einwohner\nA;12.000\nB;999\n"
    assert (infer(content)[1][0]["Einwohner"], infer(content, decimal=",")[1][0]["Einwohner"]) == (
        "12.000",
        12000,
    )


@pytest.mark.parametrize(
    ("first", "second"), [(",a,b", ",a,bonus"), ("a,a,b", "a,a,bonus"), ("a,b,c", "a,b,d")]
)
def test_files_whose_headers_differ_are_refused(first, second):
    Path("1.csv").write_text(f"{first}\n1,2,3\n")
    Path("2.csv").write_text(f"{second}\n1,2,3\n")
    with pytest.raises(tfr.InputError, match=r"2\.csv"):
        draft_metadata(["*.csv"], Hints(), Access(), Spool())


@pytest.mark.parametrize("content", [";;\n;;\n", "\x0c\n"])
def test_lines_of_only_delimiters_are_not_rows(content):
    with pytest.raises(tfr.InputError, match="no rows"):
        infer(content)


@pytest.mark.parametrize(
    ("content", "keys", "text"),
    [
        ('n,t\n1,"say \\"hi\\", ok"\n2,b\n', {"escape": "\\"}, 'say "hi", ok'),
        ("n,t\n1,a\\,b\n2,b\n", {"escape": "\\"}, "a,b"),
        ("n,t\n1,'it\\'s, ok'\n2,b\n", {"escape": "\\", "quote": "'"}, "it's, ok"),
        ('n, t\n1, "red, big"\n2, "b"\n', {"trim": True}, "red, big"),
        ("n::t\n1::Fly, The (1986)|x\n2::b\n", {"delimiter": "::"}, "Fly, The (1986)|x"),
        ('n   t\n1   "a b"\n22  c\n', {"delimiter": "whitespace"}, "a b"),
        ("n,t\n1,'Tis so\n2,'b'\n3,c\n", {}, "'Tis so"),
        ('n,t\n1,"C:\\"\n2, b\n', {}, "C:\\"),
    ],
)
def test_dialect_keys_are_found_where_they_are_needed(content, keys, text):
    metadata, rows = infer(content)
    found = {key: metadata["convert"].get(key) for key in ("escape", "quote", "trim", "delimiter")}
    assert found == {"escape": None, "quote": None, "trim": None, "delimiter": ","} | keys
    assert rows[0] == {"n": 1, "t": text}


@pytest.mark.parametrize(
    "texts",
    [
        ["the twins'", "'Fine'' day", '"Sure" to \'HIM\' ok"', "\"Run, it's dark"],
        ["'Fine'", "the twins'", '"Run'],
        ['"Sure" he said', "'quoted'", "C:\\'", '"a" b'],
    ],
)
def test_apostrophes_and_stray_quotes_in_a_tsv_are_text(texts):
    _, rows = infer("y\tt\n" + "".join(f"1\t{text}\n" for text in texts), "data.tsv")
    assert [row["t"] for row in rows] == texts


@pytest.mark.parametrize("blank", ['"\n"', '" "', '"\r\n "', "\t", " "])
@pytest.mark.parametrize("header", ['"t";"y"\n', ""])
def test_a_blank_cell_after_the_last_is_not_a_column(header, blank):
    _, rows = infer(f'{header}"a";"1";{blank}\n"b";"2";{blank}\n')
    assert [list(dict(sorted(row.items())).values()) for row in rows] == [["a", 1], ["b", 2]]


def test_a_tsv_with_escapes_inside_quotes():
    assert infer('"y"\t"t"\n1\t"say \\"hi\\""\n2\t"b"\n', "data.tsv")[1][0] == {"y": 1, "t": 'say "hi"'}


def test_an_escape_that_first_shows_late_is_found():
    assert infer("n,t\n" + "1,a\n" * 3000 + '2,"a \\"b\\""\n')[1][-1] == {"n": 2, "t": 'a "b"'}


@pytest.mark.parametrize(
    "cells",
    [
        ["2024/03/04"],
        ["04/03/2024", "13/03/2024"],
        ["3/4/2024", "3/13/2024"],
        ["04-Mar-2024"],
        ["March 4, 2024"],
    ],
)
def test_dates_that_read_one_way_are_typed(cells):
    assert infer("n,day\n" + "".join(f'1,"{cell}"\n' for cell in cells))[1][0]["day"] == 1709510400 * 10**6


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("n,day\n1,04/03/2024\n", "%d/%m/%Y or %m/%d/%Y"),
        ("n,day\n1,04-Mar-24\n", "%d-%b-%y"),
        ("n,v\n1,$5\n2,$7.50\n", "text because of '$5'"),
        ("n,v\n1,3.5-\n2,7\n", "text because of '3.5-'"),
        ('n,v\n1.5,"2,5"\n2.5,"3,5"\n', "the other decimal mark"),
        ("n,v\n1,3.0\n2,7.0\n", "only whole numbers"),
        ("n,day\n1,45355\n", "spreadsheet's dates"),
        ("a:1\nb:2\n", "just one column"),
        ('n,v\n1,843.733\n2,1.250\n3,"3,5"\n', "--decimal"),
    ],
)
def test_what_is_unclear_is_named(content, note):
    assert note in " ".join(infer(content)[0]["_guesses"])


def test_a_word_under_the_header_is_not_guessed():
    content = "t,y\ngood,pending\nb,2\nc,3\n"
    with pytest.raises(tfr.InputError, match=r"line 2.*--header-rows"):
        infer(content)
    assert [len(infer(content, header_rows=rows)[1]) for rows in (1, 2)] == [3, 2]


def test_of_two_full_lines_neither_is_taken_for_a_title():
    content = "name,2019,x\nAnn,low,high\n" + "Cy,1,2\n" * 9
    with pytest.raises(tfr.InputError, match=r"line 1.*--skip-rows 0 for this one, or --skip-rows 1"):
        infer(content)
    assert infer(content, skip_rows=0, header_rows=1)[1][0] == {"name": "Ann", "2019": "low", "x": "high"}
    assert infer(content, skip_rows=1)[1] == [{"Ann": "Cy", "low": 1, "high": 2}] * 9


def test_no_title_is_guessed_if_skip_rows_is_given():
    content = "Results,,\n1,2,3\n4,5,6\n"
    assert [len(infer(content, skip_rows=lines)[1]) for lines in (None, 0)] == [2, 3]


def test_a_column_that_is_renamed_later_stops_the_run():
    infer(",price\n0,1.5\n")
    Path("data.csv").write_text(",discount\n0,0.5\n")
    with pytest.raises(tfr.InputError, match="lacks 'price'"):
        tfr.convert("m.json", only_convert=True)


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (image("JPEG", 8, 8), "a JPEG image"),
        (image("GIF", 8, 8), "a GIF image"),
        (image("BMP", 8, 8), "a BMP image"),
        (random.Random(0).randbytes(4000), "binary"),
    ],
    ids=["JPEG", "GIF", "BMP", "noise"],
)
def test_binary_files_are_refused_by_name(content, kind):
    with pytest.raises(tfr.InputError, match=rf"data\.csv is {kind}"):
        infer(content)


def test_damaged_utf8_is_still_utf8():
    Path("data.csv").write_bytes("t,y\ncafé,1\nüber,2\n".encode() + b"\xff,3\n")
    metadata, notes, *_ = draft_metadata(["data.csv"], Hints(), Access(), Spool())
    assert metadata["convert"]["encoding"] == "utf-8"
    assert "line 4: the row is not valid utf-8" in " ".join(note.text for note in notes)


@pytest.mark.parametrize("last", [b"x", b"\xff"])
def test_a_column_of_bytes_need_not_be_utf8(last):
    metadata, rows = infer(b"a,b\n1,\xff\xfe\n2,%s\n" % last, encoding="utf-8", column=["b=bytes"])
    assert "won't convert" not in " ".join(metadata["_guesses"])
    assert [row["a"] for row in rows] == [1, 2]


def test_a_delimiter_at_the_end_of_some_rows_does_not_hide_it():
    Path("a.csv").write_text("t;y\na;1;\nb;2\nc;3;\nd;4\n")
    tfr.convert("a.csv", to_path="out", name="data")
    assert read_rows() == [{"t": t, "y": y} for y, t in enumerate("abcd", 1)]


@pytest.mark.parametrize("files", [2, 150])
def test_a_column_that_a_later_file_adds_is_kept(files):
    Path("in").mkdir()
    for number in range(files):
        Path(f"in/{number}.csv").write_text("a,b\n1,x\n")
    Path("in/1.csv").write_text('b,new,a\n"y",2.5,3\n')
    tfr.convert("in", to_path="out", name="data")
    assert read_rows()[:2] == [{"a": 1, "b": "x"}, {"a": 3, "b": "y", "new": 2.5}]
    assert tfr.convert("out/data.metadata.json", only_convert=True).status == "unchanged"


def levels(file, **options):
    """Convert, and return the level of each note by its text."""
    events = []
    tfr.convert(file, to_path="out", on_event=events.append, **options)
    return {event.text: event.level for event in events if isinstance(event, tfr.Note)}


@pytest.mark.parametrize(
    ("content", "options", "start", "level"),
    [
        ("t,y\na,1\n", {}, "There is a header", "detail"),
        ("a,1\nb,2\n", {"header": False}, "There is no header", "detail"),
        ("a,1\nb,2\n", {}, "There is no header", "info"),
        ("red,apple\nblue,plum\n", {}, "There is a header", "warning"),
        ("t,y\na,1.0\n", {}, "'y' has only whole numbers", "info"),
        ("t,y\na.png,1\n", {}, "'t' is stored as images, read from ./.", "info"),
        ("t,y\nb.png,1\n", {}, "'t' looks like image paths, but 'b.png' is not in ./.", "warning"),
        ("t,y\n/absent/b.png,1\n", {}, "'t' looks like image paths, but '/absent/b.png' was not", "warning"),
    ],
)
def test_a_guess_is_a_warning_only_if_it_may_need_action(content, options, start, level):
    Path("a.png").write_bytes(image("PNG", 8, 8))
    Path("data.csv").write_text(content)
    assert [found for text, found in levels("data.csv", **options).items() if text.startswith(start)] == [
        level
    ]


def test_an_image_behind_a_link_is_not_called_absent(tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "a.png"
    outside.write_bytes(image("PNG", 8, 8))
    Path("data").mkdir()
    Path("data/a.png").symlink_to(outside)
    Path("data/t.csv").write_text("t,y\na.png,1\n")
    assert any("'a.png' leads outside ./ or ./data/." in text for text in levels("data/t.csv"))
