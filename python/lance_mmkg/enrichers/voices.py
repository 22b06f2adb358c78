"""Linking speech to whoever says it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from lance_mmkg.enrichers.protocol import Enricher
from lance_mmkg.enrichers.subtitles import Subtitles
from lance_mmkg.models.speakers import VOICE_MODEL
from lance_mmkg.models.whisper import LONGEST_SECONDS, recognise
from lance_mmkg.people.grouping import Group, Sample
from lance_mmkg.people.traits import VOICE

if TYPE_CHECKING:
    from lance_mmkg.enrichers.asset import Asset, Node
    from lance_mmkg.enrichers.writer import AssetWriter
    from lance_mmkg.people.turns import Turn

# Whisper may write a laugh out, and a laugh is unlike its owner's voice.
_LAUGH = re.compile(r"\W*(?:a?[hj][aeio]h?\W*+){2,}+", re.I)


class Voices(Enricher):
    """`SPOKEN_BY` a `Person`. A segment in which the speaker changes is cut there."""

    name = "voices"
    option = "people"
    reads = "speech"
    model = VOICE_MODEL

    def enrich(self, asset: "Asset", rows: "AssetWriter") -> None:
        from lance_mmkg.media.sound import read_samples
        from lance_mmkg.people.recognition import Recognition
        from lance_mmkg.people.turns import find_turns

        speech = (s for s in asset.speech if s.size and not _LAUGH.fullmatch(s.text or ""))
        sounds = ((said.id, read_samples(asset.payload(said))) for said in speech)
        groups = defaultdict(list)
        for id_, turns in find_turns(sounds).items():
            said = asset.nodes[id_]
            has_speaker = said.origins & {Subtitles.name, self.model}
            if len(turns) == 1 or has_speaker:
                parts = [(said, _longest(turns))]
            else:
                parts = self._split(asset, rows, said, turns)
            for part, turn in parts:
                groups[turn.speaker].append(Sample(part.id, turn.vector, turn.seconds))
        if groups:
            rows.steps.append(Recognition(VOICE, self.model, list(map(Group, groups.values()))))

    def _split(
        self, asset: "Asset", rows: "AssetWriter", said: "Node", turns: Sequence["Turn"]
    ) -> list[tuple["Node", "Turn"]]:
        from lance_mmkg.media.sound import SAMPLE_RATE, encode_wav, read_samples
        from lance_mmkg.people.splitting import split_text

        sound = read_samples(asset.payload(said))
        words = [w._replace(start=w.start - said.start, end=w.end - said.start) for w in said.words]
        if not words:
            window = sound[: LONGEST_SECONDS * SAMPLE_RATE]
            words = recognise(window, self.settings.speech_model, self.settings.language)
        seconds = said.end - said.start
        # An appended segment's payload may outlast its times.
        turns = [turn for turn in turns if turn.first / SAMPLE_RATE < seconds] or turns[:1]
        changes = [turn.first / SAMPLE_RATE for turn in turns[1:]]
        texts = split_text(said.text or "", words, changes, seconds)
        turns = [turn for turn, text in zip(turns, texts, strict=True) if text] or turns[:1]
        if len({turn.speaker for turn in turns}) == 1:
            return [(said, _longest(turns))]
        cuts = [turn.first for turn in turns[1:]]
        times = pairwise([said.start, *(said.start + cut / SAMPLE_RATE for cut in cuts), said.end])
        parts = [
            rows.add_segment(start, end, text, wav=encode_wav(samples))
            for (start, end), text, samples in zip(
                times, filter(None, texts), np.split(sound, cuts), strict=True
            )
        ]
        rows.replace(said, parts)
        return list(zip(parts, turns, strict=True))


def _longest(turns: Sequence["Turn"]) -> "Turn":
    return max(turns, key=lambda turn: turn.seconds)
