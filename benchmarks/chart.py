"""The results of the `peers` suite as an SVG bar chart."""

from statistics import median
from typing import Any

LABELS = {
    "tfr": "tfr",
    "tfr level 6": "tfr, level 6",
    "ptars": "ptars",
    "tfx": "TFX encoder",
    "recipe": "TensorFlow recipe",
    "ray": "Ray Data",
}
WIDTH, LEFT, RIGHT, ROW, BAR = 640, 190, 116, 20, 13

# Mid-tones on no background: an image can't tell whether the page around it is light or dark.
INK, OWN, OTHER = "#737c87", "#2f81f7", "#9aa4af"


def svg(data: dict[str, dict[str, Any]], caption: str) -> str:
    times = {
        workload: {
            name: None if results[name]["error"] else median(results[name]["seconds"])
            for name in LABELS
            if name in results
        }
        for workload, results in data.items()
    }
    longest = max(seconds or 0 for group in times.values() for seconds in group.values())
    parts, y = [_text(0, 14, caption)], 24
    for workload, group in times.items():
        y += ROW // 2
        parts.append(_text(0, y + BAR - 2, workload, 'font-weight="600"'))
        for name, seconds in group.items():
            parts += _bar(y, name, seconds, group["tfr"], (WIDTH - LEFT - RIGHT) / longest)
            y += ROW
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}" '
        f'role="img" font-family="system-ui, Helvetica, Arial, sans-serif" font-size="13" fill="{INK}">'
    )
    return "\n".join([head, f"<title>{caption}</title>", *parts, "</svg>\n"])


def _bar(y: int, name: str, seconds: float | None, base: float, scale: float) -> list[str]:
    is_tfr = name.startswith("tfr")
    style, baseline = f'fill="{OWN}" font-weight="600"' if is_tfr else "", y + BAR - 2
    label = _text(LEFT - 8, baseline, LABELS[name], f'text-anchor="end" {style}')
    if seconds is None:
        return [label, _text(LEFT, baseline, "failed")]
    width, fill = seconds * scale, OWN if is_tfr else OTHER
    value = f"{seconds:.1f} s" if is_tfr else f"{seconds:.1f} s ({seconds / base:.1f}x)"
    return [
        label,
        f'<rect x="{LEFT}" y="{y}" width="{width:.1f}" height="{BAR}" rx="2" fill="{fill}"/>',
        _text(LEFT + width + 6, baseline, value, style),
    ]


def _text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}'.strip() + f">{content}</text>"
