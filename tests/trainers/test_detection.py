import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tfr
from tests.support.photos import photo, size_of
from tests.support.run import cli, manifest, snapshot

HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax"
CORNERS = ("xmin", "ymin", "xmax", "ymax")


def parsed(folder="out"):
    import tensorflow as tf

    spec = {
        name: tf.io.FixedLenFeature((), tf.string) for name in ("encoded", "filename", "source_id", "format")
    }
    spec |= {name: tf.io.FixedLenFeature((), tf.int64) for name in ("height", "width")}
    spec |= {f"object/bbox/{name}": tf.io.VarLenFeature(tf.float32) for name in CORNERS}
    spec |= {
        "object/class/text": tf.io.VarLenFeature(tf.string),
        "object/class/label": tf.io.VarLenFeature(tf.int64),
    }
    for record in tf.data.TFRecordDataset(sorted(map(str, Path(folder).glob("*.tfrecord-*")))):
        found = tf.io.parse_single_example(record, {f"image/{name}": parser for name, parser in spec.items()})
        yield {
            name.split("/")[-1]: getattr(tensor, "values", tensor).numpy() for name, tensor in found.items()
        }


def table(*lines, name="labels.csv", header=HEADER):
    Path(name).write_text("\n".join([header, *lines, ""]))
    return name


def test_the_boxes_of_a_shuffled_table_come_back():
    chance, sizes, rows = random.Random(0), {}, []
    for number in range(60):
        name = f"{number}.{'png' if number % 3 else 'jpg'}"
        width, height = sizes[name] = chance.randrange(20, 200), chance.randrange(20, 200)
        photo(f"images/{name}", (width, height))
        for _ in range(number % 5):
            xs, ys = (
                sorted(n / 10 for n in chance.sample(range(11, 10 * side), 2)) for side in (width, height)
            )
            rows.append(
                (name, width, height, chance.choice(["cat", "dog", "sea lion"]), xs[0], ys[0], xs[1], ys[1])
            )
        rows += [] if number % 5 else [(name, width, height, *[""] * 5)]
    chance.shuffle(rows)
    arguments = [
        table(*(",".join(map(str, row)) for row in rows)),
        "-o",
        "out",
        "--for",
        "detection",
        "--shuffle",
    ]
    assert "num_classes: 3" in cli(*arguments).stdout
    records = list(parsed())
    assert sorted(record["filename"].decode() for record in records) == sorted(sizes)
    for record in records:
        name = record["filename"].decode()
        box_rows = [row for row in rows if row[0] == name and row[3]]
        wanted = np.array([row[4:] for row in box_rows], float).reshape(-1, 4) / (sizes[name] * 2)
        np.testing.assert_allclose(np.array([record[c] for c in CORNERS]).T, wanted, rtol=2**-23)
        assert record["text"].tolist() == [row[3].encode() for row in box_rows]
        assert record["label"].tolist() == [1 + ["cat", "dog", "sea lion"].index(row[3]) for row in box_rows]
        assert (record["width"], record["height"]) == sizes[name]
        assert record["encoded"] == Path("images", name).read_bytes()
        assert record["format"] == (b"png" if name.endswith("png") else b"jpeg")
    assert len({np.float32(int(record["source_id"])) for record in records}) == 60
    assert Path("out/label_map.pbtxt").read_text().endswith('item {\n  id: 3\n  name: "sea lion"\n}\n')
    assert (manifest(name="labels")["source_rows"], tfr.verify("out").ok) == (len(rows), True)

    before = snapshot()
    assert "Unchanged" in cli(*arguments).stdout
    assert "Unchanged" in cli("out/labels.metadata.json", "--only-convert").stdout
    assert snapshot() == before


def test_sizes_are_those_of_the_image_in_the_record():
    photo("a.webp", orientation=6)
    table("a.webp,80,40,cat,8,4,32,24")
    tfr.convert("labels.csv", to_path="out", for_="detection", column="filename=image,max_side=20")
    [record] = parsed()
    assert (record["width"], record["height"]) == size_of(record["encoded"]) == (20, 10)
    assert record["format"] == b"png"


def test_a_second_table_gets_the_same_labels():
    photo("a.jpg")
    tfr.convert(
        table("a.jpg,80,40,cat,1,1,9,9", "a.jpg,80,40,dog,1,1,9,9"), to_path="first", for_="detection"
    )
    tfr.convert(table("a.jpg,80,40,dog,1,1,9,9", name="more.csv"), to_path="out", like="first")
    assert [record["label"].tolist() for record in parsed()] == [[2]]
    assert snapshot()["label_map.pbtxt"] == snapshot("first")["label_map.pbtxt"]


def test_init_and_an_upload(cloud):
    photo("a.jpg")
    cli("init", table('a.jpg,80,40,"a ""b""\\",1,1,9,9'), "--for", "detection", "-o", "m.json")
    tfr.convert("m.json", destination=f"{cloud.url}/set")
    assert b'name: "a \\042b\\042\\134"\n' in cloud.objects("set/")["set/label_map.pbtxt"]


def test_other_names_take_flags():
    photo("a.jpg")
    table("a.jpg,7,8,4,24,20", header="picture,kind,x,y,w,h")
    assert "a column named class" in cli("labels.csv", "-o", "out", "--for", "detection", code=2).stderr
    columns = ["kind=category_list", "boxes=boxes,source=x,y,w,h,format=xywh,image=picture"]
    tfr.convert("labels.csv", to_path="out", for_="detection", column=columns)
    [record] = parsed()
    assert [record[corner][0] for corner in CORNERS] == pytest.approx([0.1, 0.1, 0.4, 0.6])
    assert record["text"].tolist() == [b"7"]


def test_faults_are_named():
    arguments = [
        table("a.jpg,80,40,cat,1,1,9,9", "a.jpg,80,40,cat,9,1,1,9"),
        "-o",
        "out",
        "--for",
        "detection",
    ]
    assert "--column filename=image,root=FOLDER" in cli(*arguments, code=2).stderr
    photo("a.jpg")
    assert "uncompressed" in cli(*arguments, "-c", "GZIP", code=2).stderr
    failed = cli(*arguments, code=1).stderr
    assert "labels.csv, line 3" in failed
    assert "swapped corners" in failed


def test_spellings_of_one_path_are_one_image():
    photo("a.jpg")
    table(*(f"{name},80,40,cat,1,1,9,9" for name in ("a.jpg", "./a.jpg", "a.jpg ")))
    tfr.convert("labels.csv", to_path="out", for_="detection", split="train=0.5,test=0.5")
    assert [(record["filename"], len(record["xmin"])) for record in parsed()] == [(b"a.jpg", 3)]


def test_crowds_and_a_column_of_splits_are_kept():
    photo("a.jpg")
    photo("b.jpg")
    table(
        "a.jpg,80,40,cat,1,1,9,9,1,train", "b.jpg,80,40,cat,1,1,9,9,0,val", header=f"{HEADER},iscrowd,split"
    )
    assert tfr.convert("labels.csv", to_path="out", for_="detection").splits == {"train": 1, "val": 1}
    assert tfr.read_dataframe("out")["image/object/is_crowd"].tolist() == [[1], [0]]
    warning = cli("inspect", "out", "--all").stdout
    assert "More than one split has 1 image of 'image/encoded'" in warning
    with pytest.raises(tfr.UsageError, match="'class' collects an item from each row"):
        tfr.convert("labels.csv", to_path="out", for_="detection", split="a=0.5,b=0.5", stratify="class")


def test_a_folder_for_each_split_is_converted_one_at_a_time():
    for split, name in (("train", "a.jpg"), ("valid", "b.jpg")):
        photo(f"export/{split}/{name}")
        table(f"{name},80,40,cat,1,1,9,9", name=f"export/{split}/_annotations.csv")
    assert "--like DATASET" in cli("export", "-o", "out", "--for", "detection", code=2).stderr
    cli("export/train", "-o", "first", "--for", "detection")
    cli("export/valid", "-o", "out", "--like", "first")
    assert [record["filename"] for record in parsed()] == [b"b.jpg"]


def test_a_dataframe():
    photo("a.jpg")
    frame = pd.read_csv(table("a.jpg,80,40,cat,1,1,9,9", "a.jpg,80,40,dog,1,1,9,9"))
    tfr.write(frame, "out", for_="detection", columns={"filename": "image"})
    assert [record["label"].tolist() for record in parsed()] == [[1, 2]]
