"""Draw a record's boxes on its image."""

from collections.abc import Mapping
from typing import Any

from tfr.columns.types.boxes import CORNERS
from tfr.features import Feature
from tfr.reports.inspect.captions import value_text
from tfr.reports.inspect.markup import Markup, tag
from tfr.reports.inspect.statistics import display

_MOST_BOXES = 200


def box_prefixes(features: Mapping[str, Feature]) -> list[str]:
    """The name prefixes, such as `image/object/bbox/`, that have a float feature for each box corner."""
    prefixes = (name.removesuffix(CORNERS[0]) for name in features if name.endswith(f"/{CORNERS[0]}"))
    floats = {name for name, feature in features.items() if feature.dtype == "float32"}
    return [prefix for prefix in prefixes if floats >= {prefix + corner for corner in CORNERS}]


def box_frames(prefix: str, features: Mapping[str, Feature], values: Mapping[str, list[Any]]) -> list[Markup]:
    """A frame for each box, to lay over the image. `values` has the record's values by feature."""
    boxes = list(zip(*(values.get(prefix + corner, []) for corner in CORNERS), strict=False))
    named = (feature for feature in features.values() if feature.values or feature.name.endswith("/text"))
    label = next(
        (
            feature
            for feature in named
            if feature.shape != () and len(values.get(feature.name, [])) == len(boxes)
        ),
        None,
    )
    names = (
        [value_text(display(label, value)) for value in values.get(label.name, [])]
        if label
        else [""] * len(boxes)
    )
    return [
        tag(
            "i",
            tag("b", name.strip('"')),
            style=f"left:{left:.2%};top:{top:.2%};width:{right - left:.2%};height:{bottom - top:.2%}",
        )
        for name, (left, top, right, bottom) in zip(names, boxes[:_MOST_BOXES], strict=False)
    ]
