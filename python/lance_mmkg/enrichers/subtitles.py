"""Taking a transcript from subtitles."""

from typing import TYPE_CHECKING

from lance_mmkg.enrichers.protocol import Enricher
from lance_mmkg.errors import MediaError

if TYPE_CHECKING:
    from lance_mmkg.enrichers.asset import Asset
    from lance_mmkg.enrichers.writer import AssetWriter
    from lance_mmkg.media.subtitles import Candidate

# A cue may be left on screen for hours, and each segment holds the sound of its whole time.
_LONGEST_CUE_SECONDS = 120


class Subtitles(Enricher):
    """An `AudioSegment` with `text` for each cue, `SPOKEN_BY` whoever the cue names."""

    name = "subtitles"
    help = "Take the transcript from subtitles in or beside a file."
    default = True
    reads = "sound"

    def is_needed(self, asset: "Asset") -> bool:
        # With none to read it has not run, since a file of them may come later.
        return not asset.speech and bool(self._find(asset))

    def enrich(self, asset: "Asset", rows: "AssetWriter") -> None:
        for subtitles in self._find(asset):
            try:
                cues = subtitles.read()
            except MediaError as error:
                rows.warn(f"{subtitles.label} was not used: {error}")
                continue
            if late := sum(cue.start >= asset.duration for cue in cues):
                rows.warn(f"{subtitles.label} has {late} cue(s) after the end of the recording")
            for cue in cues:
                start = max(cue.start, 0.0)
                if (end := min(cue.end, asset.duration, start + _LONGEST_CUE_SECONDS)) > start:
                    segment = rows.add_segment(start, end, cue.text)
                    if cue.speaker:
                        rows.link(segment, "SPOKEN_BY", "PERSON", cue.speaker)
            if asset.speech:
                if subtitles.is_guess:
                    rows.warn(
                        f"it has subtitles in several languages, and {subtitles.label} was used; "
                        "name the language to choose"
                    )
                return

    def _find(self, asset: "Asset") -> list["Candidate"]:
        from lance_mmkg.media.subtitles import find_subtitles

        return find_subtitles(asset.file, self.settings.language) if asset.file else []
