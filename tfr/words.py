"""Counts, sizes and names as a person reads them."""


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def printable(text: str) -> str:
    """Control codes, line breaks and direction marks, spelled out so that they do nothing."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
