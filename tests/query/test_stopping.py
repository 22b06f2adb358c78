"""A query stops when it is told to, whatever it is doing, and a fault of ours says where it is."""

import subprocess
import sys
import threading

import pyarrow as pa
import pytest
from lance_mmkg import CypherEngine, QueryError
from lance_mmkg.errors import InternalError, QueryCancelledError, QueryLimitError, QueryTimeoutError
from support.small_graph import config_of

NODES = 100_000
# Each would take many minutes, all of it inside one operator or one function.
SLOW = {
    "shortest paths": "MATCH (b:N {id: -1}), (a:N) WITH a, b SKIP 1 "
    "MATCH p = shortestPath((a)-[:E*]-(b)) RETURN count(p)",
    "a long list": "WITH [i IN range(1, 300000) | i + 0.5] AS all "
    "UNWIND range(1, 30000) AS i RETURN count(i IN all)",
    "windows": "MATCH (n:N) RETURN max(size(temporal_window(n, seconds=1000000)))",
    "patterns": r"UNWIND range(1, 300000) AS i RETURN count('a' =~ '\\w{60}' + i)",
}


@pytest.fixture(scope="module")
def chain():
    nodes = pa.table({"id": range(-1, NODES), "start_time": range(-1, NODES)})
    edges = pa.table({"_src": range(NODES - 1), "_dst": range(1, NODES)})
    return CypherEngine(config_of(["N"], ["E"]), {"N": nodes, "E": edges})


@pytest.mark.parametrize("name", SLOW)
def test_the_time_out_stops_it(chain, name):
    with pytest.raises(QueryTimeoutError):
        chain.execute(SLOW[name], timeout=0.2, memory_limit=1 << 40)


@pytest.mark.parametrize("name", SLOW)
def test_another_thread_cancels_it(chain, name):
    cancel = threading.Event()
    threading.Timer(0.2, cancel.set).start()
    with pytest.raises(QueryCancelledError):
        chain.stream(SLOW[name], cancel=cancel, memory_limit=1 << 40).read_all()
    with pytest.raises(QueryCancelledError):
        chain.execute("RETURN 1", cancel=cancel)


@pytest.mark.parametrize(
    "query",
    [
        "RETURN size(range(1, 20000000))",
        "RETURN size(replace($text, 'a', $text))",
        "RETURN size(split($text + $text + $text + $text, ''))",
        "MATCH p = shortestPath((:N {id: 0})-[:E*]->(:N {id: 99999})) RETURN 1",
    ],
)
def test_one_value_cannot_pass_the_memory_limit(chain, query):
    with pytest.raises(QueryLimitError, match="memory"):
        chain.execute(query, {"text": "a" * 20_000}, memory_limit=1 << 20)


class LyingSource:
    """Says that its payload lies in a file that it does not name."""

    schema = pa.schema({"id": pa.int64(), "blob": pa.large_binary()})
    num_rows = 1

    def locate(self, column, start, length):
        one = pa.array([1], pa.uint64())
        return [], pa.table({"file": one.cast(pa.uint32()), "position": one, "size": one})


def test_a_panic_is_an_internal_error_with_its_place():
    engine = CypherEngine(config_of(["N"]), {"N": LyingSource()})
    with pytest.raises(InternalError, match=r"at \w+/src/\w+/payloads\.rs:\d+: index") as caught:
        engine.execute("MATCH (n:N) RETURN n.blob")
    assert not isinstance(caught.value, QueryError)
    assert engine.execute("RETURN 1").num_rows == 1


FORKING = """
import os, signal, threading, pyarrow as pa
from lance_mmkg import CypherEngine, GraphConfig

parent, reading, forked = os.getpid(), threading.Event(), threading.Event()

class Source:
    schema, num_rows = pa.schema({"id": pa.int64()}), 1
    locate = None
    def scan(self, column, start, length):
        if os.getpid() == parent:
            reading.set()
            forked.wait()
        return pa.table({"id": [7]})

engine = CypherEngine(GraphConfig.builder().with_node_label("N", "id").build(), {"N": Source()})
query = lambda: engine.execute("MATCH (n {id: 7}) RETURN n.id")[0].to_pylist()
threading.Thread(target=query).start()
reading.wait()
if not (child := os.fork()):
    signal.alarm(60)
    print(query(), flush=True)
    os._exit(0)
forked.set()
os.waitpid(child, 0)
"""


def test_a_child_that_is_forked_while_a_thread_holds_a_lock_can_query():
    run = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, timeout=120)
    assert run.stdout == b"[7]\n", run.stderr
