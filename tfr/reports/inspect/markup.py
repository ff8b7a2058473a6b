"""Build a self-contained HTML page. All text from the data is escaped."""

import html
from collections.abc import Iterable
from importlib.resources import files

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


class Markup(str):
    """Text that is already HTML. `tag` escapes every other string."""


def tag(element: str, /, *children: str | Iterable[str], **attributes: str) -> Markup:
    """`tag("p.note", "text", title="more")` is `<p class="note" title="more">text</p>`."""
    name, *classes = element.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    opening = name + "".join(f' {key}="{html.escape(value)}"' for key, value in attributes.items())
    if name in ("img", "meta"):
        return Markup(f"<{opening}>")
    flat = (item for child in children for item in ([child] if isinstance(child, str) else child))
    content = "".join(item if isinstance(item, Markup) else html.escape(item) for item in flat)
    return Markup(f"<{opening}>{content}</{name}>")


def page(command: str, title: str, *content: Iterable[str], note: str = "", more_style: str = "") -> str:
    """A whole page, in the style of page.css. It can load nothing and run nothing."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", **{"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        tag("title", f"{title} - {command}"),
        tag("style", Markup(files("tfr.reports.inspect").joinpath("page.css").read_text() + more_style)),
    )
    header = tag("header", tag("p.brand", command), tag("h1", title), note and tag("p.note", note))
    body = tag("body", tag("main", header, *content))
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def definitions(lines: list[tuple[str, str]]) -> Markup:
    return tag("dl", *((tag("dt", name), tag("dd", text)) for name, text in lines))


def scrolling_table(headings: list[str], rows: Iterable[Iterable[Markup]]) -> Markup:
    head = tag("thead", tag("tr", (tag("th", heading) for heading in headings)))
    return tag("div.panel.scroll", tag("table", head, tag("tbody", (tag("tr", row) for row in rows))))
