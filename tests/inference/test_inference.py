import gzip
from pathlib import Path

import pytest

import tfr
from tests.support.run import read_rows
from tfr.inference.draft import Hints, draft_metadata, to_json
from tfr.storage import Access


def infer(content, file="data.csv", **hints):
    """The metadata, once it has converted with no editing, and the records."""
    Path(file).write_bytes(content.encode() if isinstance(content, str) else content)
    metadata, _ = draft_metadata([file], Hints(**hints), Access())
    Path("m.json").write_text(to_json(metadata))
    assert tfr.convert("m.json", only_convert=True).rejected == 0
    return metadata, read_rows()


TYPES = [
    (["1", "", "NA", "-3"], "int"),
    (["1.0", "", "3.0"], "int"),
    (["1.0", "2.0"], "float"),
    (["1", "2.5", "inf"], "float"),
    (["007", "12"], "str"),
    (["00501", "10001"], "str"),
    (["+4915112345678"], "str"),
    (["9223372036854775808", "1"], "str"),
    (["192.168.100.200"], "str"),
    (["1,234", "2,500"], "str"),
    (["1,234,567", "12"], "int"),
    (["1,5", "2"], "float"),
    (["1 234,5", "12,5"], "float"),
    (["+33 6 12 34 56 78"], "str"),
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


WANTED = [{"name": "café", "score": 1.5}, {"name": "b", "score": 2}]
FORMS = {
    "semicolons": "name;score\r\ncafé;1,5\r\nb;2\r\n",
    "titles": "Export of May,\n\nname,score\ncafé,1.5\nb,2\n",
    "sep line": "sep=|\nname|score\ncafé|1.5\nb|2\n",
    "trailing delimiters": "name,score,,\ncafé,1.5,,\nb,2,,\n",
    "Windows-1252": "name,score\ncafé,1.5\nb,2\n".encode("cp1252"),
    "UTF-16 tabs": "name\tscore\r\ncafé\t1.5\r\nb\t2\r\n".encode("utf-16"),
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
        "shard_size": "100MB",
        "max_error": 0,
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
        ('text\n"a, b"\nc; d\n', ["text"], 2),
    ],
)
def test_headers(content, names, rows):
    metadata, found = infer(content)
    assert ([column["name"] for column in metadata["columns"]], len(found)) == (names, rows)


def test_a_category_has_the_values_of_all_rows_though_types_come_from_a_sample(monkeypatch):
    monkeypatch.setattr("tfr.inference.sample.SAMPLE_BYTES", 1000)
    metadata, rows = infer("label,n\n" + "b,1\n" * 100_000 + "a,2\n", category=["label"])
    assert (metadata["columns"][0]["values"], rows[-1]) == (["a", "b"], {"label": 0, "n": 2})
    assert "from the start of 1 of 1 file" in metadata["_guesses"][0]


def test_a_stray_word_that_makes_numbers_text_is_named():
    metadata, _ = infer("n,v\n" + "1,2.5\n" * 9 + "2,#DIV/0!\n")
    assert "'v' has mostly numbers, but is text because of '#DIV/0!'." in metadata["_guesses"]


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
        draft_metadata(["*.csv"], Hints(), Access())


def test_only_delimiters_are_no_rows():
    with pytest.raises(tfr.InputError, match="no rows"):
        infer(";;\n;;\n")
