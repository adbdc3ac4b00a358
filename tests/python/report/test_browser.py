"""The page in Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from support.graphs import Graph

BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
BROWSER = next(filter(shutil.which, BROWSERS), None)
ODD_NAMES = ["<script>", "</script><b id=odd>", "<!--", '"&amp;" {{data}} \\ é']
HELPERS = """
const column = (id, title) => {
  const index = [...document.querySelectorAll(`#${id} th`)].findIndex((th) => th.textContent === title);
  return [...document.querySelectorAll(`#${id} tbody tr`)].map((row) => row.cells[index].textContent);
};
const press = (id, title) =>
  [...document.querySelectorAll(`#${id} button`)].find((button) => button.textContent === title).click();
const type = (text) => {
  document.getElementById("filter").value = text;
  document.getElementById("filter").dispatchEvent(new Event("input"));
};
const seen = {};
"""


def browse(page, script):
    """Runs `script` in the page, and returns what it left in `seen`."""
    assert BROWSER, f"this needs one of {BROWSERS} on PATH; on Debian, ./dev browser installs the first"
    copy = page.path.with_name("driven.html")
    ending = "document.body.textContent = JSON.stringify(seen);"
    copy.write_text(f"{page.path.read_text()}<script>{{{HELPERS}{script}{ending}}}</script>")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={copy.parent / 'profile'}"]
    offline = [
        "--disable-background-networking",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    no_bus = dict.fromkeys(["DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"], "disabled:")
    done = subprocess.run(
        [BROWSER, *flags, *offline, "--dump-dom", copy.as_uri()],
        env=os.environ | no_bus,
        capture_output=True,
        text=True,
        check=True,
        timeout=300,
    )
    return json.loads(html.unescape(re.search("<body>(.*)</body>", done.stdout, re.DOTALL)[1]))


def chain(g, names):
    x = g.input(("n", 32))
    for name in names:
        x = g.Tanh(g.MatMul(x, g.normal(32, 32, scale=0.2), name=name), name=f"{name} tanh")
    return g.model(x)


def test_names_stay_text(report):
    g = Graph()
    done = report(chain(g, ODD_NAMES), g.normal(8, 32), "--exclude", "<script>")
    assert sum(tag == "script" for tag, _ in done.page.tags) == 2
    assert list(done.page.rows("layers")) == ODD_NAMES[1:]
    seen = browse(
        done.page,
        """
        for (const id of ["layers", "times", "floats"]) seen[id] = column(id, "Node");
        seen.tensors = column("tensors", "Tensor");
        seen.summary = document.getElementById("summary").textContent;
        seen.made = document.querySelectorAll("#odd, main script, header script").length;
        """,
    )
    assert sorted(seen["layers"]) == sorted(ODD_NAMES[1:])
    assert set(ODD_NAMES) <= set(seen["times"])
    assert "<script> tanh_out" in seen["tensors"]
    assert "<script>" in seen["floats"]
    assert '"<script>"' in seen["summary"]
    assert seen["made"] == 0


def test_tables_sort_and_filter(report):
    g = Graph()
    names = [f"layer{index}" for index in range(30)]
    page = report(chain(g, names), g.normal(8, 32), "--mode", "static").page
    seen = browse(
        page,
        """
        seen.first = column("layers", "Node");
        press("layers", "Show all");
        for (const step of ["So far", "Node"]) {
          press("layers", step);
          seen[step] = column("layers", "Node");
        }
        press("layers", "Node");
        seen.reversed = column("layers", "Node");
        type("YER2 matmul");
        seen.filtered = ["layers", "times", "floats"].map((id) => column(id, "Node"));
        type("");
        seen.restored = column("layers", "Node").length;
        seen.histograms = document.querySelectorAll("#tensors path.kept").length;
        """,
    )
    layers = page.rows("layers")
    assert seen["first"] == sorted(names, key=lambda name: layers[name]["alone_db"])[:12]
    assert seen["So far"] == sorted(names, key=lambda name: layers[name]["so_far_db"])
    assert (seen["Node"], seen["reversed"]) == (names, names[::-1])
    wanted = {name for name in names if name.startswith("layer2")}
    assert [set(each) for each in seen["filtered"]] == [wanted, wanted, set()]
    assert (seen["restored"], seen["histograms"]) == (30, 12)


def test_the_page_says_what_was_not_measured(report):
    g = Graph()
    page = report(chain(g, ["only"]), g.normal(8, 32), "--verify", 0).page
    seen = browse(
        page, 'for (const each of document.querySelectorAll("section")) seen[each.id] = each.textContent;'
    )
    assert "Not measured: --verify 0" in seen["layers"]
    assert "Not measured: --verify 0" in seen["times"]
    assert "only tanh" in seen["floats"]


@pytest.mark.parametrize(("target", "is_timed"), [("portable", True), ("tensorrt", False)])
def test_the_headline_has_a_speed_only_from_the_target_itself(report, target, is_timed):
    g = Graph()
    page = report(chain(g, ["only"]), g.normal(8, 32), "--mode", "static", "--target", target).page
    headline = browse(page, 'seen.text = document.getElementById("headline").textContent;')["text"]
    assert ("on this host" in headline) == is_timed
