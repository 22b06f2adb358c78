import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.errors import StoreError, UnreadableFileError
from support.files import data_files
from support.rows import asset


def test_a_data_file_that_ends_inside_a_payload_is_named_with_the_remedy(empty):
    empty.append(**asset("a", frames=300))
    (file,) = data_files(empty, "MediaNodes")
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(StoreError, match=f"{file.name}: it is damaged.*check --repair") as caught:
        MediaGraph.open(empty.uri).query("MATCH (n:Frame {id: 'a-f7'}) RETURN n.blob_data")
    assert isinstance(caught.value.__cause__, UnreadableFileError)
