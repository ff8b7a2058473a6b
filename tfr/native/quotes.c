// Find the quotes of CSV, and take them out of cells. The rules are in inputs/csv/quotes.py and cells.py.

#include "kernel.h"

// A byte of the text. Offsets outside the text count as line ends.
INLINE uint8_t byte_at(Bytes text, size_t at, uint8_t line_end) {
    return at < text.size ? text.data[at] : line_end;
}

static bool ends_line(Bytes text, size_t at, Quoting quoting) {
    if (byte_at(text, at, quoting.line_end) != '\r')
        return false;
    for (size_t last = at; last - at < quoting.returns && last < text.size; last++)
        if (text.data[last] == '\r' && byte_at(text, last + 1, quoting.line_end) == quoting.line_end)
            return true;
    return false;
}

Status find_quotes(Bytes text, Quoting quoting, Buffer *offsets, Buffer *fallback) {
    bool may_touch[256] = {false}; // the bytes that may be on the outer side of a quote
    for (size_t index = 0; index < quoting.borders.size; index++)
        may_touch[quoting.borders.data[index]] = true;
    may_touch[quoting.quote] = true;
    TRY(find_byte(text, quoting.quote, offsets));
    Bytes found = contents(*offsets);
    for (size_t number = 0; number < count_of(found); number++) {
        bool closes = number % 2;
        size_t outside = closes ? int_at(found, number) + 1 : int_at(found, number) - 1;
        if (!may_touch[byte_at(text, outside, quoting.line_end)] &&
            !(closes && ends_line(text, outside, quoting)))
            return append_int(fallback, number);
    }
    return OK;
}

Status strip_quotes(Bytes text, uint8_t quote, Writable bounds) {
    for (size_t at = 0; at + 16 <= bounds.size; at += 16) {
        size_t start = load64(bounds.data + at), end = load64(bounds.data + at + 8);
        if (end > text.size)
            return OUT_OF_BOUNDS;
        size_t is_quoted = start < end && text.data[start] == quote;
        store64(bounds.data + at, start + is_quoted);
        store64(bounds.data + at + 8, end - is_quoted);
    }
    return OK;
}

Status drop_bytes(Bytes text, size_t start, Bytes dropped, Writable bounds, Buffer *rest) {
    size_t count = count_of(dropped), passed = 0;
    for (size_t at = 0; at + 8 <= bounds.size; at += 8) {
        size_t bound = load64(bounds.data + at);
        while (passed < count && int_at(dropped, passed) < bound)
            passed++;
        store64(bounds.data + at, bound - start - passed);
    }
    TRY(reserve(rest, start < text.size ? text.size - start : 0));
    for (size_t index = 0; index <= count; index++) {
        size_t end = index < count ? int_at(dropped, index) : text.size;
        Bytes kept;
        TRY(slice(text, start, end, &kept));
        TRY(append(rest, kept.data, kept.size));
        start = end + 1;
    }
    return OK;
}
