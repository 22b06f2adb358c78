"""Made-up speech, and a recording of a meeting with slides."""

import json
import subprocess
from functools import cache

import numpy as np
from lance_mmkg.media.sound import SAMPLE_RATE, encode_wav
from lance_mmkg.models.hub import hub_file
from lance_mmkg.models.runtime import open_session
from PIL import Image, ImageDraw
from support.footage import ffmpeg
from support.slides import LIGHT, SIZE, slide, talk

MAN, WOMAN = "john", "ljspeech"


@cache
def _piper(voice):
    name = f"en/en_US/{voice}/medium/en_US-{voice}-medium.onnx"
    settings = json.loads(hub_file("rhasspy/piper-voices", f"{name}.json").read_text())
    return open_session(hub_file("rhasspy/piper-voices", name)), settings


def say(voice, text):
    """Speech by Piper with no noise, so always the same. Whisper mishears espeak's own voices."""
    session, settings = _piper(voice)
    command = ["espeak-ng", "-q", "--ipa", "-v", settings["espeak"]["voice"], text]
    phonemes = " ".join(subprocess.check_output(command, encoding="utf-8").split())
    known = settings["phoneme_id_map"]
    ids = [id_ for each in f"^{phonemes}.$" if each in known for id_ in (*known[each], 0)]
    inputs = {"input": [ids], "input_lengths": [len(ids)], "scales": np.float32([0, 1.15, 0])}
    samples = session.run(None, inputs)[0].tobytes()
    given = ["-f", "f32le", "-ar", settings["audio"]["sample_rate"], "-i", "-"]
    return np.frombuffer(ffmpeg(*given, "-f", "f32le", "-ar", SAMPLE_RATE, "-", data=samples), "f")


def chart(*heights):
    picture = Image.new("RGB", SIZE, "white")
    pen = ImageDraw.Draw(picture)
    pen.line([(70, 30), (70, 310), (600, 310)], "black", 3)
    for number, height in enumerate(heights):
        left, colour = 100 + 100 * number, ("royalblue", "orange", "green", "red")[number % 4]
        pen.rectangle((left, 310 - 25 * height, left + 65, 308), colour)
        pen.text((left + 12, 318), str(2021 + number), "black", font_size=16)
    for mark in range(0, 11, 2):
        pen.text((35, 300 - 25 * mark), str(10 * mark), "black", font_size=16)
    return picture


def meeting(path, laugh):
    """32 seconds in which "budget" is said three times, and each time a chart follows.

    The man says it before the chart at 6 s, and the woman before the one at 18 s. He says it again
    before the one at 28 s, at which there is laughter.
    """
    sound = np.zeros(32 * SAMPLE_RATE, np.float32)
    for start, samples in [
        (1, say(MAN, "Good morning, today we will talk about the budget.")),
        (11, say(WOMAN, "I think that the budget is too small for my team.")),
        (20, say(MAN, "We spent all of the money in the budget on coffee.")),
        (27, laugh),
    ]:
        place = sound[round(start * SAMPLE_RATE) :][: len(samples)]
        place += samples[: len(place)]
    wav = path.with_suffix(".wav")
    wav.write_bytes(encode_wav(sound))
    welcome = slide("Welcome", "Please take a seat", "We begin in a minute")
    words = slide("Our team", "Ada has joined us", "Grace is on holiday")
    thanks = slide("Thank you", "See you on Monday", theme=LIGHT)
    slides = [*[welcome] * 3, *[chart(3, 5, 6, 8, 10)] * 2, *[words] * 4, chart(9, 7, 8, 4, 2)]
    slides += [*[welcome] * 4, chart(1, 2, 1, 10, 9), thanks]
    return talk(path, slides, "-i", wav)
