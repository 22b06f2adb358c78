"""Each job on 20,000 frames of 50 kB, in every stack."""

import shutil

import ours
import peer_lancedb
import peer_three_stores
import pytest
from made_up_library import FRAMES as VIDEO_FRAMES
from similarity import peers
from support.s3 import s3_server
from timing import CALLS, Beside, measure
from workload import Workload

WORKLOAD = Workload(20_000)
FRAMES = WORKLOAD.targets(3 * CALLS)
TEXT, PICTURE = "by a text", "by a picture"
OURS, LANCEDB, THREE = "lance-mmkg", "LanceDB", "Chroma + Ladybug + files"
STACKS = [OURS, LANCEDB, THREE]
IN_MEMORY = {
    "numpy + Ladybug + files": peers.with_numpy,
    "turbovec + Ladybug + files": peers.with_turbovec,
}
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

    def opened(stack):
        if stack in classes:
            return classes[stack](folders[stack])
        search = IN_MEMORY[stack](WORKLOAD.matrix)
        return peer_three_stores.InMemoryVectors(folders[THREE], WORKLOAD, search)

    return opened


@pytest.fixture(scope="module")
def vectors():
    kinds = {TEXT: WORKLOAD.far, PICTURE: WORKLOAD.near}
    return {by: {frame: like(frame) for frame in FRAMES} for by, like in kinds.items()}


def targets(reads):
    return FRAMES[CALLS * reads :][:CALLS]


@pytest.fixture
def race(benchmark, opened):
    """Times a stack's `call` in turns with our `method`, and checks its answers."""

    def race(job, stack, call, method, questions, answers, reads=False):
        benchmark.group = job + (", every byte read" if reads else "")
        benchmark.extra_info["stack"] = stack
        beside = None
        if stack != OURS:
            beside = Beside(getattr(opened(OURS), method), questions, settle=0.1)
        payload_of = None if method == "top" else WORKLOAD.payload_of
        right = measure(
            benchmark, call, questions, answers, reads=reads, beside=beside, payload_of=payload_of
        )
        # Ours is exact. The peers' vector indexes are approximate, and their share is reported.
        assert right == 1 if stack.startswith((OURS, "numpy")) else right > 0

    return race


def flashbacks(vectors, reads):
    """Questions whose best frame has five before it, and those five."""
    nearest = [(int((WORKLOAD.matrix @ vector).argmax()), vector) for vector in vectors.values()]
    usable = [it for it in nearest if it[0] % VIDEO_FRAMES >= 5][CALLS * reads :][:CALLS]
    return [(vector,) for _, vector in usable], [WORKLOAD.five_before(it) for it, _ in usable]


@pytest.mark.parametrize(("by", "reads"), [(TEXT, False), (TEXT, True), (PICTURE, False)])
@pytest.mark.parametrize("stack", [*STACKS, *IN_MEMORY])
def test_flashback(race, opened, vectors, stack, by, reads):
    questions, answers = flashbacks(vectors[by], reads)
    call = opened(stack).flashback
    race(f"Flashback, {by}", stack, call, "flashback", questions, answers, reads)


# The tests' other server, moto, is far slower than one that users would deploy.
@pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS (weed) is not installed")
def test_flashback_with_bytes_in_s3(race, opened, folders, vectors, tmp_path):
    stack, (questions, answers) = opened(THREE), flashbacks(vectors[TEXT], False)
    needed = {frame_id for question in questions for frame_id in stack.flashback(*question)["id"]}
    with s3_server(tmp_path) as server:
        stack.read = peer_three_stores.from_s3(folders[THREE], server, needed)
        job = f"Flashback, {TEXT}"
        race(job, "Chroma + Ladybug + S3", stack.flashback, "flashback", questions, answers)


@READS
@pytest.mark.parametrize("stack", [*STACKS, f"{OURS}, by window"])
def test_five_before_a_frame(race, opened, stack, reads):
    call = opened(stack).five_before if stack in STACKS else opened(OURS).five_before_by_window
    questions = [(WORKLOAD.id(frame),) for frame in targets(reads)]
    answers = [WORKLOAD.five_before(frame) for frame in targets(reads)]
    race("Five before a frame", stack, call, "five_before", questions, answers, reads)


@pytest.mark.parametrize("by", [TEXT, PICTURE])
@pytest.mark.parametrize("stack", [*STACKS, *IN_MEMORY])
def test_top(race, opened, vectors, stack, by):
    questions = [(vectors[by][frame], 10) for frame in targets(False)]
    exact = peers.with_numpy(WORKLOAD.matrix)
    answers = [list(map(WORKLOAD.id, exact(*question).tolist())) for question in questions]
    race(f"Top 10, {by}", stack.partition(" + ")[0], opened(stack).top, "top", questions, answers)


@READS
@pytest.mark.parametrize("stack", STACKS)
def test_person_above_a_threshold(race, opened, vectors, stack, reads):
    questions = [(WORKLOAD.person(frame), vectors[PICTURE][frame]) for frame in targets(reads)]
    answers = [WORKLOAD.shown_like(frame, vectors[PICTURE][frame]) for frame in targets(reads)]
    call = opened(stack).person
    race("Person, above a threshold", stack, call, "person", questions, answers, reads)
