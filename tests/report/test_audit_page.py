import base64
import hashlib
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from audited import audit_tables, groups, moved, trip_groups

from veilway import AuditResult, Manifest
from veilway.example import road_edges
from veilway.report.maps import Circles, Dots, Heatmap, Lines, View, draw_map
from veilway.roads.network import read_roads

MARKUP = "<img src=x>"
NAMES = (MARKUP, "$5 to $10 \\frac", "咖啡", "</svg>", "a&b", "plain")


@cache
def page():
    real = replace(groups()[0].keep_users(np.arange(300) < 60), category_names=NAMES)
    manifest = {"method": MARKUP, "guaranteed": False, "guarantee": MARKUP, "not_covered": ["When someone drove."]}
    manifest["not_covered"] += ["long " * 50_000] * 100
    return AuditResult(
        **vars(audit_tables(real, real, manifest=Manifest.from_json(manifest), notes=[MARKUP]))
    ).to_html()


def test_the_first_screen_has_verdict_promise_limits_and_remedy():
    first_screen = page().partition("<h2>")[0]
    for words in "Failed:", "Do not publish this", "Nothing is proven", "When someone drove.", "What to change":
        assert words in first_screen


def test_a_huge_manifest_does_not_swell_the_page():
    assert len(page()) < 500_000


def test_users_text_stays_text():
    assert "<img" not in page()
    assert "$5 to $10 \\frac" in page()
    assert "&lt;/svg&gt;" in page()


def test_the_page_names_no_address():
    assert not re.search(r"https?:|//\w+\.\w", re.sub(r"base64,[^\"]*", "", page()))


def test_trips_are_mapped_real_released_and_recovered_over_the_roads():
    real = trip_groups()[0].take(np.arange(40))
    result = audit_tables(real, moved(real, jitter_m=200), same_ids=True, roads=read_roads(road_edges()))
    legend = result.to_html().partition("Sample trips")[2].partition("</figure>")[0]
    for label in "</i>roads", "</i>real", "</i>released", "</i>recovered":
        assert label in legend


@pytest.mark.parametrize("lines", [1, 500_000])
def test_a_map_of_a_million_points_stays_small(lines):
    lat, lon = np.random.default_rng(0).uniform(-80, 80, (2, 1_000_000))
    layers = [Heatmap(lat, lon), Lines(lat, lon, np.linspace(0, len(lat), lines + 1).astype(int)), Dots(lat, lon)]
    assert len(draw_map(layers, label="all")) < 1_300_000


def test_a_station_with_four_times_the_points_has_twice_the_radius():
    stations = Circles(np.repeat([41.10, 41.12], [10, 40]), np.full(50, -8.6))
    small, large = map(float, re.findall(r' r="([\d.]+)"', draw_map([stations], label="Real")))
    assert stations.is_legible and large == pytest.approx(2 * small, rel=0.01)
    assert not Circles(np.linspace(41, 41.1, 3000), np.full(3000, -8.6)).is_legible


def test_the_view_opens_on_the_busiest_city():
    view = View.around(np.array([40.7, 40.8, 40.75, -33.9]), np.array([-74.0, -74.0, -74.0, 151.2]))
    assert view.plane.lat == pytest.approx(40.75)
    assert 11_000 < view.width_m < 14_000


PROBE = """
const frame = document.querySelector(".map .frame"), svg = frame.querySelector("svg"), states = [];
const note = () => {
  const bar = frame.querySelector(".scale"), box = svg.getAttribute("viewBox").split(" ").map(Number);
  states.push({box, label: bar.textContent, metres: box[2] * bar.offsetWidth / svg.clientWidth});
};
const [zoomIn, , reset] = frame.querySelectorAll("button");
note(); zoomIn.click(); zoomIn.click(); zoomIn.click(); note();
svg.dispatchEvent(new PointerEvent("pointermove", {buttons: 1, movementX: 50})); note();
reset.click(); note();
document.title = JSON.stringify(states);
"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_in_a_browser_maps_zoom_and_pan_with_no_error_and_no_request(tmp_path):
    # The page's own policy stays in force, with the probe's digest added. Chromium logs whatever that policy blocks.
    digest = base64.b64encode(hashlib.sha256(PROBE.encode()).digest()).decode()
    html = page().replace("script-src ", f"script-src 'sha256-{digest}' ") + f"<script>{PROBE}</script>"
    html += '<img src="planted.png">'  # shows that a request would be blocked, and seen
    (tmp_path / "report.html").write_text(html, encoding="utf-8")
    command = [
        "chromium",
        "--headless",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--no-first-run",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--enable-logging=stderr",
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        (tmp_path / "report.html").as_uri(),
    ]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    logged = [line for line in run.stderr.splitlines() if "CONSOLE" in line]
    assert len(logged) == 1
    assert "planted.png" in logged[0]

    whole, zoomed, panned, reset = json.loads(re.search("<title>(.*)</title>", run.stdout)[1])
    assert zoomed["box"][2] == whole["box"][2] / 8
    assert panned["box"][0] < zoomed["box"][0]
    assert reset["box"] == whole["box"]
    for state in whole, zoomed:
        number, unit = state["label"].split()
        assert state["metres"] == pytest.approx(float(number) * (1000 if unit == "km" else 1), rel=0.06)
