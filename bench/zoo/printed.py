"""Pages and lines of prose, drawn like poor scans, as RapidOCR's models take them."""

import random
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from bench.harness import prose
from bench.zoo.tasks import Batch
from tools import text

PAGE = (640, 480)
LINE = (320, 48)
PAGES = {"calibration": 32, "evaluation": 24}
LINES = {"calibration": 128, "evaluation": 200}


class Sheet:
    def __init__(self, size: tuple[int, int], chance: random.Random) -> None:
        self.chance = chance
        self.image = Image.new("RGB", size, self.colour(180, 255))

    def colour(self, low: int, high: int) -> tuple[int, ...]:
        return tuple(self.chance.randint(low, high) for _ in range(3))

    def write(self, sentence: str, left: int, top: int, size: int) -> None:
        """As many of its words as fit."""
        font, words = ImageFont.load_default(size), sentence.split()
        while len(words) > 1 and left + font.getlength(" ".join(words)) > self.image.width:
            words.pop()
        ImageDraw.Draw(self.image).text((left, top), " ".join(words), self.colour(0, 100), font)

    def scan(self) -> Batch:
        blurred = self.image.filter(ImageFilter.GaussianBlur(self.chance.uniform(0, 1)))
        pixels = np.asarray(blurred)[..., ::-1].transpose(2, 0, 1)[None]  # Blue comes first.
        grain = np.random.default_rng(self.chance.getrandbits(32)).normal(size=pixels.shape)
        noisy = np.clip(pixels + self.chance.uniform(0, 8) * grain, 0, 255)
        return {"x": np.ascontiguousarray(noisy / 127.5 - 1, np.float32)}


def sentences(part: str) -> Iterator[str]:
    """Pillow's own font has few other letters."""
    return filter(str.isascii, text.sentences(prose(part)))


def pages(part: str) -> Iterator[Batch]:
    chance, waiting = random.Random(part), sentences(part)
    for _ in range(PAGES[part]):
        sheet, top = Sheet(PAGE, chance), chance.randint(5, 40)
        while top + 2 * (size := chance.randint(12, 32)) < PAGE[1]:
            sheet.write(next(waiting), chance.randint(10, PAGE[0] // 2), top, size)
            top += round(size * chance.uniform(1.4, 3))
        yield sheet.scan()


def lines(part: str) -> Iterator[Batch]:
    chance, waiting = random.Random(part), sentences(part)
    for _ in range(LINES[part]):
        sheet, size = Sheet(LINE, chance), chance.randint(22, 36)
        sheet.write(next(waiting), chance.randint(2, 10), (LINE[1] - size) // 2 - chance.randint(1, 5), size)
        yield sheet.scan()
