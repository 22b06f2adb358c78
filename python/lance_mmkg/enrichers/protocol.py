"""What an enricher is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

if TYPE_CHECKING:
    from lance_mmkg.enrichers.asset import Asset
    from lance_mmkg.enrichers.writer import AssetWriter

Input = Literal["frames", "clips", "speech", "sound"]


@dataclass(frozen=True)
class Settings:
    """The choices of models and language that came with an ingest or an `enrich`."""

    speech_model: str
    sound_model: str
    language: str | None


class Enricher(ABC):
    """Takes one asset and writes rows. An instance serves many assets, and is pickled for Ray."""

    name: ClassVar[str]
    """What the graph records it as."""
    option: ClassVar[str | None] = None
    """The argument and flag that turn it on, if that is not its name. Several may share one."""
    help: ClassVar[str] = ""
    """What commands say of that flag."""
    default: ClassVar[bool] = False
    """Whether it runs at ingest unless it is turned off."""
    reads: ClassVar[Input] = "frames"
    """It runs on an asset that has this, and again only when this has changed."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @property
    def model(self) -> str | None:
        """The name of its model, which is also the `origin` of its edges."""
        return None

    def is_needed(self, asset: "Asset") -> bool:
        """False if the asset has what this would add, from wherever."""
        return True

    @abstractmethod
    def enrich(self, asset: "Asset", rows: "AssetWriter") -> None:
        """Write what the asset holds. A `MediaError` fails this asset and no other."""
