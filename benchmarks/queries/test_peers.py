"""Each job on 20,000 frames of 50 kB, in every stack."""

import numpy as np
import ours
import peer_lancedb
import peer_three_stores
import pytest
from support.s3 import s3_server
from timing import CALLS, measure
from workload import Workload

WORKLOAD = Workload(20_000)
FRAMES = WORKLOAD.targets(2 * CALLS)
OURS, LANCEDB, THREE = "lance-mmkg", "LanceDB", "Chroma + Ladybug + files"
STACKS = [OURS, LANCEDB, THREE]
READS = pytest.mark.parametrize("reads", [False, True], ids=["result", "every byte read"])


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("stacks")
    return {
        OURS: ours.build(root / "ours", WORKLOAD).uri,
        LANCEDB: peer_lancedb.build(root / "lancedb", WORKLOAD),
        THREE: peer_three_stores.build(root / "three", WORKLOAD),
    }


@pytest.fixture
def opened(folders):
    """Each job starts from a stack that has just been opened."""
    classes = {OURS: ours.Ours, LANCEDB: peer_lancedb.LanceDb, THREE: peer_three_stores.ThreeStores}
    return lambda stack: classes[stack](folders[stack])


@pytest.fixture(scope="module")
def vectors():
    return {frame: WORKLOAD.near(frame) for frame in FRAMES}


def targets(reads):
    return FRAMES[CALLS:] if reads else FRAMES[:CALLS]


def label(benchmark, job, stack, reads=False):
    benchmark.group = job + (", every byte read" if reads else "")
    benchmark.extra_info["stack"] = stack


def check(stack, right):
    """Ours is exact. The peers' vector indexes are approximate, and their share is reported."""
    assert right == 1 if stack.startswith(OURS) else right > 0


def flashbacks(frames, vectors):
    nearest = [int((WORKLOAD.matrix @ vectors[frame]).argmax()) for frame in frames]
    return [(vectors[frame],) for frame in frames], [WORKLOAD.five_before(it) for it in nearest]


@READS
@pytest.mark.parametrize("stack", STACKS)
def test_flashback(benchmark, opened, vectors, stack, reads):
    label(benchmark, "Flashback", stack, reads)
    check(
        stack,
        measure(
            benchmark, opened(stack).flashback, *flashbacks(targets(reads), vectors), reads=reads
        ),
    )


def test_flashback_with_bytes_in_s3(benchmark, opened, folders, vectors, tmp_path):
    label(benchmark, "Flashback", "Chroma + Ladybug + S3")
    stack, (questions, answers) = opened(THREE), flashbacks(targets(False), vectors)
    needed = {frame_id for question in questions for frame_id in stack.flashback(*question)["id"]}
    with s3_server(tmp_path) as server:
        stack.read = peer_three_stores.from_s3(folders[THREE], server, needed)
        check(THREE, measure(benchmark, stack.flashback, questions, answers))


@READS
@pytest.mark.parametrize("stack", [*STACKS, f"{OURS}, by window"])
def test_five_before_a_frame(benchmark, opened, stack, reads):
    label(benchmark, "Five before a frame", stack, reads)
    call = opened(stack).five_before if stack in STACKS else opened(OURS).five_before_by_window
    questions = [(WORKLOAD.id(frame),) for frame in targets(reads)]
    answers = [WORKLOAD.five_before(frame) for frame in targets(reads)]
    check(stack, measure(benchmark, call, questions, answers, reads=reads))


@pytest.mark.parametrize(("k", "far"), [(1, False), (10, False), (10, True)])
@pytest.mark.parametrize("stack", [OURS, "numpy", LANCEDB, THREE])
def test_top(benchmark, opened, vectors, stack, k, far):
    ids = np.array([WORKLOAD.id(frame) for frame in range(WORKLOAD.frames)])

    def with_numpy(vector, k):
        scores = WORKLOAD.matrix @ vector
        best = [scores.argmax()] if k == 1 else np.argpartition(scores, -k)[-k:]
        return {"id": ids[best].tolist()}

    label(
        benchmark,
        f"Top {k}" + (", text-like" if far else ""),
        "Chroma" if stack == THREE else stack,
    )
    questions = [(WORKLOAD.far(frame) if far else vectors[frame], k) for frame in targets(False)]
    answers = [with_numpy(*question)["id"] for question in questions]
    check(
        stack,
        measure(
            benchmark, with_numpy if stack == "numpy" else opened(stack).top, questions, answers
        ),
    )


@READS
@pytest.mark.parametrize("stack", STACKS)
def test_person_above_a_threshold(benchmark, opened, vectors, stack, reads):
    label(benchmark, "Person, above a threshold", stack, reads)
    questions = [(WORKLOAD.person(frame), vectors[frame]) for frame in targets(reads)]
    answers = [WORKLOAD.shown_like(frame, vectors[frame]) for frame in targets(reads)]
    check(stack, measure(benchmark, opened(stack).person, questions, answers, reads=reads))
