import pytest
from tokenizers import Padding, Tokenizer, Truncation

from tests.support.run import ROOT, convert, manifest

NAME = "google-bert/bert-base-multilingual-cased"
PAIRS = ROOT / "metadata_examples/data/korean_pairs.tsv"


@pytest.fixture(scope="module")
def tokenizer_file(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("tokenizer") / "tokenizer.json")
    Tokenizer.from_pretrained(NAME).save(path)
    return path


@pytest.mark.parametrize(("pair", "length"), [("hypothesis", 26), (None, 15), (None, None)])
def test_ids_are_the_tokenizers_own(tokenizer_file, pair, length):
    column = {"name": "x", "source": "premise", "feature_type": "tokens", "tokenizer": tokenizer_file}
    found = convert(
        PAIRS.read_bytes(), [column | {"pair": pair, "length": length}], file="a.tsv", skip_header=True
    )

    cells = [line.split("\t") for line in PAIRS.read_text().splitlines()[1:]]
    texts = [(row[0], row[1]) if pair else row[0] for row in cells]
    tokenizer = Tokenizer.from_file(tokenizer_file).compile()
    fitting = {"padding": Padding(length=length), "truncation": Truncation(length)} if length else {}
    assert found == [
        {"x/input_ids": e.ids, "x/attention_mask": e.attention_mask, "x/token_type_ids": e.type_ids}
        for e in tokenizer.encode_batch(texts, **fitting)
    ]
    truncated = sum(len(e) > length for e in tokenizer.encode_batch(texts)) if length else 0
    assert manifest()["truncated"] == {"x": truncated}
    assert not length or 0 < truncated < len(texts)


def test_the_fingerprint_covers_the_tokenizer(tokenizer_file):
    tokenizer, found = Tokenizer.from_file(tokenizer_file), []
    for _ in range(2):
        tokenizer.save("mine.json")
        found += convert("tfrecord\n", [{"name": "x", "feature_type": "tokens", "tokenizer": "mine.json"}])
        tokenizer.add_tokens(["tfrecord"])
    assert len(found[0]["x/input_ids"]) > len(found[1]["x/input_ids"]) == 3
