from pathlib import Path

import pytest

import tfr
from tests.support.photos import photo, size_of
from tests.support.run import cli, manifest, metadata, rejects


def folder(*paths, root="pets"):
    for number, path in enumerate(paths):
        photo(f"{root}/{path}", (10 + number, 10))
    return root


def found(split=None):
    rows = tfr.read_arrow("out", split=split).read_all().to_pylist()
    return [(row["path"], row.get("label")) for row in rows]


def test_folders_give_labels():
    result = tfr.convert(
        folder("dog/1.jpg", "cat/2019/1.PNG", "NA/ 고양이.jpg", "train/1.jpg"), to_path="out"
    )
    assert sorted(found()) == [
        ("NA/ 고양이.jpg", "NA"),
        ("cat/2019/1.PNG", "cat"),
        ("dog/1.jpg", "dog"),
        ("train/1.jpg", "train"),
    ]
    for row in tfr.read_arrow("out").read_all().to_pylist():
        assert row["image"] == Path("pets", row["path"]).read_bytes()
    assert not result.splits
    assert tfr.convert("out/pets.metadata.json", only_convert=True).status == "unchanged"


def test_top_folders_are_splits_with_one_vocabulary():
    tfr.convert(folder("train/cat/1.jpg", "train/dog/1.jpg", "val/dog/2.jpg", "test/3.jpg"), to_path="out")
    assert tfr.vocabulary("out", "label") == ["cat", "dog"]
    assert (found("val"), found("test")) == ([("val/dog/2.jpg", "dog")], [("test/3.jpg", None)])
    photo("pets/extra/dog/4.jpg")
    with pytest.raises(tfr.UsageError, match=r"val/ is a split, and extra/dog/4\.jpg is not in a split"):
        tfr.convert("pets", to_path="out")
    assert tfr.convert(["pets/train", "pets/val"], to_path="two").splits == {"train": 2, "val": 1}


def test_other_files_are_counted_and_broken_images_are_bad_rows():
    folder("cat/1.jpg", "cat/2.jpg", "dog/1.jpg")
    for name in ("cat/Thumbs.db", "cat/._1.jpg", ".DS_Store", "dog/2.jpg"):
        Path("pets", name).write_text("junk")
    assert "dog/2.jpg" in cli("pets", "-o", "out", code=1).stderr
    result = tfr.convert("pets", to_path="out", max_error=1)
    assert (result.rows, len(rejects(name="pets"))) == (3, 1)
    assert any("Thumbs.db" in note for note in result.notes)


def test_flags_work_as_for_a_table():
    folder(*(f"{label}/{n}.png" for label in ("cat", "dog") for n in range(4)))
    Path("pets/dog/copy.png").write_bytes(Path("pets/dog/0.png").read_bytes())
    flags = ["--dedup-by", "image", "--split", "train=0.5,test=0.5", "--stratify", "label", "--shuffle"]
    cli("pets", "-o", "out", "--column", "image=image,max_side=8", *flags)
    assert sorted(label for _, label in found("test")) == ["cat", "cat", "dog", "dog"]
    assert {size_of(image)[0] for image in tfr.read_dataframe("out")["image"]} == {8}
    assert manifest(name="pets")["duplicates"] == 1


def test_a_new_image_is_converted_and_another_folder_appended():
    tfr.convert(folder("cat/1.jpg", "dog/1.jpg"), to_path="out")
    photo("pets/dog/2.jpg")
    assert tfr.convert("pets", to_path="out").rows == 3
    tfr.convert(folder("cat/8.jpg", "dog/9.jpg", root="more"), to_path="out", append=True)
    assert found()[3:] == [("cat/8.jpg", "cat"), ("dog/9.jpg", "dog")]
    assert tfr.convert("more", to_path="out", append=True).status == "unchanged"


def test_a_table_among_the_images_is_the_input_unless_the_mode_says_otherwise():
    folder("a.jpg", "b.jpg", "c.jpg")
    Path("pets/labels.csv").write_text("file,y\na.jpg,1\n")
    assert tfr.convert("pets", to_path="table").rows == 1
    tfr.convert("pets", to_path="out", mode="images")
    assert found() == [("a.jpg", None), ("b.jpg", None), ("c.jpg", None)]


@pytest.mark.parametrize(
    "wanted",
    [
        {"images/pie": (None, "pie"), "images/soup": (None, "soup")},
        {
            "data/train/cat": ("train", "cat"),
            "data/train/dog": ("train", "dog"),
            "data/val/cat": ("val", "cat"),
        },
        {"training_set/cat": ("training", "cat"), "test_set/dog": ("test", "dog")},
        {
            "s_train/s_train/a": ("train", "a"),
            "s_train/s_train/b": ("train", "b"),
            "s_test/s_test/a": ("test", "a"),
        },
        {"train/a/images": ("train", "a"), "train/b/images": ("train", "b"), "val/images": ("val", None)},
        {"bullet_train": (None, "bullet_train"), "freight_train": (None, "freight_train")},
    ],
    ids=lambda wanted: next(iter(wanted)),
)
def test_layouts_of_public_datasets(wanted):
    result = tfr.convert(folder(*(f"{path}/1.jpg" for path in wanted)), to_path="out")
    rows = {path[:-6]: (split, label) for split in result.splits or [None] for path, label in found(split)}
    assert rows == wanted
    assert any("not in a class folder" in note for note in result.notes) == ("val/images" in wanted)


def test_links_are_followed_and_copies_found():
    folder("a.jpg", "b.jpg", root="store")
    for path, target in {"train/cat/1.jpg": "a", "train/dog/1.jpg": "b", "test/cat/1.jpg": "a"}.items():
        Path("pets", path).parent.mkdir(parents=True)
        Path("pets", path).symlink_to(Path(f"store/{target}.jpg").absolute())
    tfr.convert("pets", to_path="out")
    assert "More than one split has 1 image of 'image'" in cli("inspect", "out", "--all").stdout
    assert tfr.convert("pets", to_path="out", dedup=True).splits == {"train": 2}


def test_dedup_finds_copies_where_the_metadata_names_no_file_type():
    folder("cat/1.jpg", "dog/1.jpg")
    Path("pets/cat/2.jpg").write_bytes(Path("pets/cat/1.jpg").read_bytes())
    result = tfr.convert(metadata(None, "image:image path:str", file="pets", dedup=True), only_convert=True)
    assert (result.rows, result.duplicates) == (2, 1)
