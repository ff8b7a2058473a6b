"""Times with a `format` or `unit` are parsed many at once, and must come out as they would one by one."""

import random
import re
from datetime import datetime, timedelta, timezone
from fractions import Fraction

import pytest

from tfr import arrays
from tfr.columns.base import NULL_VALUES, BadValueError, Style
from tfr.columns.time_formats import parse_formatted
from tfr.columns.times import _exact, parse_timestamps
from tfr.columns.types.timestamp import Timestamp

COMMON = [
    "%d/%m/%Y %H:%M:%S",
    "%m/%d/%y %I:%M %p",
    "%d.%m.%Y %H:%M:%S.%f",
    "%d/%b/%Y:%H:%M:%S %z",
    "%A, %B %d, %Y",
    "%a %b %d %H:%M:%S %Z %Y",
    "%Y-%m-%dT%H:%M:%S.%f%z",
    "%Y년 %m월 %d일",
    "%Y-%j",
]
DIRECTIVES = [f"%{letter}" for letter in "YYymmbBddjHHIpMMSSfzzZaAUw%"]
BETWEEN = ["", "", " ", " ", "  ", "\t", *"/-:.,TZ0(년٣%\0"]
NOISE = [
    *"0123456789" * 2,
    *" \t\n\xa0:+-./zZTm٣\u017f\0",
    "",
    "",
    "",
    "00",
    "29",
    "30",
    "31",
    "60",
    "24",
    " " * 9,
]


def spelled(format, chance, padded):
    """A random time in a format. Unless it is `padded`, numbers lose their leading zeros."""
    year = chance.choice([1000, 1900, 1968, 1969, 2000, 2023, 2024, 2068, 9998])
    offset = chance.choice([0, 0, 60, -330, 1439, -1]) if "%z" in format else 0
    time = datetime(year, 1, 1, tzinfo=timezone(timedelta(minutes=offset)))
    time += timedelta(chance.choice([0, 58, 59, 364, 365, chance.randrange(365)]) - 1e-6 + chance.random())

    def piece(match):
        text = time.strftime(match[0])
        if match[0] == "%z":
            return chance.choice([text, f"{text[:3]}:{text[3:]}", text if offset else "Z"])
        if match[0] == "%Z":
            return chance.choice(["UTC", "GMT", "utc"])
        if match[0] == "%f":
            return text[: chance.randint(1, 6)]
        if match[0][1] in "mdjHIMS" and not padded:
            return str(int(text))
        return chance.choice([text, text.upper(), text.lower()])

    return re.sub("%[a-zA-Z%]", piece, format)


def damaged(text, chance):
    for _ in range(chance.choice([0, 1, 1, 2])):
        at = chance.randint(0, len(text))
        text = text[:at] + chance.choice(NOISE) + text[at + chance.randrange(3) :]
    return text


def by_the_rule(cell, style, format):
    text = cell.decode(errors="replace")
    try:
        return _exact(text, style, format), None
    except BadValueError as error:
        return None, f"{text!r:.80} {error}"


def check(format, cells, style):
    parsed = parse_timestamps(arrays.binary_from(cells), style, format)
    for n, (cell, value) in enumerate(zip(cells, parsed.values.to_pylist(), strict=True)):
        assert (value, parsed.bad.get(n)) == by_the_rule(cell, style, format), (format, cell)


def check_random_cells(format, count, chance):
    texts = [damaged(spelled(format, chance, chance.random() < 0.6), chance) for _ in range(count)]
    style = Style(nulls=NULL_VALUES | {texts[0].strip().lower()})
    check(format, [*map(str.encode, texts), b"", b" NA", texts[1].encode() + b"\xff"], style)


@pytest.mark.parametrize("format", [*COMMON, "%Y%m%d%H%M%S", "%d %b %Y %H:%M %z (%Z)", "%b %d"])
def test_good_and_damaged_cells_follow_the_rule(format):
    check_random_cells(format, 2000, random.Random(format))


def test_any_format_follows_the_rule():
    chance = random.Random(0)
    for _ in range(600):
        pieces = chance.sample(DIRECTIVES, chance.randint(1, 5))
        format = "".join(piece + chance.choice(BETWEEN) for piece in pieces)
        check_random_cells(format, 25, chance)


def test_every_day_of_a_month_that_may_not_exist():
    years = ["0000", "0001", "1900", "2000", "2023", "2024", "9999"]
    cells = [f"{d}/{m}/{y}".encode() for y in years for m in range(14) for d in (0, 1, 28, 29, 30, 31, 32)]
    check("%d/%m/%Y", cells, Style())


@pytest.mark.parametrize("padded", [True, False])
@pytest.mark.parametrize("format", COMMON)
def test_common_formats_leave_nothing_to_python(format, padded):
    chance = random.Random(0)
    cells = [spelled(format, chance, padded).encode() for _ in range(200)]
    _, done = parse_formatted(arrays.binary_from(cells), format)
    assert done.all()


@pytest.mark.parametrize(("unit", "digits"), [("s", 6), ("ms", 3), ("us", 0), ("ns", -3)])
def test_numbers_with_a_unit_are_exact(unit, digits):
    chance = random.Random(0)
    wholes = [
        chance.choice(["", "-", "+"]) + str(chance.randrange(10 ** chance.randrange(1, 22)))
        for _ in range(400)
    ]
    cells = [f"{whole}{chance.choice(['', '', '.', '.5', '.123456', '.1234567', 'e2'])}" for whole in wholes]
    column = Timestamp(name="x", unit=unit)
    others = ["", "NA", " 1970-01-01T00:00:01Z", "soon"]
    parsed = column.parse(arrays.binary_from([cell.encode() for cell in cells + others]), Style())
    exact = [Fraction(cell) * Fraction(10) ** digits for cell in cells]
    wanted = [
        micros // 1 if -62_135_596_800 <= micros / 10**6 < 253_402_300_800 else None for micros in exact
    ]
    assert parsed.values.to_pylist() == [*wanted, None, None, 10**6, None]
    assert sorted(parsed.bad) == [n for n, micros in enumerate(wanted) if micros is None] + [403]
    assert parsed.inexact.tolist() == [n for n, micros in enumerate(wanted) if micros not in (None, exact[n])]


def test_numbers_with_a_unit_use_the_files_decimal_mark():
    cells = arrays.binary_from([b"1.500", b"1,5", b"1.700.000.000,25"])
    parsed = Timestamp(name="x", unit="s").parse(cells, Style(",", "."))
    assert parsed.values.to_pylist() == [1500_000_000, 1_500_000, 1_700_000_000_250_000]
