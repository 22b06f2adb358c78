"""What people are told apart by, and how alike two samples of one person are."""

from typing import NamedTuple


class Trait(NamedTuple):
    """Similarities are mean cosines."""

    name: str
    """With a number, what a person is called until named."""
    edge: str
    """The type of the edge from a sample's node to its person."""
    same: float
    """The similarity at which two groups of samples are one person."""
    near: float
    """The similarity at which a slight group joins a solid one of its own asset."""
    sure: float
    """The similarity at which even two faces in one frame are one person, as in a mirror."""
    least: float
    """The weight of a sample that a person can be learnt from."""
    solid: float
    """The weight of a group that is not slight."""


FACE = Trait("Face", "DEPICTS", same=0.42, near=0.36, sure=0.65, least=1, solid=1)
"""A clear face weighs 1, and another 0."""

VOICE = Trait("Voice", "SPOKEN_BY", same=0.5, near=0.3, sure=1, least=1.2, solid=3)
"""A voice weighs its seconds."""
