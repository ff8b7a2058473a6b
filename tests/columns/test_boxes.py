import re
from pathlib import Path

import numpy as np
import pytest

import tfr
from tests.support.photos import photo, red_box, size_of
from tests.support.run import cli, manifest, metadata, read_rows, rejects

CORNERS = ("xmin", "ymin", "xmax", "ymax")
BOX = (8, 4, 32, 24)


def boxed(lines, max_side=None, **keys):
    columns = [
        {"name": "file", "feature_type": "image", "max_side": max_side},
        {"name": "b", "feature_type": "boxes", "image": "file", "size": ["width", "height"]} | keys,
    ]
    content = "\n".join(["file,width,height,xmin,ymin,xmax,ymax", *lines, ""])
    tfr.convert(metadata(content, columns, skip_header=True, match_header="name"), only_convert=True)
    rows = tfr.read_arrow("out").read_all().to_pylist()
    return [(row["file"], np.array([row[f"b/{corner}"] for corner in CORNERS]).T) for row in rows]


def line(*cells):
    return ",".join(map(str, cells))


@pytest.mark.parametrize("extension", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("max_side", [None, 40])
def test_a_box_stays_on_its_object_in_every_orientation(extension, max_side):
    import tensorflow as tf

    lines = []
    for turn in range(1, 9):
        photo(f"{turn}.{extension}", boxes=[BOX], orientation=turn)
        lines.append(line(f"{turn}.{extension}", *(["", ""] if turn % 2 else [80, 40]), *BOX))
    for turn in range(5, 9):  # labelled with a tool that ignores the orientation
        stored = photo(f"raw{turn}.{extension}", boxes=[BOX], orientation=turn)
        lines.append(line(f"raw{turn}.{extension}", 40, 80, *red_box(stored)))
    found = boxed(lines, max_side)
    assert len(found) == 12
    for content, [box] in found:
        pixels = tf.io.decode_image(content, channels=3).numpy()
        assert pixels.shape == ((20, 40, 3) if max_side else (40, 80, 3))
        assert box == pytest.approx(np.array(BOX) / (80, 40, 80, 40))
        assert box * (pixels.shape[1::-1] * 2) == pytest.approx(red_box(pixels))


def test_a_file_keeps_its_bytes_and_its_orientation():
    photo("a.jpg", orientation=6)
    tfr.write([{"x": "a.jpg"}], "out", columns={"x": "file"})
    assert tfr.read_dataframe("out")["x"][0] == Path("a.jpg").read_bytes()


def test_widths_and_heights_clipping_and_no_box():
    photo("a.png")
    photo("b.png")
    [(_, boxes), (_, none)] = boxed(
        ["a.png,,,20,10,40,20", "b.png,,,,,,", "a.png,,,-1,-0.5,82,41"], format="xywh"
    )
    assert (boxes.tolist(), none.size) == ([[0.25, 0.25, 0.75, 0.75], [0, 0, 1, 1]], 0)
    assert read_rows()[1]["b/xmin"] == []


def test_what_would_give_nan_losses_rejects_the_image():
    cases = {
        "80,40,5,5,5,9": "the box (xmin 5, ymin 5, xmax 5, ymax 9) has no area",
        "80,40,80,5,81,9": "has no area",
        "80,40,9,5,5,9": "has swapped corners",
        "80,40,5,5,9,41.5": "is more than a pixel outside its image of 80x40",
        "80,40,-2,5,9,9": "outside its image",
        "80,40,0.1,0.1,1.001,0.5": "in fractions",
        "80,40,5,5,inf,9": "outside its image",
        "80,40,5,5,nan,9": "missing",
        "80,40,5,5,,9": "missing",
        "80,41,5,5,9,9": "differs from that in the first row",
    }
    lines = []
    for number, cells in enumerate(cases):
        photo(f"{number}.png")
        lines += [f"{number}.png,80,40,1,1,5,5", f"{number}.png,{cells}"]
    photo("wrong.png")
    photo("good.png")
    assert (
        len(boxed([*lines, "wrong.png,160,80,1,1,5,5", "gone.png,8,8,1,1,5,5", "good.png,80,40,1,1,5,5"]))
        == 1
    )
    reasons = {reject["line"]: reject["reason"] for reject in rejects()}
    for number, wanted in enumerate(cases.values()):
        assert "another row" in reasons[2 * number + 2]
        assert wanted in reasons[2 * number + 3]
    assert reasons[22].startswith("the image is 80x40, and the row has width 160, height 80")
    assert "'gone.png' was not found" in reasons[23]
    assert (manifest()["source_rows"], manifest()["rejected"]) == (1, 22)


@pytest.mark.parametrize(
    "names", ["xmin,ymin", "nose_x,nose_y", "left,top", "X1,Y1", "xtl,ytl", "noseX,noseY"]
)
def test_pixel_positions_beside_a_changed_image_stop_the_run(names):
    photo("a.jpg")
    photo("turned.jpg", orientation=3)
    Path("data.csv").write_text(f"file,{names}\na.jpg,8,4\n")
    assert tfr.convert("data.csv", to_path="out").rows == 1
    with pytest.raises(tfr.UsageError, match=r"'a\.jpg' is shrunk, and .* look like pixel positions"):
        tfr.convert("data.csv", to_path="out", column="file=image,max_side=40")
    Path("data.csv").write_text(f"file,{names}\nturned.jpg,8,4\n")
    with pytest.raises(tfr.UsageError, match=r"'turned\.jpg' is turned upright"):
        tfr.convert("data.csv", to_path="out")
    assert tfr.convert("data.csv", to_path="out", column="file=file").rows == 1


@pytest.mark.parametrize("rest", ["x,y\na.jpg,0.5,0.25", "index,y\na.jpg,8,4", "points,box\na.jpg,8,4"])
def test_fractions_and_other_numbers_do_not_stop_the_run(rest):
    photo("a.jpg")
    Path("data.csv").write_text(f"file,{rest}\n")
    tfr.convert("data.csv", to_path="out", column="file=image,max_side=40")
    assert size_of(tfr.read_dataframe("out")["file"][0]) == (40, 20)


def test_the_manuals_command_and_the_drawn_report():
    photo("images/a.jpg", boxes=[BOX])
    Path("labels.csv").write_text(
        f"filename,class,{line(*CORNERS)}\na.jpg,<b>,{line(*BOX)}\na.jpg,c,0,0,8,8\n"
    )
    boxes = "boxes=boxes,source=xmin,ymin,xmax,ymax,image=filename"
    cli(
        "labels.csv",
        "-o",
        "out",
        "--column",
        "filename=image,max_side=64",
        "--category",
        "class",
        "--column",
        boxes,
    )
    assert list(tfr.feature_spec("out")) == ["filename", "class", *(f"boxes/{corner}" for corner in CORNERS)]
    cli("inspect", "out", "--html", "page.html")
    drawn = re.findall(r'<i style="(left.*?)"><b>(.*?)</b>', Path("page.html").read_text())
    assert drawn == [
        ("left:10.00%;top:10.00%;width:30.00%;height:50.00%", "&lt;b&gt;"),
        ("left:0.00%;top:0.00%;width:10.00%;height:20.00%", "c"),
    ]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"image": "none"}, "needs `image`"),
        ({"source": ["a", "b"]}, "four columns"),
        ({"default": 0}, "no use"),
    ],
)
def test_wrong_keys_are_named(keys, message):
    with pytest.raises(tfr.UsageError, match=message):
        boxed([], **keys)
