"""Reads a card or a report back: its tables as text, and its plots in the units of their axes."""

import html
import re
from xml.etree import ElementTree

import numpy as np

_BASELINE_OFFSET = 4.18  # from the middle of a tick label, in pixels


def find_element(page, tag, attribute):
    return re.search(rf"<{tag}\b[^>]*{re.escape(attribute)}.*?</{tag}>", page, re.DOTALL)[0]


def extract_text(markup):
    markup = re.sub(r"<(style|svg).*?</\1>|</?(bdi|b|wbr)>", "", markup, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def read_table(page, attribute):
    rows = re.split(r"<tr\b[^>]*>", find_element(page, "table", attribute))[1:]
    return [[extract_text(cell) for cell in re.split(r"<t[dh]\b[^>]*>", row)[1:]] for row in rows]


def parse_number(text):
    return float(text.replace("−", "-").replace(",", "").removesuffix("%")) / (100 if text.endswith("%") else 1)


def read_svg(page, attribute, tag="figure"):
    """Return the first plot in an element."""
    content = re.search(r'<g class="figure">.*?(?=(</g>)?</svg>)', find_element(page, tag, attribute), re.DOTALL)[0]
    return parse_plot(content)


def parse_plot(content):
    return ElementTree.fromstring(f'<svg xmlns:xlink="xlink">{content}</svg>')


def read_paths(svg, role):
    """Return the pixel coordinates of each mark with this role, as xs and ys."""
    marks = []
    for group in svg.findall(f".//g[@class='{role}']"):
        if markers := group.findall(".//use"):
            marks.append(np.array([[marker.get("x"), marker.get("y")] for marker in markers], dtype=float).T)
        else:
            numbers = (re.findall(r"-?[\d.]+", path.get("d", "")) for path in group.iter("path"))
            marks += [np.array(each, dtype=float).reshape(-1, 2).T for each in numbers if each]
    return marks


def read_ticks(svg, axis):
    """Return the pixel position and the text of each tick. A y tick is where its grid line is."""
    ticks = svg.findall(f".//g[@class='{axis}tick']")
    if axis == "x":
        positions = [tick.find(".//text").get("x") for tick in ticks]
    else:
        lines = [tick.find(".//path") for tick in ticks]
        texts = [tick.find(".//text") for tick in ticks]
        positions = [
            float(text.get("y")) - _BASELINE_OFFSET if line is None else line.get("d").split()[2]
            for line, text in zip(lines, texts, strict=True)
        ]
    return np.array(positions, dtype=float), [tick.find(".//text").text for tick in ticks]


def convert_pixels(svg, axis, pixels, transform=np.positive):
    """Only the printed ticks tell what a pixel means. The axis is linear in `transform` of its values."""
    positions, labels = read_ticks(svg, axis)
    return np.polyval(np.polyfit(positions, transform([parse_number(label) for label in labels]), 1), pixels)


def read_marks(page, attribute, role):
    """Return the points of each mark with this role, in the units of the axes."""
    svg = read_svg(page, attribute)
    return [np.array([convert_pixels(svg, "x", xs), convert_pixels(svg, "y", ys)]) for xs, ys in read_paths(svg, role)]
