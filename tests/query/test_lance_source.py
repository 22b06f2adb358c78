"""The Lance table source, against what was written. A wrong location would be a wrong result."""

import random
from pathlib import Path

import lance
import pyarrow as pa
import pytest
from lance_mmkg.query.lance_source import LanceSource
from support.lance_tables import ENCODINGS, with_payloads, write

# Format 2.2 keeps the last two sizes outside the data file.
SIZES = [None, 0, 1, 63, 64, 700, 700, 700, 70_000, 4_500_000]


def payload(key):
    size = SIZES[key % len(SIZES)]
    if size == SIZES[-1] and key > 10:
        size = 5
    return None if size is None else random.Random(key).randbytes(size)


def create(uri, encoding, keys=range(40), **options):
    columns = {"key": pa.array(keys, pa.int64()), "n": pa.array(keys, pa.int64())}
    return write(uri, columns, [payload(k) for k in keys], encoding, max_rows_per_file=9, **options)


def append(dataset, encoding, keys=range(40, 55)):
    columns = {"key": list(keys), "n": list(keys)}
    dataset.insert(with_payloads(columns, [payload(k) for k in keys], encoding))


def located(source, start, length):
    """The bytes at each location, or None for a row that has none."""
    paths, places = source.locate("blob_data", start, length)
    files = [Path(path).read_bytes() for path in paths]
    assert places.schema.types == [pa.uint32(), pa.uint64(), pa.uint64()]
    return [
        None if p["file"] is None else files[p["file"]][p["position"] : p["position"] + p["size"]]
        for p in places.to_pylist()
    ]


def check(dataset, encoding, mappable=True):
    source = LanceSource(dataset)
    keys = source.scan("key", 0, source.num_rows)[0].to_pylist()
    assert sorted(keys) == sorted(dataset.to_table(["key"])[0].to_pylist())
    due = [payload(key) for key in keys]
    rows = sorted(random.Random(0).sample(range(len(keys)), len(keys) // 2))
    for column, values in (("key", keys), ("blob_data", due)):
        taken = source.take(column, pa.array(rows, pa.uint64()))
        assert taken[0].type == source.schema.field(column).type
        assert taken[0].to_pylist() == [values[row] for row in rows]
        assert source.scan(column, 3, 17)[0].to_pylist() == values[3:20]
    if encoding.startswith("plain"):
        assert source.locate("blob_data", 0, len(keys)) is None
        return
    for start in (0, 11):
        for found, value in zip(
            located(source, start, len(keys) - start), due[start:], strict=True
        ):
            assert found is None or found == value
            if mappable and value and (encoding != "blob-2.2" or len(value) < 1000):
                assert found is not None


@pytest.mark.parametrize("stable_ids", [False, True])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_reads_are_right_after_every_kind_of_write(tmp_path, encoding, stable_ids):
    dataset = create(tmp_path, encoding, enable_stable_row_ids=stable_ids)
    writes = [
        lambda: None,
        lambda: append(dataset, encoding),
        lambda: dataset.optimize.compact_files(
            target_rows_per_fragment=18, compaction_mode="try_binary_copy"
        ),
        lambda: dataset.delete("key % 7 = 0 OR key BETWEEN 18 AND 35"),
        lambda: dataset.update({"n": "-1"}, "key % 4 = 1"),
        lambda: (
            dataset.merge_insert("key").when_matched_update_all().execute({"key": [6], "n": [0]})
        ),
        lambda: dataset.add_columns({"twice": "key * 2"}),
        lambda: dataset.drop_columns(["n"]),
        lambda: dataset.optimize.compact_files(),
    ]
    for change in writes:
        change()
        check(dataset, encoding)


@pytest.mark.parametrize("encoding", ["blob-2.1", "blob-2.2"])
def test_payloads_added_as_a_later_column_are_found_in_their_own_file(tmp_path, encoding):
    dataset = create(tmp_path, encoding)
    dataset.alter_columns({"path": "blob_data", "name": "old"})
    dataset.drop_columns(["old"])
    dataset.add_columns(with_payloads({"k": range(40)}, map(payload, range(40)), encoding))
    check(dataset, encoding)


@pytest.mark.parametrize("encoding", ["blob-2.1", "blob-2.2"])
def test_clones_and_branches_read_their_parents_files(tmp_path, encoding):
    dataset = create(tmp_path / "parent", encoding)
    for child in (dataset.shallow_clone(tmp_path / "clone", 1), dataset.create_branch("side")):
        append(child, encoding)
        check(child, encoding, mappable=False)


@pytest.mark.parametrize("spell", [str, Path.as_uri, lambda path: path.name])
def test_every_spelling_of_a_local_path_is_mapped(tmp_path, monkeypatch, spell):
    monkeypatch.chdir(tmp_path)
    create(tmp_path / "my clips é.lance", "blob-2.1")
    check(lance.dataset(spell(tmp_path / "my clips é.lance")), "blob-2.1")


def test_a_store_that_is_not_local_has_no_locations():
    source = LanceSource(create("memory://clips", "blob-2.1"))
    assert source.locate("blob_data", 0, 40) is None
    assert source.take("blob_data", pa.array([5], pa.uint64()))[0].to_pylist() == [payload(5)]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_an_empty_table(tmp_path, encoding):
    source = LanceSource(create(tmp_path, encoding, keys=[]))
    assert source.num_rows == 0
    assert source.scan("blob_data", 0, 0).num_rows == 0
    assert source.take("blob_data", pa.array([], pa.uint64()))[0].type == ENCODINGS[encoding][0]


def test_blobs_inside_a_struct_are_read_as_bytes(tmp_path):
    inner = pa.StructArray.from_arrays(
        [lance.blob_array([b"a", b"bb"])], fields=[lance.blob_field("data")]
    )
    source = LanceSource(lance.write_dataset(pa.table({"file": inner}), tmp_path))
    assert source.take("file", pa.array([1], pa.uint64()))[0].to_pylist() == [{"data": b"bb"}]
    assert source.locate("file", 0, 2) is None


def test_a_source_stays_on_its_version(tmp_path):
    dataset = create(tmp_path, "blob-2.1")
    source = LanceSource(dataset)
    dataset.delete("key < 30")
    assert source.scan("key", 0, source.num_rows)[0].to_pylist() == list(range(40))


def replace_column(dataset):
    dataset.drop_columns(["spare"])
    dataset.add_columns(pa.field("spare", pa.int64()))


@pytest.mark.parametrize(
    ("change", "extends"),
    [
        (lambda dataset: None, True),
        (lambda dataset: dataset.insert(pa.table({"key": [9], "spare": [9]})), True),
        (lambda dataset: dataset.create_scalar_index("key", "BTREE"), True),
        (lambda dataset: dataset.delete("key = 0"), False),
        (lambda dataset: dataset.delete("key >= 2"), False),
        (lambda dataset: dataset.update({"spare": "7"}, "key = 3"), False),
        (lambda dataset: dataset.optimize.compact_files(), False),
        (lambda dataset: dataset.add_columns(pa.field("more", pa.int64())), False),
        (lambda dataset: dataset.insert(dataset.to_table(), mode="overwrite"), False),
        (replace_column, False),
    ],
)
def test_only_appends_extend_a_version(tmp_path, change, extends):
    rows = pa.table({"key": range(4), "spare": range(4)})
    dataset = lance.write_dataset(rows, tmp_path, max_rows_per_file=2)
    earlier = LanceSource(dataset)
    change(dataset)
    assert LanceSource(dataset).extends(earlier) is extends
