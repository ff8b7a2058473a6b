import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import tfr
from tests.support.run import TFR, cli, manifest, metadata, read_shards
from tfr.cli import progress
from tfr.events import Advanced, Began


def test_converts_and_uploads_in_one_command(cloud):
    path = metadata("".join(f'"row\n{n}",{n}\n' for n in range(2500)), name=cloud.bucket)
    result = json.loads(cli(path, "--gcp-project-id", "p", "--bucket-location", "EU", "--json").stdout)
    objects = cloud.objects()
    listed = json.loads(objects.pop(f"{cloud.bucket}.manifest.json"))
    assert {key: result[key] for key in ("status", "rows", "rejected", "shards", "uploaded", "error")} == {
        "status": "written", "rows": 2500, "rejected": 0, "shards": 3, "uploaded": 3, "error": None,
    }  # fmt: skip
    assert (result["manifest"], result["fingerprint"]) == (
        f"{cloud.url}/{cloud.bucket}.manifest.json",
        listed["fingerprint"],
    )
    for name, content in objects.items():
        Path(name).write_bytes(content)
    assert read_shards(sorted(objects)) == [{"t": f"row\n{n}", "y": n} for n in range(2500)]


@pytest.mark.parametrize(
    "command",
    [
        "--only-convert m.json -m CSV",
        "convert m.json --only-convert True --only-upload false --mode csv",
        "m.json --only-convert=yes -m csv -c gzip --max-error -1 --chunk-size 2 --max-pool-size 2",
    ],
)
def test_the_original_tools_commands(command):
    metadata("a,1\n", file="input.txt", file_type="tsv")
    done = cli(*command.split())
    assert done.stdout.startswith("Wrote 1 row in 1 shard")
    assert done.stderr == "To read it in Python: tfr.batches('out/data.manifest.json', 32)\n"


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        ("--batch-size 0", "--batch-size"),
        ("--batch-size x", "--batch-size"),
        ("-c lz4", "--compression-type"),
        ("-m xml", "--mode"),
        ("--shard-size 1MB --num-shards 2", "exclude"),
        ("--only-upload", "exclude"),
        ("--suffle", "--shuffle"),
        ("--bogus --json", "--bogus"),
    ],
)
def test_bad_flags_exit_2_with_one_json_object(flags, word):
    done = cli(metadata("a,1\n"), "--only-convert", "--json", *flags.split(), code=2)
    assert word in done.stderr
    assert (json.loads(done.stdout)["status"], word in json.loads(done.stdout)["error"]) == ("failed", True)


def test_quiet_still_reports_rejects_and_cells_stay_data():
    done = cli(metadata("a,1\nb,\x1b[2J[red]\n", "t:str \x1b[31my:int"), "--only-convert", "-q")
    assert (done.stdout, "\x1b" in done.stderr) == ("", False)
    assert "Rejected 1 bad row; see out/data.rejects.jsonl" in done.stderr
    assert r"line 2, column \x1b[31my: '\x1b[2J[red]' is not an integer" in done.stderr


def test_only_verbose_shows_a_traceback():
    path = metadata("a,x\n")
    assert cli(path, "--only-convert", code=1).stderr.startswith("Error: Every row")
    assert "Traceback" in cli(path, "--only-convert", "-v", code=1).stderr


def test_a_dry_run_counts_and_writes_nothing():
    done = cli(metadata("a,1\n" * 1500 + "b,x\n"), "--only-convert", "--dry-run")
    assert "1,500 rows in about 2 shards" in done.stdout
    assert ("line 1501" in done.stderr, Path("out").exists()) == (True, False)


@pytest.mark.parametrize(("flag", "word"), [("--max-error=0", "line 2"), ("--num-shards=3", "too few")])
def test_a_dry_run_fails_where_the_run_must(flag, word):
    assert word in cli(metadata("a,1\nb,x\n"), "--only-convert", "--dry-run", flag, code=1).stderr


def test_json_tells_of_the_rejects_that_fail_a_run_whether_new_or_old():
    command = [metadata("a,1\nb,x\n"), "--only-convert", "--json"]
    for _ in range(2):
        result = json.loads(cli(*command, "--max-error", "0", code=1).stdout)
        assert (result["rejected"], result["rejects"], len(result["first_rejects"])) == (
            1,
            "out/data.rejects.jsonl",
            1,
        )
        cli(*command)


def test_paths_start_beside_the_metadata_if_nothing_matches_here():
    metadata("a,1\n")
    Path("elsewhere").mkdir()
    assert "beside the metadata" in cli("../m.json", "--only-convert", cwd="elsewhere").stderr
    assert manifest()["rows"] == 1


def test_converting_and_help_import_nothing_heavy():
    def imported(*arguments):
        log = subprocess.run(
            [sys.executable, "-X", "importtime", *TFR[1:], *arguments], capture_output=True, check=True
        )
        return {line.split()[-1].partition(".")[0] for line in log.stderr.decode().splitlines()}

    columns = "t:str y:int v:float b:bool l:int_list s:str_list w:timestamp"
    path = metadata('a,,1.5,no,[1],"[""a""]",2024-01-01\nb,x,,,,,\n', columns, shuffle=True, shard_size="1MB")
    assert not imported(path, "--only-convert") & {
        "tensorflow",
        "pandas",
        "ray",
        "rich",
        "tokenizers",
        "asyncio",
    }
    assert not imported("--help") & {"numpy", "pyarrow", "msgspec"}


def test_a_terminal_gets_bars(cloud):
    script = "import tfr.cli.progress as p, tfr.cli.main as m; p.BARS_AFTER = 0; m.run()"
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "CI": "", "COLUMNS": "100"}
    command = [sys.executable, "-c", script, metadata("a,1\n" * 3000), "--destination", cloud.url]
    with subprocess.Popen(command, stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(ours, 4096):
                shown += chunk
    assert process.returncode == 0
    for words in (
        "Converting",
        "12.0 kB of 12.0 kB",
        "3,000 of 3,000 rows",
        "Uploading",
        "3 of 3 files",
        "MB/s",
    ):
        assert words in shown.decode()


def test_a_log_gets_a_plain_line_now_and_then(monkeypatch, capsys):
    clock = [progress.time.monotonic()]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    on_event = progress.Display(quiet=False, verbose=False).on_event
    on_event(Began("convert", 100))
    for _ in range(20):
        clock[0] += 1
        on_event(Advanced("convert", 1, 2_000_000))
    assert capsys.readouterr().err == "Converting: 15 of 100 rows, 2.0 MB/s, 1:25 left\n"


def test_init_writes_metadata_and_keeps_an_existing_file():
    Path("data.csv").write_text("t,y\na,1\n")
    done = cli("init", "data.csv")
    assert "Sampled all 1 row" in done.stderr
    cli("init", "data.csv", "-o", "m.json")
    assert Path("m.json").read_text() == done.stdout
    assert "--overwrite" in cli("init", "data.csv", "-o", "m.json", code=2).stderr


def test_version():
    assert tfr.__version__ in cli("--version").stdout
