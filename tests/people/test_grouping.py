import numpy as np
from lance_mmkg.people.grouping import Group, Sample, joined
from lance_mmkg.people.tracks import tracks
from lance_mmkg.people.traits import FACE, VOICE


def vectors(people, noise=0.6):
    random = np.random.default_rng(0)
    found = random.standard_normal((max(people) + 1, 256))[people]
    found += noise * random.standard_normal(found.shape)
    return found / np.linalg.norm(found, axis=1, keepdims=True)


def ids(groups):
    return [sorted(each.id for each in group.samples) for group in groups]


def grouped(trait, vectors, weights, frame=None):
    pairs = enumerate(zip(vectors, weights, strict=True))
    return ids(joined([Group([Sample(n, *pair, frame)]) for n, pair in pairs], trait))


def alike(cosine):
    return np.array([[1, 0], [cosine, np.sqrt(1 - cosine**2)]])


def test_people_who_come_back_much_later_are_one_group():
    people = np.arange(1200) // 20 % 7
    groups = grouped(FACE, vectors(people), [1] * len(people))
    assert groups == [np.flatnonzero(people == person).tolist() for person in range(7)]
    assert grouped(FACE, vectors([0] * 5, noise=0), [1] * 5) == [[0, 1, 2, 3, 4]]


def test_slight_samples_join_a_group_but_make_none():
    assert grouped(VOICE, vectors([0, 0, 1, 1]), [5, 0.5, 0.5, 0.5]) == [[0, 1], [2], [3]]
    assert grouped(FACE, vectors([0, 0]), [0, 0]) == [[0], [1]]
    assert grouped(FACE, [], []) == []


def test_faces_in_one_frame_are_two_people_unless_one_is_a_copy():
    assert grouped(FACE, alike(0.5), [1, 1]) == [[0, 1]]
    assert grouped(FACE, alike(0.5), [1, 1], "frame") == [[0], [1]]
    assert grouped(FACE, alike(0.9), [1, 1], "frame") == [[0, 1]]


def test_a_track_ends_where_a_face_jumps_or_becomes_another():
    def followed(cosine, left):
        first, second = (Sample(n, vector, 1) for n, vector in enumerate(alike(cosine)))
        return ids(tracks([[((0.1, 0.1, 0.2, 0.2), first)], [((left, 0.1, 0.2, 0.2), second)]]))

    assert followed(0.35, 0.15) == [[0, 1]]
    assert followed(0.35, 0.5) == followed(0.1, 0.1) == [[0], [1]]
