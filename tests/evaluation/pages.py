"""Reads a card or a report back: its tables as text, and its plots in the units of their axes."""

import html
import re
from xml.etree import ElementTree

import numpy as np


def find_element(page, tag, attribute):
    return re.search(rf"<{tag}\b[^>]*{re.escape(attribute)}.*?</{tag}>", page, re.DOTALL)[0]


def extract_text(markup):
    markup = re.sub(r"<(style|svg).*?</\1>|</?(bdi|b)>", "", markup, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def read_table(page, attribute):
    rows = re.split(r"<tr\b[^>]*>", find_element(page, "table", attribute))[1:]
    return [[extract_text(cell) for cell in re.split(r"<t[dh]\b[^>]*>", row)[1:]] for row in rows]


def parse_number(text):
    return float(text.replace("−", "-").replace(",", "").removesuffix("%")) / (100 if text.endswith("%") else 1)


def read_marks(page, attribute, role):
    """The points of each mark with this role. Only the printed ticks tell what a pixel means."""
    figure = find_element(page, "figure", attribute)
    svg = ElementTree.fromstring(figure[figure.index("<svg") : figure.rindex("</svg>") + len("</svg>")])
    scales = []
    for axis in "xy":
        ticks = svg.findall(f".//*[@class='{axis}-tick']")
        scales.append(np.polyfit([float(tick.get(axis)) for tick in ticks], [parse_number(t.text) for t in ticks], 1))
    marks = []
    for path in svg.findall(f".//*[@class='{role}']"):
        pixels = np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", path.get("d")), dtype=float).T
        marks.append(np.array([np.polyval(*pair) for pair in zip(scales, pixels, strict=True)]))
    return marks
