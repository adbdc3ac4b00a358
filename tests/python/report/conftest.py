import itertools
import json
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path

import pytest

from support.command import Quantized, quantize_in


class Page(HTMLParser):
    """A report as a parser that knows nothing of bitgauge reads it."""

    def __init__(self, path):
        super().__init__()
        self.path, self.tags, self.data = Path(path), [], None
        self.feed(self.path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        if self.data is None and self.tags and self.tags[-1][1].get("id") == "data":
            self.data = json.loads(text)

    def rows(self, table):
        return {row["name"]: row for row in self.data[table]}


@dataclass
class Reported:
    result: Quantized
    page: Page


@pytest.fixture
def read():
    return Page


@pytest.fixture
def report(tmp_path):
    numbers = itertools.count()

    def run(model, data, *flags):
        folder = tmp_path / f"run{next(numbers)}"
        verify = () if "--verify" in flags else ("--verify", 8)
        result = quantize_in(folder, model, data, "--report", folder / "report.html", *verify, *flags)
        return Reported(result, Page(folder / "report.html"))

    return run
