"""lance-graph's Python API, and what is added to it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import datafusion
import lance
import pytest
from lance_mmkg import CypherQuery, DirNamespace, ExecutionStrategy, GraphConfig, QueryError
from support.small_graph import CONFIG, TABLES, config_of, rows_of

OLDER = "MATCH (c:Clip)-[:CONTAINS]->(p:Person) WHERE p.age > $age RETURN c.id ORDER BY c.id"


def test_builders_leave_the_original_alone():
    builder = GraphConfig.builder().with_node_label("Person", "id")
    config = builder.with_relationship("KNOWS", "a", "b").build()
    assert (config.node_labels(), config.relationship_types()) == (["person"], ["knows"])
    assert builder.build().relationship_types() == []

    query = CypherQuery(OLDER).with_config(CONFIG)
    assert query.with_parameter("age", 40).parameters() == {"age": 40}
    assert query.parameters() == {}


def test_a_query_describes_itself():
    query = CypherQuery(OLDER)
    assert query.query_text() == OLDER
    assert sorted(query.variables()) == ["c", "p"]
    assert sorted(query.node_labels()) == ["Clip", "Person"]
    assert query.relationship_types() == ["CONTAINS"]


def test_a_bad_configuration_is_refused():
    with pytest.raises(QueryError, match="id column"):
        GraphConfig.builder().with_node_label("Person", "").build()
    with pytest.raises(QueryError, match="Persn"):
        GraphConfig.builder().with_relationship("KNOWS", "a", "b", source_label="Persn").build()
    with pytest.raises(QueryError, match="with_config"):
        CypherQuery(OLDER).execute(TABLES)


def test_execute_takes_a_strategy_and_tables_in_any_case():
    query = CypherQuery(OLDER).with_config(CONFIG).with_parameter("age", 40)
    tables = {name.lower(): table for name, table in TABLES.items()}
    assert rows_of(query.execute(tables, ExecutionStrategy.DataFusion)) == [["c1"], ["c2"]]
    with pytest.raises(QueryError, match="LanceNative"):
        query.execute(tables, strategy=ExecutionStrategy.LanceNative)


@pytest.mark.parametrize(
    ("item", "name"),
    [
        ("c.Title", "c.Title"),
        ("c.id AS clipId", "clipId"),
        ("c", "c"),
        ("COUNT( * )", "count(*)"),
        ("count(distinct c.score)", "count(DISTINCT c.score)"),
        ("toUpper(c.title)", "toupper(c.title)"),
        ("vector_distance(c.embedding, [1, 0, 0], l2)", "expr"),
        ("c.score + 1", "c.score + 1"),
    ],
)
def test_columns_are_named_as_in_lance_graph(engine, item, name):
    assert engine.execute(f"MATCH (c:Clip) RETURN {item}").column_names == [name]


def test_variables_and_aliases_may_differ_in_case(engine):
    result = engine.execute("MATCH (P:Person) RETURN p.age AS Age ORDER BY age LIMIT 1")
    assert result.to_pydict() == {"Age": [30]}


def test_a_namespace(tmp_path):
    for name in ("Clip", "Person", "CONTAINS"):
        lance.write_dataset(TABLES[name], tmp_path / f"{name}.lance")
    namespace = DirNamespace(f"{tmp_path}/")
    assert namespace.base_uri == str(tmp_path)
    query = CypherQuery(OLDER).with_parameter("age", 40)
    result = query.with_config(config_of(["Clip", "Person"], ["CONTAINS"])).execute_with_namespace(
        namespace
    )
    assert rows_of(result) == [["c1"], ["c2"]]
    with pytest.raises(QueryError, match="cannot open table VideoClip"):
        query.with_config(CONFIG).execute_with_namespace(namespace)


@pytest.mark.parametrize(
    "text",
    [
        "MATCH (p:Person) WHERE p.age > 40 AND p.name <> 'it\\'s' RETURN p.name",
        "MATCH (c:Clip)-[:CONTAINS]->(p:Person) RETURN p.name, count(*) AS n ORDER BY p.name DESC",
        "MATCH (c:Clip) RETURN DISTINCT c.score ORDER BY c.score SKIP 1 LIMIT 2",
        OLDER,
    ],
)
def test_the_sql_of_a_query_gives_its_rows(text):
    query = CypherQuery(text).with_config(CONFIG).with_parameter("age", 40)
    context = datafusion.SessionContext()
    for name, table in TABLES.items():
        context.from_arrow(table, name.lower())
    assert rows_of(context.sql(query.to_sql(TABLES)).to_arrow_table()) == rows_of(
        query.execute(TABLES)
    )


def test_a_stream_yields_rows_before_the_query_ends(engine):
    endless = "UNWIND range(1, 99999) AS a UNWIND range(1, 99999) AS b RETURN a, b"
    reader = engine.stream(endless)
    assert reader.schema.names == ["a", "b"]
    assert reader.read_next_batch().to_pylist()[:2] == [{"a": 1, "b": 1}, {"a": 1, "b": 2}]


def test_a_stream_gives_the_rows_or_the_error_of_execute(engine):
    query = CypherQuery("MATCH (c:Clip) RETURN c, c.blob_data ORDER BY c.id").with_config(CONFIG)
    assert query.stream(TABLES).read_all() == query.execute(TABLES)
    with pytest.raises(QueryError, match="zero"):
        engine.stream("MATCH (c:Clip) RETURN 1 / (c.score - 5)").read_all()


def test_threads_share_an_engine(engine):
    def after(n):
        query = "MATCH (:Big {id: $id})-[:CHAIN]->(b) RETURN b.id"
        return engine.execute(query, {"id": f"b{n % 24}"})[0].to_pylist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(after, range(400))) == [[f"b{n % 24 + 1}"] for n in range(400)]


def test_a_query_with_vectors_imports_no_model_or_web_framework(tmp_path):
    program = """
import sys, lance_mmkg
assert "pyarrow" not in sys.modules
graph = lance_mmkg.MediaGraph.create(sys.argv[1], embedding_dim=2)
graph.query("MATCH (n:Frame) RETURN visual_similarity(n, $q)", {"q": [1, 0]})
print({"torch", "fastapi", "starlette", "open_clip", "onnxruntime"} & set(sys.modules))
"""
    run = subprocess.run([sys.executable, "-c", program, tmp_path / "g"], capture_output=True)
    assert run.stdout == b"set()\n", run.stderr


@pytest.mark.parametrize(("value", "said"), [("3", "3145728"), ("2GB", "must be a whole number")])
def test_the_environment_sets_the_resident_budget(value, said):
    command = [sys.executable, "-c", "import lance_mmkg; print(lance_mmkg.set_resident_budget(0))"]
    environment = os.environ | {"MMKG_RESIDENT_MIB": value}
    run = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert said in run.stdout + run.stderr
