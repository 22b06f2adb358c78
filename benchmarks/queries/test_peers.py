"""Each job on 20,000 frames of 50 kB, in every stack."""

import shutil

import numpy as np
import ours
import peer_lancedb
import peer_three_stores
import pytest
from support.s3 import s3_server
from timing import CALLS, Beside, measure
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


@pytest.fixture
def race(benchmark, opened):
    """Times a stack's `call` in turns with our `method`, and checks its answers."""

    def race(job, stack, call, method, questions, answers, reads=False, peer_share=0.9):
        benchmark.group = job + (", every byte read" if reads else "")
        benchmark.extra_info["stack"] = stack
        beside = None
        if stack != OURS:
            beside = Beside(getattr(opened(OURS), method), questions, settle=0.1)
        right = measure(benchmark, call, questions, answers, reads=reads, beside=beside)
        # Ours is exact. The peers' vector indexes are approximate, and their share is reported.
        assert right == 1 if stack.startswith(OURS) else right > peer_share

    return race


def flashbacks(frames, vectors):
    nearest = [int((WORKLOAD.matrix @ vectors[frame]).argmax()) for frame in frames]
    return [(vectors[frame],) for frame in frames], [WORKLOAD.five_before(it) for it in nearest]


@READS
@pytest.mark.parametrize("stack", STACKS)
def test_flashback(race, opened, vectors, stack, reads):
    questions, answers = flashbacks(targets(reads), vectors)
    race("Flashback", stack, opened(stack).flashback, "flashback", questions, answers, reads)


# The tests' other server, moto, is far slower than one that users would deploy.
@pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS (weed) is not installed")
def test_flashback_with_bytes_in_s3(race, opened, folders, vectors, tmp_path):
    stack, (questions, answers) = opened(THREE), flashbacks(targets(False), vectors)
    needed = {frame_id for question in questions for frame_id in stack.flashback(*question)["id"]}
    with s3_server(tmp_path) as server:
        stack.read = peer_three_stores.from_s3(folders[THREE], server, needed)
        race("Flashback", "Chroma + Ladybug + S3", stack.flashback, "flashback", questions, answers)


@READS
@pytest.mark.parametrize("stack", [*STACKS, f"{OURS}, by window"])
def test_five_before_a_frame(race, opened, stack, reads):
    call = opened(stack).five_before if stack in STACKS else opened(OURS).five_before_by_window
    questions = [(WORKLOAD.id(frame),) for frame in targets(reads)]
    answers = [WORKLOAD.five_before(frame) for frame in targets(reads)]
    race("Five before a frame", stack, call, "five_before", questions, answers, reads)


@pytest.mark.parametrize(("k", "far"), [(1, False), (10, False), (10, True)])
@pytest.mark.parametrize("stack", [OURS, "numpy", LANCEDB, THREE])
def test_top(race, opened, vectors, stack, k, far):
    ids = np.array([WORKLOAD.id(frame) for frame in range(WORKLOAD.frames)])

    def with_numpy(vector, k):
        scores = WORKLOAD.matrix @ vector
        best = [scores.argmax()] if k == 1 else np.argpartition(scores, -k)[-k:]
        return {"id": ids[best].tolist()}

    questions = [(WORKLOAD.far(frame) if far else vectors[frame], k) for frame in targets(False)]
    answers = [with_numpy(*question)["id"] for question in questions]
    job = f"Top {k}" + (", text-like" if far else "")
    call = with_numpy if stack == "numpy" else opened(stack).top
    name = "Chroma" if stack == THREE else stack
    # An approximate index misses most neighbours of a query that is far from the data.
    race(job, name, call, "top", questions, answers, peer_share=0 if far else 0.9)


@READS
@pytest.mark.parametrize("stack", STACKS)
def test_person_above_a_threshold(race, opened, vectors, stack, reads):
    questions = [(WORKLOAD.person(frame), vectors[frame]) for frame in targets(reads)]
    answers = [WORKLOAD.shown_like(frame, vectors[frame]) for frame in targets(reads)]
    call = opened(stack).person
    race("Person, above a threshold", stack, call, "person", questions, answers, reads)
