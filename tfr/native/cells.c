// Cut CSV into cells. The rules are in inputs/csv/cells.py.

#include "kernel.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { STEP = 64 }; // the bytes that are compared at once, each giving a bit

static inline uint64_t compare(const uint8_t *text, uint8_t byte) {
    uint64_t bits = 0;
#ifdef __SSE2__ // which every x86-64 has
    for (int at = 0; at < STEP; at += 16) {
        __m128i same = _mm_cmpeq_epi8(_mm_loadu_si128((const void *)(text + at)), _mm_set1_epi8((char)byte));
        bits |= (uint64_t)_mm_movemask_epi8(same) << at;
    }
#else
    const uint64_t ones = 0x0101010101010101, low = 0x7F * ones;
    for (int at = 0; at < STEP; at += 8) {
        uint64_t word = load64(text + at) ^ byte * ones;
        uint64_t zeros = ~(((word & low) + low) | word | low); // the top bit of each byte that is 0
        bits |= ((zeros >> 7) * 0x0102040810204080 >> 56) << at;
    }
#endif
    return bits;
}

// A bit for each of the next STEP bytes that is `byte`, and comes before `end`.
static inline uint64_t matches(Bytes text, size_t at, size_t end, uint8_t byte) {
    uint64_t within = end - at < STEP ? (UINT64_C(1) << (end - at)) - 1 : UINT64_MAX;
    if (text.size - at >= STEP)
        return compare(text.data + at, byte) & within;
    uint8_t last[STEP] = {0};
    memcpy(last, text.data + at, text.size - at);
    return compare(last, byte) & within;
}

// Append the offset of each set bit. The first bit stands for `at`.
static inline Status append_offsets(Buffer *offsets, size_t at, uint64_t bits) {
    TRY(reserve(offsets, 8 * STEP));
    uint8_t *to = end_of(offsets);
    for (; bits; bits &= bits - 1, to += 8)
        store64(to, at + (size_t)__builtin_ctzll(bits));
    set_end(offsets, to);
    return OK;
}

Status find_byte(Bytes text, uint8_t byte, Buffer *offsets) {
    for (size_t at = 0; at < text.size; at += STEP)
        TRY(append_offsets(offsets, at, matches(text, at, text.size, byte)));
    return OK;
}

// Append the offsets of a row's delimiters outside quotes. `quote` is the index of the next quote.
static Status find_cuts(const Rows *rows, size_t start, size_t end, size_t *quote, Buffer *cuts) {
    size_t quotes = count_of(rows->quotes), offset;
    while (*quote < quotes && int_at(rows->quotes, *quote) < start)
        ++*quote;
    uint64_t quoted = 0;
    for (size_t at = start; at < end; at += STEP) {
        size_t stop = end - at < STEP ? end : at + STEP;
        quoted = quoted >> (STEP - 1) ? UINT64_MAX : 0;
        for (; *quote < quotes && (offset = int_at(rows->quotes, *quote)) < stop; ++*quote) {
            if (offset < at)
                return OUT_OF_BOUNDS;
            quoted ^= UINT64_MAX << (offset - at);
        }
        TRY(append_offsets(cuts, at, matches(rows->text, at, end, rows->delimiter) & ~quoted));
    }
    return OK;
}

// Whether a row whose cells end at these offsets has all its columns, and after them only empty cells.
static bool fits(const Rows *rows, Bytes ends) {
    size_t cells = count_of(ends), width = rows->width;
    return cells >= width && cells <= rows->most_cells &&
           int_at(ends, cells - 1) - int_at(ends, width - 1) == cells - width;
}

Status cut_cells(Rows rows, Buffer *bounds, Buffer *fallback, Buffer *cuts) {
    size_t count = count_of(rows.starts), quote = 0;
    if (count != count_of(rows.ends) || !rows.width || rows.width > SIZE_MAX / 16 / (count + 1))
        return OUT_OF_BOUNDS;
    TRY(reserve(bounds, 16 * rows.width * count));
    bounds->size = 16 * rows.width * count;
    for (size_t row = 0; row < count; row++) {
        size_t start = int_at(rows.starts, row), end = int_at(rows.ends, row), earlier = cuts->size;
        if (start > end || end > rows.text.size)
            return OUT_OF_BOUNDS;
        TRY(find_cuts(&rows, start, end, &quote, cuts));
        TRY(append_int(cuts, end));
        Bytes ends = {cuts->data + earlier, cuts->size - earlier};
        uint8_t *to = bounds->data + 16 * rows.width * row;
        if (fits(&rows, ends)) {
            for (size_t cell = 0; cell < rows.width; cell++, to += 16) {
                store64(to, start);
                store64(to + 8, int_at(ends, cell));
                start = int_at(ends, cell) + 1;
            }
            cuts->size = earlier;
        } else {
            memset(to, 0, 16 * rows.width);
            cuts->size -= 8; // the row's end is not a delimiter
            TRY(append_int(fallback, row));
        }
    }
    return OK;
}

Status count_rows(Cells cells, size_t *rows) {
    size_t bounds = count_of(cells.bounds), columns = count_of(cells.columns);
    size_t row_bounds = cells.stride > 2 ? cells.stride : 2;
    if (!cells.stride)
        return OUT_OF_BOUNDS;
    for (size_t column = 0; column < columns; column++)
        if (int_at(cells.columns, column) >= row_bounds / 2)
            return OUT_OF_BOUNDS;
    *rows = bounds < row_bounds ? 0 : (bounds - row_bounds) / cells.stride + 1;
    return columns > SIZE_MAX / 16 / (*rows + 1) ? NO_MEMORY : OK;
}

Status gather_cells(Cells cells, Buffer *offsets, Buffer *data) {
    size_t rows, count = count_of(cells.columns);
    TRY(count_rows(cells, &rows));
    TRY(reserve(offsets, 8 * (rows * count + 1)));
    offsets->size = 8 * (rows * count + 1);
    uint8_t *offset = offsets->data;
    store64(offset, 0);
    TRY(reserve(data, 8 * rows * count));
    Buffer copied = *data; // the compiler keeps this in registers, since no write can reach it
    for (size_t row = 0; row < rows; row++) {
        for (size_t column = 0; column < count; column++) {
            Bytes cell;
            TRY(cell_at(cells, row, column, &cell));
            if (cell.size + SHORT_COPY > copied.capacity - copied.size) {
                *data = copied;
                TRY(reserve(data, cell.size + SHORT_COPY));
                copied = *data;
            }
            copy_part(end_of(&copied), cell, cells.text);
            store64(offset += 8, copied.size += cell.size);
        }
    }
    *data = copied;
    return OK;
}

static Status list_strings(const Strings *parts, size_t count, Buffer *list, size_t *size) {
    for (const Strings *part = parts; part < parts + count; part++) {
        for (size_t at = 0; at < string_count(*part); at++) {
            Bytes string;
            TRY(string_at(*part, at, &string));
            TRY(append(list, &string, sizeof string));
            *size += string.size;
        }
    }
    return OK;
}

static Status take_listed(Buffer list, size_t size, Bytes order, Buffer *offsets, Buffer *data) {
    TRY(reserve(data, size));
    TRY(append_int(offsets, 0));
    for (size_t row = 0; row < count_of(order); row++) {
        Bytes string;
        size_t index = int_at(order, row);
        if (index >= list.size / sizeof string)
            return OUT_OF_BOUNDS;
        memcpy(&string, list.data + index * sizeof string, sizeof string);
        TRY(append(data, string.data, string.size));
        TRY(append_int(offsets, data->size));
    }
    return OK;
}

Status take_strings(const Strings *parts, size_t count, Bytes order, Buffer *offsets, Buffer *data) {
    Buffer list = {0};
    size_t size = 0;
    Status status = list_strings(parts, count, &list, &size);
    status = status == OK ? take_listed(list, size, order, offsets, data) : status;
    free(list.data);
    return status;
}
