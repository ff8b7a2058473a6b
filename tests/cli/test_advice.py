"""A run that meets a common mistake says what to do, and that remedy works."""

import json
from pathlib import Path

import pytest

import tfr
from tests.support.pages import copy_examples
from tests.support.run import cli, manifest


def test_the_notes_about_a_guess_are_in_the_result_with_a_quoted_command():
    Path("a.csv").write_text("x,y\n1,2\n")
    assert tfr.convert("a.csv", to_path="my out").notes == (
        "Guessed: x=int, y=int",
        "To change a guess, use --column, or edit the metadata and run: "
        "tfr 'my out/a.metadata.json' --only-convert",
    )
    assert "Later appends have to fit" in tfr.convert("a.csv", to_path="out", append=True).notes[-1]


def test_after_an_upload_the_command_to_change_a_guess_uploads_too(cloud):
    cloud.create()
    Path("a.csv").write_text("x\n1\n")
    command = tfr.convert("a.csv", to_path="out", destination=cloud.url).notes[-1].partition("run: tfr ")[2]
    saved = Path("out/a.metadata.json")
    saved.write_text(saved.read_text().replace('"int"', '"str"'))
    cli(*command.split())
    assert list(tfr.read_dataframe(cloud.url)["x"]) == ["1"]


@pytest.mark.parametrize(("split", "chosen"), [("calib=0.1,fit=0.9", "fit"), ("test=0.5,val=0.5", "val")])
def test_the_line_to_read_a_dataset_takes_one_split_if_none_is_called_train(split, chosen):
    assert tfr.write({"x": list(range(100))}, "out", split=split).load.endswith(f"split={chosen!r})")


def test_a_class_that_looks_like_a_missing_value():
    Path("data.csv").write_text("x,sex\n1,f\n2,NA\n3,m\n")
    assert "'NA' is a class of 'sex'" in cli("data.csv", "-o", "out", "--category", "sex", "-q").stderr
    assert not cli("data.csv", "-o", "out", "--column", "sex=category,values=f,m", "-q").stderr
    assert manifest()["missing"] == {"sex": 1}


def test_category_and_column_for_one_column():
    Path("a.csv").write_text("x,b\n1,u\n")
    tfr.convert("a.csv", to_path="out", category=["b"], column=["b=category,values=t,u"])
    assert tfr.vocabulary("out", "b") == ["t", "u"]
    with pytest.raises(tfr.UsageError, match="--category and --column give 'b' two types"):
        tfr.convert("a.csv", to_path="out", category=["b"], column=["b=str"])


def test_category_for_a_column_of_lists():
    Path("a.jsonl").write_text('{"tags": ["u", "v"]}\n')
    with pytest.raises(tfr.UsageError, match="pass --column tags=category_list"):
        tfr.convert("a.jsonl", to_path="out", category=["tags"])
    assert tfr.convert("a.jsonl", to_path="out", column=["tags=category_list"]).rows == 1


@pytest.mark.parametrize("encoding", ["nope", "hex"])
def test_an_unknown_encoding_for_json(encoding):
    Path("a.jsonl").write_text('{"x": 1}\n')
    with pytest.raises(tfr.UsageError, match=encoding):
        tfr.convert("a.jsonl", to_path="out", encoding=encoding)


def test_a_new_label_in_an_append():
    Path("1.csv").write_text("x,shop\n1,north\n")
    Path("2.csv").write_text("x,shop\n2,north\n3,east\n")
    tfr.convert("1.csv", to_path="out", append=True, category=["shop"])
    with pytest.raises(tfr.InputError, match="add it to the end of its column's `values`"):
        tfr.convert("2.csv", to_path="out", append=True)
    assert (
        tfr.convert("2.csv", to_path="out", append=True, column=["shop=category,values=north,east"]).rows == 3
    )


def test_init_takes_shuffle():
    Path("a.csv").write_text("x\n1\n")
    assert json.loads(cli("init", "a.csv", "--shuffle").stdout)["convert"]["shuffle"] is True


def test_a_table_of_boxes():
    copy_examples()
    assert "pass --for detection" in "".join(tfr.convert("data/scenes/labels.csv", to_path="out").notes)
    Path("data/scenes/b.csv").write_text("filename,class,x,y,box_w,box_h\none.png,square,1,1,24,24\n")
    boxes = "boxes=boxes,source=x,y,box_w,box_h,image=filename"
    with pytest.raises(tfr.UsageError, match="Add format=xywh"):
        tfr.convert("data/scenes/b.csv", to_path="b", for_="detection", column=[boxes])
    tfr.convert("data/scenes/b.csv", to_path="b", for_="detection", column=[f"{boxes},format=xywh"])
    assert next(tfr.batches("b", 1))["image/object/bbox/xmax"][0] == [25 / 64]
