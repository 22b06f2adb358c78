import pytest
from lance_mmkg.errors import InvalidInputError, NotFoundError
from support.company import edge, entity, rows


def named(graph, name="CEO"):
    return [
        id_ for (id_,) in rows(graph, "MATCH (n:Media)-->(:Entity {name: $n}) RETURN n.id", n=name)
    ]


def test_untag_undoes_tag_in_one_video(graph):
    for video in ("a.mp4", "b.mp4"):
        tagged = graph.tag("CEO", video_id=video)
    version, report = graph.version, graph.untag("CEO", video_id="b.mp4")
    assert (report.entity_id, set(report.node_ids)) == (tagged.entity_id, set(tagged.node_ids))
    assert named(graph) == ["a-clip", "a-f0", "a-f1", "a-f2"]
    assert graph.untag("CEO", video_id="b.mp4").node_ids == ()
    assert graph.version == version + 1


def test_a_clip_keeps_a_name_while_one_of_its_frames_has_it(graph):
    graph.tag("CEO", video_id="a")
    graph.untag("CEO", video_id="a", start=0, end=2)
    assert named(graph) == ["a-clip", "a-f2"]
    graph.untag("CEO", node_ids=["a-f2"])
    assert named(graph) == []
    graph.tag("CEO", node_ids=["a-f0"])
    graph.untag("CEO", node_ids=["a-clip"])
    assert named(graph) == ["a-f0"]


def test_what_a_model_saw_goes_and_what_was_said_stays(graph):
    speech = {"type": "AUDIO_SEGMENT", "start_time": 0, "end_time": 1, "asset_id": "a"}
    graph.append(
        [speech | {"id": "said"}, speech | {"id": "tagged"}],
        entities=[entity("car", "OBJECT")],
        semantic_edges=[
            edge("a-f0", "CONTAINS", "car", origin="a detector"),
            edge("said", "MENTIONED", "car", origin="a name finder"),
        ],
    )
    graph.tag("Car", "object", node_ids=["tagged"])
    assert graph.untag("Car", video_id="a").type == "OBJECT"
    assert named(graph, "Car") == ["said"]
    assert graph.untag("Car", node_ids=["said"]).node_ids == ("said",)


def test_untag_joins_a_transaction(graph):
    version = graph.version
    with graph.transaction() as writes:
        writes.link(
            [entity("ceo", name="CEO")], [edge(n, "APPEARS_IN", "ceo") for n in ("a-f0", "b-f0")]
        )
        writes.untag("CEO", video_id="a")
    assert (graph.version, named(graph)) == (version + 1, ["b-f0"])


def test_a_declared_type_can_be_tagged_and_a_new_name_frees_the_old_one(company):
    first = company.tag("Plans", "topic", node_ids=["a-clip"])
    company.update("Entities", [{"id": first.entity_id, "name": "Roadmap"}])
    company.tag("Plans", "topic", node_ids=["b-clip"])
    assert (named(company, "Roadmap"), named(company, "Plans")) == (["a-clip"], ["b-clip"])


def test_a_bad_untag_is_refused(graph):
    with pytest.raises(NotFoundError, match="no entity is named 'CEO'"):
        graph.untag("CEO", video_id="a")
    with pytest.raises(NotFoundError, match="no OBJECT is named 'Person a'"):
        graph.untag("Person a", "object", video_id="a")
    with pytest.raises(InvalidInputError, match="either nodes, or a video"):
        graph.untag("Person a")
