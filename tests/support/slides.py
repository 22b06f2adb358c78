"""Slides, and talks that show them."""

from PIL import Image, ImageDraw
from support.footage import ffmpeg

SIZE = (640, 360)
DARK, LIGHT, FAINT = ("#202020", "#cccccc"), ("white", "black"), ("#dddddd", "#999999")


def slide(title, *lines, theme=DARK):
    ground, ink = theme
    picture = Image.new("RGB", SIZE, ground)
    pen = ImageDraw.Draw(picture)
    pen.text((40, 30), title, ink, font_size=25)
    for number, line in enumerate(lines):
        pen.text((50, 100 + 35 * number), line, ink, font_size=16)
    return picture


def talk(path, slides, *options, rate=10):
    """A video that shows each slide for two seconds."""
    raw = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "{}x{}".format(*SIZE), "-r", "1/2"]
    encoding = ["-r", rate, "-t", 2 * len(slides), "-pix_fmt", "yuv420p", "-preset", "ultrafast"]
    data = b"".join(each.tobytes() for each in [*slides, slides[-1]])
    ffmpeg(*raw, "-i", "-", *options, *encoding, path, data=data)
    return path
