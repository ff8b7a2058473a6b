"""`tfr DATA... -o FOLDER`, the flags that replace metadata, and help with the first command."""

import fcntl
import json
import os
import re
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest

import tfr
from tests.support.run import ROOT, TFR, cli, manifest, metadata, read_rows, rejects, snapshot
from tests.support.tables import FORMATS, write_table
from tfr.cli.main import main
from tfr.metadata.flags import parse_columns

ROWS = [{"text": f"row {n}", "label": n % 3, "user": f"u{n % 10}"} for n in range(60)]
TABLE = pa.Table.from_pylist(ROWS)


def saved(name="data"):
    return json.loads(Path(f"out/{name}.metadata.json").read_text())


@pytest.mark.parametrize("kind", FORMATS)
def test_one_command_converts_and_saves_metadata_that_repeats_it(cloud, kind):
    assert (
        "Wrote 60 rows in 1 shard" in cli(write_table("data", kind, TABLE), "-o", "out", "--shuffle").stdout
    )
    assert sorted(row["text"] for row in read_rows()) == sorted(row["text"] for row in ROWS)
    assert {"shard_size": "100MB", "max_error": 0, "file_type": FORMATS[kind]}.items() <= saved()[
        "convert"
    ].items()
    assert tfr.convert("out/data.metadata.json", only_convert=True).status == "unchanged"
    assert cloud.proxy.log == []


@pytest.mark.parametrize("kind", ["csv", "jsonl.gz", "parquet", "arrows", "tfrecord"])
def test_standard_input(kind):
    with open(write_table("in", kind, TABLE), "rb") as file:
        cli("-", "-o", "out", stdin=file)
    assert (read_rows(), saved()["convert"]["from_path"]) == (ROWS, "-")
    assert sorted(snapshot()) == [
        "data.manifest.json",
        "data.metadata.json",
        "data.tfrecord-00000-of-00001.gz",
        "index/data.tfrecord-00000-of-00001.gz.idx",
    ]


def test_pipes_with_metadata_and_with_init():
    cli(metadata(None), "--from-path", "-", "-m", "csv", "--only-convert", input="a,1\nb,x\n")
    assert (read_rows(), rejects()[0]["file"]) == ([{"t": "a", "y": 1}], "stdin")
    subprocess.run(["bash", "-c", '"$@" <(echo \'{"y": 5}\') -o out', "bash", *TFR], check=True)
    assert read_rows() == [{"y": 5}]
    assert json.loads(cli("init", "-", input='{"y": 5}').stdout)["columns"] == [
        {"name": "y", "feature_type": "int"}
    ]


def test_the_spool_of_a_killed_run_is_removed_and_that_of_a_live_one_is_not():
    os.mkdir("out")
    Path("out/.tfr-spool-dead").write_text("x")
    with open("out/.tfr-spool-live", "w") as live:
        fcntl.flock(live, fcntl.LOCK_EX)
        print("x", file=live, flush=True)
        cli("-", "-o", "out", input="y\n1\n")
    assert [name for name in os.listdir("out") if name[0] == "."] == [".tfr-spool-live"]


def test_it_uploads_only_to_a_destination(cloud):
    path = write_table("data", "parquet", TABLE)
    for flags in (["--only-convert", "false"], ["--delete-after-upload"]):
        assert "Pass --destination" in cli(path, "-o", "out", *flags, code=2).stderr
    assert cloud.proxy.log == []
    cli(path, "-o", "out", "--destination", f"{cloud.url}/set")
    assert "set/data.manifest.json" in cloud.objects("set/")


def test_doubtful_guesses_are_warnings():
    told = cli("-", "-o", "out", "-q", input="name,price\n" + "a,1.5\n" * 9 + "b,free\n").stderr
    assert told == "Warning: 'price' has mostly numbers, but is text because of 'free'.\n"
    assert "There is a header" in cli("-", "-o", "out", "-q", input="red,apple\nblue,plum\n").stderr


def test_a_dry_run_writes_nothing():
    assert "would write 1 row" in cli("-", "-o", "out", "--dry-run", input="y\n1\n").stdout
    assert os.listdir() == []


def test_a_failed_run_leaves_metadata_to_edit_but_keeps_that_of_a_dataset():
    path = write_table("data", "csv", TABLE)
    cli(path, "-o", "out", "--column", "text=int", code=1)
    assert saved()["columns"][0]["feature_type"] == "int"
    cli(path, "-o", "out")
    cli(path, "-o", "out", "--column", "text=float", code=1)
    assert saved()["columns"][0]["feature_type"] == "str"


@pytest.mark.parametrize("form", ["direct", "init", "metadata"])
def test_flags_set_the_name_the_splits_and_columns(form):
    path = write_table("in", "jsonl", TABLE)
    flags = ["--name", "mine", "--split", "train=70%,test=0.3", "--group-by", "user"]
    flags += ["--column", "label=category,values=2,1,0", "--column", "copy=str,source=text"]
    if form == "init":
        cli("init", path, "-o", "m.json", *flags)
        cli("m.json", "--only-convert")
    elif form == "metadata":
        metadata(None, "text:str label:int user:str", to_path="elsewhere")
        cli("m.json", "--from-path", path, "-o", "out", "--only-convert", *flags)
    else:
        cli(path, "-o", "out", *flags)
    train, test = (read_rows(name="mine", split=split) for split in ("train", "test"))
    assert {row["user"] for row in train}.isdisjoint(row["user"] for row in test)
    wanted = [row | {"label": 2 - row["label"], "copy": row["text"]} for row in ROWS]
    assert sorted(train + test, key=lambda row: int(row["text"][4:])) == wanted


@pytest.mark.parametrize("kind", ["csv", "parquet", "tfrecord"])
def test_a_category_gets_the_values_of_all_rows_and_a_split_is_saved_as_given(kind):
    tfr.convert(write_table("data", kind, TABLE), to_path="out", column="user=category", split="a=0.5,b=0.5")
    assert manifest()["features"][-1]["values"] == [f"u{n}" for n in range(10)]
    assert saved()["splits"] == {"fractions": {"a": 0.5, "b": 0.5}}


def test_a_folder_that_a_flag_names_starts_at_the_working_directory():
    os.mkdir("job")
    Path("job/in.csv").write_text("a,1\n")
    os.rename(metadata(None, file="in.csv"), "job/m.json")
    cli("job/m.json", "-o", "here", "--only-convert")
    assert read_rows("here") == [{"t": "a", "y": 1}]


@pytest.mark.parametrize(
    ("flag", "keys"),
    [
        ("a b,c=Integer,required", {"name": "a b,c", "feature_type": "int", "required": True}),
        ("t=tokens,tokenizer=a/b,length=8", {"feature_type": "tokens", "tokenizer": "a/b", "length": 8}),
        ("t=timestamp,format=%b %d, %Y", {"feature_type": "timestamp", "format": "%b %d, %Y"}),
        (
            "t=int_list,separator=,,pad=0,length=2",
            {"feature_type": "int_list", "separator": ",", "pad": "0", "length": 2},
        ),
    ],
)
def test_the_column_flag(flag, keys):
    assert parse_columns(flag) == [{"name": "t"} | keys]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inspec out", "Did you mean `tfr inspect`?"),
        ("help", "Did you mean `tfr --help`?"),
        ("data.csv", "data.csv is data, not metadata. To convert data, add `-o FOLDER`"),
        ("az://bucket/a.parquet -o out", "not az:// ones"),
        ("init http://127.0.0.1:1/a.csv", "not http:// ones"),
        ("book.xlsx -o out", "book.xlsx is a workbook"),
        ("absent.parquet -o out", "matches no file"),
        ("data.csv data.jsonl -o out", "data.csv and data.jsonl have different formats"),
        ("data.csv -o out --column txt=str", "Did you mean 'text'?"),
        ("data.csv -o out --column text", "Give NAME=TYPE"),
        ("data.csv -o out --column text=str,lenght=3", "Did you mean 'length'?"),
        ("data.csv -o out --split 0.9,0.1", "as in train=0.9,test=0.1"),
        ("data.csv -o out --split a=0.9,b=0.2", "add up to 1.1"),
        ("data.csv -o out --group-by user", "Add --split"),
        ("data.csv -o out --only-upload", "needs a metadata file"),
    ],
)
@pytest.mark.slow
def test_mistakes_are_named(arguments, message):
    write_table("data", "csv", TABLE)
    write_table("data", "jsonl", TABLE)
    assert message in cli(*arguments.split(), code=2).stderr
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("files", "kept"),
    [
        (["a1", "a10", "a2", "b1"], "in/*.csv"),
        (["a1", "a10", "a2"], "in/a*.csv"),
        (["a1", "b1"], None),
        (["b1", "a2", "a10", "a1"], None),
    ],
)
def test_init_keeps_the_glob_that_a_shell_expanded_or_says_that_it_cannot(files, kept):
    os.mkdir("in")
    for stem in ("a1", "a2", "a10", "b1"):
        write_table(f"in/{stem}", "csv", TABLE)
    paths = [f"in/{stem}.csv" for stem in files]
    done = cli("init", *paths)
    assert json.loads(done.stdout)["convert"]["from_path"] == (kept or paths)
    assert ("and no later ones" in done.stderr) == (kept is None)


def test_the_help_shows_the_common_flags():
    text = cli("-h").stdout
    assert all(flag in text for flag in ("-o, --to-path", "--shuffle", "--split", "--destination"))


@pytest.mark.parametrize("command", ["convert", "init"])
def test_the_help_has_each_flag_in_one_group_and_the_common_ones_first(command):
    text = cli(command, "-h").stdout
    listed = re.findall(r"^  (-[\w-]+)", text, re.MULTILINE)
    flags = [option.opts[0] for option in main.get_command(None, command).params if option.opts[0][0] == "-"]
    assert sorted(listed) == sorted([*flags, "-h"])
    assert listed[:3] == ["-o", "--column", "--split"]
    assert text.index("Common options:") < text.index("CSV and TSV (to correct a guess):")


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("in", ["plain,init", "plain,inspect", "plain,input.csv"]),
        ("data/", ["file,data/"]),
        ("--shu", ["plain,--shuffle"]),
        ("inspect o", ["file,o"]),
        ("a.csv -o o", ["file,o"]),
        ("--only-convert m", ["file,m"]),
    ],
)
def test_the_shell_is_offered_files(words, offered):
    Path("input.csv").touch()
    variables = {
        "_TFR_COMPLETE": "bash_complete",
        "COMP_WORDS": f"tfr {words}",
        "COMP_CWORD": str(len(words.split())),
    }
    assert cli(env=os.environ | variables).stdout.split() == offered


@pytest.mark.parametrize(("command", "output"), [("*", "out"), ("*", "."), (".", "out"), ("'*.csv'", ".")])
def test_a_rerun_takes_new_files_and_not_its_own_output(command, output):
    os.mkdir("sales")
    for rows, name in [(60, "2024-01"), (120, "2024-02")]:
        write_table(f"sales/{name}", "csv", TABLE)
        named = " --name sales" * (command == "*")
        subprocess.run(
            ["bash", "-c", f'"$@" {command} -o {output}{named}', "bash", *TFR], check=True, cwd="sales"
        )
        assert manifest(f"sales/{output}", "sales")["rows"] == rows


def test_edited_metadata_is_kept():
    path = write_table("data", "csv", TABLE)
    assert "tfr out/data.metadata.json --only-convert" in cli(path, "-o", "out").stderr
    edited = Path("out/data.metadata.json").read_text().replace('"int"', '"float"')
    Path("out/data.metadata.json").write_text(edited)
    assert "has been edited, so it is kept" in cli(path, "-o", "out", "--shuffle").stderr
    assert Path("out/data.metadata.json").read_text() == edited


def test_metadata_and_data_are_told_apart():
    assert (
        "stdin holds metadata"
        in cli("-", "-o", "out", input=Path(metadata("a,1")).read_text(), code=2).stderr
    )
    assert "Can't read the metadata file" in cli("typo.json", "-o", "out", code=2).stderr
    Path("rows.json").write_text('{"columns": [{"y": 1}]}\n' * 2)
    assert "If it is data, add `-o FOLDER`" in cli("rows.json", "--only-convert", code=2).stderr
    assert "Wrote 2 rows" in cli("rows.json", "-o", "out").stdout


def test_a_good_run_says_what_it_guessed_what_it_wrote_and_how_to_read_it():
    Path("a.csv").write_text("text,stars\nfine,5\nbad,1\n")
    done = cli("a.csv", "-o", "out", "--column", "stars=float")
    assert done.stderr.splitlines() == [
        "Guessed: text=str",
        "To change a guess, use --column, or edit the metadata and run: "
        "tfr out/a.metadata.json --only-convert",
        "To read it in Python: tfr.batches('out/a.manifest.json', 32)",
    ]
    assert re.fullmatch(r"Wrote 2 rows in 1 shard \(\d+ B\): out/a.manifest.json\n", done.stdout)
    assert cli("a.csv", "-o", "dry", "--dry-run").stderr == "Guessed: text=str, stars=int\n"
    assert "Guessed" not in cli("a.csv", "-o", "alike", "--like", "out").stderr
    assert cli("a.csv", "-o", "loud", "-v").stderr.count("There is a header") == 1


def test_the_listed_types_are_those_of_all_rows():
    Path("a.csv").write_text("x\n" + "1\n" * 600_000 + "0.5\n")
    for _ in ("written", "unchanged"):
        assert "Guessed: x=float\n" in cli("a.csv", "-o", "out").stderr


@pytest.mark.parametrize(
    "arguments",
    [["reviews.csv"], ["orders.parquet"], ["shapes"], ["scenes/labels.csv", "--for", "detection"]],
)
def test_a_quiet_run_prints_no_guess_that_needs_no_action(arguments):
    done = cli(ROOT / "metadata_examples/data" / arguments[0], *arguments[1:], "-o", "out", "-q")
    assert done.stdout + done.stderr == ""


@pytest.mark.parametrize(
    ("row", "reader"),
    [
        ({"x": 1.5, "big": 1e60, "floats": [0.5], "yes": True}, "batches"),
        ({"n": 1, "text": "a", "list": [1], "grid": [[1], [2]]}, "batches"),
        (dict.fromkeys("abcde", 1), "read_arrow"),
    ],
)
def test_the_line_to_read_a_dataset_works_although_values_are_missing(row, reader):
    rows = [{"fold": "fit"} | row, {"fold": "fit"}, {"fold": "test"}]
    line = tfr.write(rows, "it's", splits={"column": "fold"}).load
    assert line.startswith(f"tfr.{reader}(")
    [batch] = eval(line)
    assert len(batch["fold"]) == 2


@pytest.mark.parametrize(
    ("first_row", "is_sure"), [("text,label", True), ("thank you,label", False), ("text,", False)]
)
def test_a_header_above_text_gets_a_warning_unless_each_column_shows_it(first_row, is_sure):
    rows = (f"why is my {thing} {'very ' * n}late,{thing}\n" for n, thing in enumerate(["card", "pay"] * 20))
    Path("a.csv").write_text(f"{first_row}\n{''.join(rows)}")
    assert ("header" not in cli("a.csv", "-o", "out", "-q").stderr) == is_sure
