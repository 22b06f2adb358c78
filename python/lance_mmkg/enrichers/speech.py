"""Transcribing what is said."""

from typing import TYPE_CHECKING

from lance_mmkg.enrichers.protocol import Enricher

if TYPE_CHECKING:
    from lance_mmkg.enrichers.asset import Asset
    from lance_mmkg.enrichers.writer import AssetWriter


class Speech(Enricher):
    """An `AudioSegment` with `text` for each sentence."""

    name = "speech"
    help = "Transcribe what is said."
    default = True
    reads = "sound"

    @property
    def model(self) -> str:
        return self.settings.speech_model

    def is_needed(self, asset: "Asset") -> bool:
        return not asset.speech

    def enrich(self, asset: "Asset", rows: "AssetWriter") -> None:
        from lance_mmkg.knowledge.speech import transcribe

        for start, chunks in asset.channels():
            for said in transcribe(chunks, self.model, start, self.settings.language):
                node = rows.add_segment(said.start, said.end, said.text, wav=said.wav)
                node.words = said.words
                if not said.is_mix:
                    rows.own_channel.add(node.id)
