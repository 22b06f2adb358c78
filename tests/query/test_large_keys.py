"""A column of many keys is indexed on every core, in morsels that are then merged."""

import numpy as np
import pyarrow as pa
import pytest
from lance_mmkg import CypherEngine
from support.small_graph import config_of

ROWS = 300_000


@pytest.mark.parametrize("distinct", [3, 100_000, 10**12])
def test_keys_find_their_rows_in_every_morsel(distinct):
    random = np.random.default_rng(0)
    keys, is_null = random.integers(distinct, size=ROWS), random.random(ROWS) < 0.1
    nodes = pa.table({"id": np.arange(ROWS), "key": pa.array(keys, mask=is_null).cast(pa.string())})
    engine = CypherEngine(config_of(["N"]), {"N": nodes})
    wanted = keys[::5000]
    query = "MATCH (n:N) WHERE n.key IN $keys RETURN n.id ORDER BY n.id"
    found = engine.execute(query, {"keys": list(map(str, wanted))})
    assert np.array_equal(found[0], np.flatnonzero(np.isin(keys, wanted) & ~is_null))
