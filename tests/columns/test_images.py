import io
import json
import random
import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import tfr
from tests.support.run import cli, convert, manifest, rejects
from tests.support.tables import example, write_records, write_table

PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)).resize((50, 30))
HTML = b"<!DOCTYPE html>\n<html><body>404</body></html>"
INTERLACED = 50 * 30 + 57  # bytes in such a PNG: the pixels, and one for each row of each pass


def saved(format, mode="RGB", **keys):
    output = io.BytesIO()
    (PICTURE.convert("L") if mode in ("I;16", "F") else PICTURE).convert(mode).save(output, format, **keys)
    return output.getvalue()


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def grey_png(*chunks, colours=0, interlaced=False):
    header = chunk(b"IHDR", struct.pack(">IIBBxx?", *PICTURE.size, 8, colours, interlaced))
    return b"\x89PNG\r\n\x1a\n" + header + b"".join(chunks) + chunk(b"IEND", b"")


def unusual_files():
    """Complete images that TensorFlow refuses or misreads, keyed by a piece of tfr's description."""
    cmyk, gif, deflater = saved("JPEG", "CMYK"), saved("GIF"), zlib.compressobj()
    adobe = cmyk.index(b"\xff\xee\x00\x0eAdobe")
    rows = b"".join(b"\0" + bytes(row) for row in np.array(PICTURE.convert("L"))[:15]) * 2
    return {
        "lossless": bytes(imagecodecs.jpeg8_encode(np.array(PICTURE), lossless=True)),
        "no Adobe marker": cmyk[:adobe] + cmyk[adobe + 16 :],
        "no end": grey_png(chunk(b"IDAT", deflater.compress(rows) + deflater.flush(zlib.Z_SYNC_FLUSH))),
        "small zlib window": grey_png(chunk(b"IDAT", b"\x08\x1d" + zlib.compress(rows)[2:])),
        "larger than its frames": gif[:6] + struct.pack("<HH", 60, 40) + gif[10:],
    }


def stored(contents, **keys):
    """What each file becomes: its bytes in the record, or the reason for its reject."""
    for number, content in enumerate(contents):
        Path(f"{number}.img").write_bytes(content)
    column = {"name": "image", "source": "n", "feature_type": "image", "path": "{}.img", **keys}
    numbers = "".join(f"{n}\n" for n in range(len(contents)))
    rows = convert(numbers, [{"name": "n", "feature_type": "int"}, column], max_error=-1)
    found = {row["n"]: row["image"].encode(errors="surrogateescape") for row in rows}
    found |= {reject["line"] - 1: reject["reason"] for reject in rejects()}
    return [found[number] for number in range(len(contents))]


def decoded(content):
    import tensorflow as tf

    return tf.io.decode_image(content, channels=3, expand_animations=False).numpy()


def test_bytes_are_kept_if_tensorflow_reads_them():
    kept = [saved("JPEG", mode) for mode in ("L", "RGB", "CMYK")] + [saved("JPEG") + b"a trailer"]
    kept += [saved("PNG", mode) for mode in ("1", "LA", "P", "RGBA", "I;16")] + [saved("BMP"), saved("GIF")]
    kept += [
        saved(format, save_all=True, append_images=[PICTURE.rotate(9)]) for format in ("GIF", "MPO", "PNG")
    ]
    pixels = np.array(PICTURE.convert("CMYK"))
    kept += [bytes(imagecodecs.jpeg8_encode(pixels, colorspace="cmyk", outcolorspace="ycck"))]
    kept += [saved("JPEG", progressive=True), saved("JPEG", comment=b"\xff\xc3")]
    kept += [grey_png(chunk(b"IDAT", zlib.compress(bytes(INTERLACED))), interlaced=True)]
    assert stored(kept, max_side=50) == kept
    assert {decoded(content).shape for content in kept} == {(30, 50, 3)}
    assert manifest()["reencoded"] == {}


def test_other_formats_become_png_with_the_same_pixels():
    others = [saved("BMP", "1"), saved("BMP", "P"), saved("WEBP"), saved("TIFF"), saved("TIFF", "CMYK")]
    for before, after in zip(others, stored(others), strict=True):
        assert after.startswith(b"\x89PNG")
        assert (decoded(after) == np.array(Image.open(io.BytesIO(before)).convert("RGB"))).all()
    assert manifest()["reencoded"] == {"image": 5}


def test_what_tensorflow_would_misread_becomes_png_with_the_same_pixels():
    files = list(unusual_files().values())
    for before, after in zip(files, stored(files), strict=True):
        assert after.startswith(b"\x89PNG")
        assert np.array_equal(decoded(after), Image.open(io.BytesIO(before)).convert("RGB"))
    assert manifest()["reencoded"] == {"image": len(files)}
    lossless = files[:1]
    assert np.array_equal(decoded(stored(lossless)[0]), PICTURE)
    shrunk = PICTURE.resize((5, 3), Image.Resampling.LANCZOS)
    assert np.array_equal(decoded(stored(lossless, max_side=5)[0]), shrunk)


def test_inspect_names_what_tensorflow_would_misread():
    files = unusual_files()
    large = imagecodecs.jpeg8_encode(np.array(PICTURE.resize((1000, 600))), lossless=True)
    write_records("a.tfrecord", [example({"image": content}) for content in (bytes(large), *files.values())])
    [feature] = json.loads(cli("inspect", "a.tfrecord", "--json").stdout)["features"]
    for kind, broken in zip(["lossless", *files], feature["images"]["first_broken"], strict=True):
        assert kind in broken["reason"]
    cli("inspect", "a.tfrecord", "--html", "page.html")
    assert "data:image/png" in Path("page.html").read_text()


def test_no_bits_are_dropped():
    deep = np.array(PICTURE, np.uint16) * 16
    png, tiff = bytes(imagecodecs.png_encode(deep)), bytes(imagecodecs.tiff_encode(deep))
    found = stored([png, tiff, bytes(imagecodecs.jpeg8_encode(deep, bitspersample=12))])
    assert (found[0], "16-bit colours" in found[1], "12-bit JPEG" in found[2]) == (png, True, True)


def test_max_side_shrinks_and_turns_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    files = [
        saved("JPEG", exif=exif),
        saved("JPEG", "CMYK"),
        saved("PNG", "P"),
        saved("PNG", "I;16"),
        saved("GIF"),
    ]
    shrunk = stored(files, max_side=10)
    assert [decoded(content).shape for content in shrunk] == [(10, 6, 3)] + [(6, 10, 3)] * 4
    assert [Image.open(io.BytesIO(content)).format for content in shrunk] == ["JPEG"] * 2 + ["PNG"] * 3
    assert not Image.open(io.BytesIO(shrunk[0])).getexif()
    assert np.abs(decoded(shrunk[2]) - np.array(PICTURE.resize((10, 6)), float)).mean() < 12


def test_sixteen_bits_shrink_in_either_byte_order():
    files = []
    for order in "<>":
        files.append(io.BytesIO())
        Image.fromarray(np.arange(1000, 2600).reshape(40, 40).astype(f"{order}u2")).save(files[-1], "TIFF")
    little, big = stored([file.getvalue() for file in files], max_side=8)
    assert little == big
    assert 1000 < np.array(Image.open(io.BytesIO(big))).mean() < 2600


def test_a_png_with_right_checksums_may_still_lack_something():
    pixels, palette = chunk(b"IDAT", zlib.compress(bytes(51 * 30))), chunk(b"PLTE", bytes(6))
    valid = grey_png(palette, pixels, colours=3)
    truncated = [
        grey_png(chunk(b"IDAT", zlib.compress(bytes(51 * 15)))),
        grey_png(chunk(b"IDAT", zlib.compress(bytes(INTERLACED - 1))), interlaced=True),
    ]
    damaged = [
        grey_png(chunk(b"ABCD", b""), pixels),
        grey_png(chunk(b"a1_c", b""), pixels),
        grey_png(pixels, colours=3),
        grey_png(pixels, palette, colours=3),
        grey_png(palette, palette, pixels, colours=3),
        grey_png(chunk(b"PLTE", bytes(7)), pixels, colours=3),
        valid[:8] + chunk(b"tEXt", b"a\0b") + valid[8:],
    ]
    *reasons, last = stored([*truncated, *damaged, valid])
    assert [reason.split()[3] for reason in reasons] == ["truncated"] * 2 + ["damaged"] * 7
    assert last == valid


def test_a_table_may_hold_the_images_and_counting_sees_the_same_bad_rows():
    moving = saved("GIF", save_all=True, append_images=[PICTURE.rotate(9)])
    rows = [
        {"x": content, "y": label}
        for content, label in [(saved("WEBP"), "a"), (moving, "b"), (saved("PNG")[:99], "c")]
    ]
    columns = {"x": {"feature_type": "image", "max_side": 10}, "y": {"feature_type": "category", "fit": True}}
    assert tfr.write(rows, "out", columns=columns, max_error=2).rejected == 2
    assert tfr.vocabulary("out", "y") == ["a"]
    assert decoded(tfr.read_dataframe("out")["x"][0]).shape == (6, 10, 3)


def test_init_does_not_choose_among_folders_with_the_same_names():
    for folder in ("train", "test"):
        Path(folder).mkdir()
        Path(folder, "1.jpg").write_bytes(saved("JPEG"))
    Path("a.csv").write_text("file,y\n1.jpg,1\n")
    assert any(
        "test, train all have such files" in note for note in tfr.convert("a.csv", to_path="out").notes
    )
    assert tfr.read_dataframe("out")["file"][0] == "1.jpg"


def test_a_broken_file_is_a_reject_with_its_line(monkeypatch):
    monkeypatch.setattr("tfr.columns.images.MAX_PIXELS", 2000)
    jpeg, frames = saved("JPEG"), {"save_all": True, "append_images": [PICTURE.rotate(9)]}
    cases = {
        b"": "is empty",
        HTML: "is an HTML page",
        jpeg[: len(jpeg) * 3 // 4]: "is a truncated image",
        jpeg[:100]: "is a damaged image",
        saved("PNG")[:-1]: "is a truncated image",
        b"version https://git-lfs.github.com/spec/v1": "is a Git LFS pointer",
        saved("GIF").replace(b"\x1e\x00@\x08", b"\x1e\x00@\x00"): "is a damaged image",
        saved("TIFF", "F"): "has 32-bit pixels",
        saved("GIF", **frames): "is over the limit of 2,000 pixels",
    }
    *reasons, last = stored([*cases, jpeg])
    for number, (reason, wanted) in enumerate(zip(reasons, cases.values(), strict=True)):
        assert reason.startswith(f"'{number}.img' {wanted}")
    assert last == jpeg
    monkeypatch.setattr("tfr.columns.images.MAX_PIXELS", 10_000)
    assert "has 2 frames" in stored([saved("TIFF", **frames), jpeg])[0]


def test_tensorflow_decodes_every_damaged_file_that_is_let_through():
    chance, files = random.Random(0), []
    valid = [saved("JPEG"), saved("JPEG", progressive=True), saved("PNG"), saved("GIF"), saved("BMP")]
    for content in valid * 60:
        start = chance.choice([chance.randrange(60), chance.randrange(len(content)), len(content) - 3])
        end = start + chance.choice([1, 1, 50, 10**6])
        filling = chance.choice([b"", bytes(len(content[start:end])), chance.randbytes(1)])
        files.append(content[:start] + filling + content[end:])
    written = [content for content in stored(files) if isinstance(content, bytes)]
    assert 10 < len([decoded(content) for content in written]) < 150


@pytest.mark.parametrize("kind", ["file", "image"])
def test_a_path_stays_below_its_root(kind):
    Path("root/train").mkdir(parents=True)
    for path in ("root/train/007.png", "secret.png"):
        Path(path).write_bytes(saved("PNG"))
    Path("root/train/out.png").symlink_to("../../secret.png")
    column = {"name": "x", "feature_type": kind, "root": "root", "path": "train/{:03}.png"}
    assert len(convert(" 7\n../../secret\nout\n8\n", [column])) == 1
    assert [reject["reason"] for reject in rejects()] == [
        "'train/../../secret.png' leads outside the column's `root`",
        "'train/out.png' is a link that leaves the column's `root` (`follow_links` would allow it)",
        "'train/008.png' was not found among the files in the column's `root` folder",
    ]
    assert len(convert(" 7\n../../secret\nout\n", [column | {"follow_links": True}])) == 2
    assert "leads outside" in rejects()[0]["reason"]
    for path in ("../{}.png", "/{}.png", "train.png", "{id}.png", "{}{"):
        with pytest.raises(tfr.UsageError, match="`path` is"):
            convert("7\n", [column | {"path": path}])


def test_a_changed_image_is_converted_again():
    stored([saved("PNG")])
    assert tfr.convert("m.json", only_convert=True).status == "unchanged"
    assert stored([saved("JPEG")]) == [saved("JPEG")]


@pytest.mark.parametrize("flags", [[], ["--all"]])
def test_inspect_names_the_broken_images_in_anyones_files(flags):
    jpeg = saved("JPEG")
    write_records(
        "a.tfrecord", [example({"image": content, "id": "x"}) for content in (jpeg, b"", jpeg, jpeg[:-40])]
    )
    write_records("b.tfrecord", [example({"image": HTML, "id": "x"})])
    facts = json.loads(cli("inspect", "*.tfrecord", "--json", *flags).stdout)
    assert facts["features"][0]["images"] is None
    images, [warning] = facts["features"][1]["images"], facts["warnings"]
    found = [(Path(broken["path"]).name, broken["record"]) for broken in images["first_broken"]]
    assert (images["broken"], found) == (3, [("a.tfrecord", 2), ("a.tfrecord", 4), ("b.tfrecord", 1)])
    assert "'image' has 3 broken images: record 2 of " in warning["message"]


@pytest.mark.parametrize(
    ("kind", "folder", "root"),
    [("csv", "data", "data"), ("jsonl", "data/pics", "data/pics"), ("parquet", ".", ".")],
)
def test_init_proposes_image_for_paths_of_images_that_are_there(kind, folder, root):
    Path("data/pics").mkdir(parents=True)
    for number in range(3):
        Path(folder, f"{number}.JPG").write_bytes(saved("JPEG"))
    table = {"file": [f"{n}.JPG" for n in range(3)], "gone": ["a.png", "b.png", "c.png"], "y": [1, 2, 3]}
    result = tfr.convert(write_table("data/a", kind, pa.table(table)), to_path="out")
    columns = json.loads(Path("out/a.metadata.json").read_text())["columns"]
    assert [(c["feature_type"], c.get("root")) for c in columns[:2]] == [("image", root), ("str", None)]
    assert any("--column gone=image,root=FOLDER" in note for note in result.notes)
    assert tfr.read_dataframe("out")["file"][0] == saved("JPEG")
