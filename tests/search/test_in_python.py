"""A graph in a notebook, in other processes and in LangChain."""

import asyncio
import base64
import copy
import io
import json
import pickle
import re
import shutil
from dataclasses import asdict

import pytest
from IPython.core.formatters import DisplayFormatter
from lance_mmkg import MediaGraph
from lance_mmkg.errors import StoreError
from lance_mmkg.langchain import MediaGraphRetriever, graph_tools
from langchain_core.messages import AIMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from PIL import Image
from support.searching import ScriptedChat, Unit, node

BICYCLE = "a bicycle leaning against a wall"
MARKUP = "<script>alert(1)</script>"


def html(value):
    return DisplayFormatter().format(value)[0]["text/html"]


def pictures(page):
    found = re.findall(r'<img [^>]*base64,([^"]*)', page)
    return [Image.open(io.BytesIO(base64.b64decode(data))).size for data in found]


def test_moments_and_answers_show_their_pictures(footage):
    moments = footage.search(BICYCLE, top_k=3, video_ids=["bikes.mp4"])
    assert pictures(html(moments)) == [(480, 204)] * 3
    assert len(pictures(html(moments[:2]))) == 2
    assert len(pictures(html(moments[0]))) == 1 and moments[0].place in html(moments[0])
    answer = footage.ask(BICYCLE, model=ScriptedChat("", f"{MARKUP} [1]"))
    assert len(pictures(html(answer))) == len(answer.sources) > 0
    assert MARKUP not in html(answer) and "[1] bikes.mp4" in html(answer)


def test_a_moment_is_still_plain_data(footage):
    with MediaGraph.open(footage.uri) as graph:
        moments = graph.search(BICYCLE)
    assert pickle.loads(pickle.dumps(moments)) == copy.deepcopy(moments) == list(moments)
    assert vars(moments[0]) == asdict(moments[0])
    assert moments[0].place in html(moments) and not pictures(html(moments))


def test_a_result_is_shown_with_its_media(footage):
    query = """
        MATCH (f:Frame)-[:PART_OF]->(c:Clip) WHERE f.asset_id = $video
        RETURN f, f.blob_data, c.blob_data, $text AS `<b>`, f.embedding"""
    parameters = {"video": footage.resolve_asset("bikes.mp4"), "text": MARKUP}
    page = html(footage.show(query, parameters, limit=2))
    assert (len(pictures(page)), page.count("<video controls")) == (4, 2)
    assert "first 2 rows" in page and "748 more" in page
    assert MARKUP not in page and "&lt;b&gt;</th>" in page
    assert len(pictures(html(footage.show(footage.query(query, parameters)[:1])))) == 2
    assert "<table>" in html(footage.show("MATCH (n:Person) RETURN n"))


def test_a_pickle_opens_the_same_version_with_the_same_model(tmp_path):
    graph = MediaGraph.create(tmp_path / "library", embedder=Unit())
    graph.append([node("old", "IMAGE", 0, 0, "a", cosine=1)])
    graph.search("anything")
    pickled = pickle.dumps(graph)
    graph.append([node("new", "IMAGE", 0, 0, "b", cosine=1)])
    other = pickle.loads(pickled)
    assert len(pickled) < 1000
    assert [moment.chunk_id for moment in other.search("anything")] == ["old"]
    assert other.refresh() and other.version == graph.version
    assert graph.snapshot().engine is graph.engine

    shutil.rmtree(graph.uri)
    MediaGraph.create(graph.uri, embedder=Unit()).append([node("x", "IMAGE", 0, 0, "a")])
    with pytest.raises(StoreError, match="another graph"):
        pickle.loads(pickled)


def test_a_spawned_data_loader_takes_a_graph(footage):
    from torch.utils.data import DataLoader

    ids = footage.query("MATCH (f:Frame) RETURN f.id LIMIT 4")["f.id"].to_pylist()
    loader = DataLoader(
        ids, 2, num_workers=1, collate_fn=footage.payloads, multiprocessing_context="spawn"
    )
    assert [jpeg for batch in loader for jpeg in batch] == footage.payloads(ids)


def test_the_retriever_gives_likely_moments_as_documents(footage):
    retriever = MediaGraphRetriever(graph=footage, include_visual=False)
    (document,) = retriever.invoke("the budget")
    assert (document.id, document.metadata["source"]) == ("said-1", "bikes.mp4#t=5.5,7.0")
    assert document.page_content == "Next year's budget has been cut by a third."
    everything = MediaGraphRetriever(graph=footage, min_score=0)
    assert len(asyncio.run(everything.ainvoke(BICYCLE, k=2))) == 2


def test_the_tools_run_in_langgraph(footage, tmp_path):
    tools = graph_tools(footage, tmp_path)
    assert "query" in convert_to_openai_tool(tools[1])["function"]["parameters"]["required"]
    span = {"video_id": "bikes.mp4", "timestamp_start": 4, "timestamp_end": 5}
    wanted = [
        ("schema", {}),
        ("cypher", {"query": "MATCH (n:Fram) RETURN n"}),
        ("frames", {"video_id": "bikes.mp4", "start": 4, "end": 4}),
        ("supercut", {"moments": [span], "file_name": "cut.otio"}),
    ]
    turn = AIMessage("", tool_calls=[{"name": n, "args": args, "id": n} for n, args in wanted])
    flow = StateGraph(MessagesState).add_node("tools", ToolNode(tools)).add_edge(START, "tools")
    schema, error, frames, film = flow.compile().invoke({"messages": [turn]})["messages"][1:]
    assert "Frame" in schema.content
    assert error.status == "error" and "Frame" in error.content
    assert [block["type"] for block in frames.content_blocks] == ["text", "image"]
    assert (tmp_path / json.loads(film.content)["path"]).is_file()
