import base64
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import polars as pl

NAME = r"<b>$\nope$ & 年齢"


def test_names_and_labels_stay_text(cli, loans):
    labels = pl.col("default").replace({"yes": "=1+1", "no": "<i>\x1b[2J"})
    notes = pl.Series(["@SUM(A1)", "-3.5", "+A1", "plain"] * 60)
    data = loans.select("age", "balance", labels, notes.alias("=note")).rename({"age": NAME})
    data.write_csv("a.csv")
    outputs = ("--save", "model", "--report", "page.html")
    assert "\x1b" not in cli("fit", "a.csv", "--target", "default", "--drop", "=note", *outputs)
    assert not cli.err

    page, tags, texts = Path("page.html").read_text("utf-8"), {}, []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, values: tags.setdefault(tag, []).append(dict(values))
    parser.handle_data = texts.append
    parser.feed(page)
    assert NAME in texts
    assert not tags.keys() & {"b", "i", "script", "link"}
    assert not re.search(r"https?:|url\(", page)
    pictures = [base64.b64decode(image["src"].split(",")[1]) for image in tags["img"]]
    assert len(pictures) == 6
    assert NAME in [text for svg in pictures for text in ElementTree.fromstring(svg).itertext()]

    table = cli.table("predict", "model", "a.csv", "--keep", "=note")
    assert table["'=note"][:4].to_list() == ["'@SUM(A1)", "-3.5", "'+A1", "plain"]
    assert set(table["predicted"]) == {"'=1+1", "<i>\ufffd[2J"}
