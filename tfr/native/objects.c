// Cut flat JSON objects into cells. The rules are in inputs/objects/json_input.py.

#include "kernel.h"

enum { MOST_FALLBACKS = 64, STEPS_PER_KEY = 16 };

static const uint64_t ONES = 0x0101010101010101, NAN_BITS = 0x7FF8000000000000;

typedef struct {
    Bytes text;
    Strings keys;
    Buffer *copy; // of the text, from the first escape on; a string with escapes is rewritten there
} Cutter;

INLINE void skip(Bytes *rest, size_t size) {
    *rest = (Bytes){rest->data + size, rest->size - size};
}

INLINE void skip_spaces(Bytes *rest) {
    for (uint8_t c;
         rest->size && (c = *rest->data) <= ' ' && (c == ' ' || c == '\n' || c == '\t' || c == '\r');)
        skip(rest, 1);
}

INLINE bool take_symbol(Bytes *rest, uint8_t symbol) {
    skip_spaces(rest);
    return take_byte(rest, symbol);
}

INLINE bool take_word(Bytes *rest, const char *word, size_t size) {
    Bytes taken;
    return rest->size >= size && !memcmp(rest->data, word, size) && take_bytes(rest, size, &taken);
}

// Count the bytes before the first quote, backslash or control character.
INLINE size_t plain_run(Bytes rest) {
    size_t at = 0;
    for (; at + 8 <= rest.size; at += 8) {
        uint64_t word = load64(rest.data + at), quote = word ^ '"' * ONES, slash = word ^ '\\' * ONES;
        uint64_t found = ((quote - ONES) | (slash - ONES) | (word - ' ' * ONES)) & ~word & 0x80 * ONES;
        if (found)
            return at + (size_t)__builtin_ctzll(found) / 8;
    }
    while (at < rest.size && rest.data[at] != '"' && rest.data[at] != '\\' && rest.data[at] >= ' ')
        at++;
    return at;
}

static bool take_hex(Bytes *rest, uint32_t *code) {
    Bytes digits;
    if (!take_byte(rest, 'u') || !take_bytes(rest, 4, &digits))
        return false;
    *code = 0;
    for (size_t at = 0; at < 4; at++) {
        uint32_t digit = digits.data[at] - (uint32_t)'0', letter = (digits.data[at] | 0x20u) - 'a';
        if (digit > 9 && letter > 5)
            return false;
        *code = *code << 4 | (digit <= 9 ? digit : letter + 10);
    }
    return true;
}

// Read what follows a backslash. Half a surrogate pair is left to Python.
static bool take_escape(Bytes *rest, uint32_t *code) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = rest->size ? memchr(letters, *rest->data, sizeof letters - 1) : NULL;
    if (letter) {
        *code = (uint8_t)meanings[letter - letters];
        skip(rest, 1);
        return true;
    }
    uint32_t low;
    if (!take_hex(rest, code))
        return false;
    if (*code >> 11 != 0xD800 >> 11)
        return true;
    if (*code >= 0xDC00 || !take_byte(rest, '\\') || !take_hex(rest, &low) || low >> 10 != 0xDC00 >> 10)
        return false;
    *code = 0x10000 + ((*code & 0x3FF) << 10 | (low & 0x3FF));
    return true;
}

static uint8_t *put_utf8(uint8_t *to, uint32_t code) {
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (uint8_t)(more ? 0xFF80u >> more | code >> 6 * more : code);
    while (more--)
        *to++ = (uint8_t)(0x80 | (code >> 6 * more & 0x3F));
    return to;
}

// Unescape the rest of a string, from its first backslash at the offset `end`. The string can only shrink.
static Status take_escaped(const Cutter *cutter, Bytes *rest, size_t *end) {
    if (!cutter->copy->size)
        TRY(append(cutter->copy, cutter->text.data, cutter->text.size));
    uint8_t *to = cutter->copy->data + *end;
    while (!take_byte(rest, '"')) {
        uint32_t code;
        if (!take_byte(rest, '\\') || !take_escape(rest, &code))
            return FALLBACK;
        size_t run = plain_run(*rest);
        to = put_utf8(to, code);
        memcpy(to, rest->data, run);
        to += run;
        skip(rest, run);
    }
    *end = (size_t)(to - cutter->copy->data);
    return OK;
}

// Read a string after its opening quote.
INLINE Status take_string(const Cutter *cutter, Bytes *rest, size_t *start, size_t *end) {
    size_t run = plain_run(*rest);
    *start = (size_t)(rest->data - cutter->text.data);
    *end = *start + run;
    skip(rest, run);
    if (take_byte(rest, '"'))
        return OK;
    Bytes escaped = *rest; // so that `rest` can stay in registers
    Status status = take_escaped(cutter, &escaped, end);
    *rest = escaped;
    return status;
}

INLINE bool is_digit(Bytes rest) {
    return rest.size && *rest.data >= '0' && *rest.data <= '9';
}

INLINE bool take_digits(Bytes *rest) {
    const uint8_t *first = rest->data;
    while (is_digit(*rest))
        skip(rest, 1);
    return rest->data > first;
}

INLINE ValueKind take_number(const Cutter *cutter, Bytes *rest, uint64_t *bits) {
    const uint8_t *start = rest->data;
    uint64_t negative = take_byte(rest, '-'), number = 0;
    const uint8_t *first = rest->data;
    for (; is_digit(*rest); skip(rest, 1))
        number = 10 * number + *rest->data - '0';
    size_t digits = (size_t)(rest->data - first);
    if (!digits || (digits > 1 && *first == '0'))
        return ABSENT;
    if (take_byte(rest, '.') && !take_digits(rest))
        return ABSENT;
    if (take_byte(rest, 'e') || take_byte(rest, 'E')) {
        if (!take_byte(rest, '-'))
            take_byte(rest, '+');
        if (!take_digits(rest))
            return ABSENT;
    }
    if (rest->data > first + digits)
        return parse_double((Bytes){start, (size_t)(rest->data - start)}, cutter->text, bits) ? A_FLOAT
                                                                                              : ABSENT;
    *bits = (number ^ -negative) + negative;
    return digits <= 19 && number <= (uint64_t)INT64_MAX + negative ? AN_INT : ABSENT;
}

INLINE Status take_value(const Cutter *cutter, Bytes *rest, uint8_t *kind, uint8_t *cell) {
    size_t start = 0, end = 0;
    uint64_t bits = 0;
    skip_spaces(rest);
    if (take_byte(rest, '"')) {
        TRY(take_string(cutter, rest, &start, &end));
        *kind = A_TEXT, bits = start;
    } else if (rest->size && *rest->data <= '9') {
        *kind = (uint8_t)take_number(cutter, rest, &bits);
    } else if (take_word(rest, "null", 4)) {
        *kind = A_NULL;
    } else if ((bits = take_word(rest, "true", 4)) || take_word(rest, "false", 5)) {
        *kind = A_BOOL;
    } else if (take_word(rest, "NaN", 3)) { // as Python writes it
        *kind = A_FLOAT, bits = NAN_BITS;
    }
    store64(cell, bits);
    store64(cell + 8, end);
    return *kind == ABSENT ? FALLBACK : OK;
}

INLINE bool are_equal(Bytes one, Bytes other) {
    size_t at = 0;
    if (one.size != other.size)
        return false;
    while (at < one.size && one.data[at] == other.data[at])
        at++;
    return at == one.size;
}

// Read a key and find its number. The search starts at `column`, since most rows keep one order.
INLINE Status take_key(const Cutter *cutter, Bytes *rest, size_t *column, size_t *steps) {
    size_t start, end, count = string_count(cutter->keys);
    TRY(take_symbol(rest, '"') ? take_string(cutter, rest, &start, &end) : FALLBACK);
    Bytes key = {(cutter->copy->size ? cutter->copy->data : cutter->text.data) + start, end - start}, other;
    for (; *steps; --*steps, ++*column) {
        *column = *column < count ? *column : 0;
        TRY(string_at(cutter->keys, *column, &other));
        if (are_equal(key, other))
            return take_symbol(rest, ':') ? OK : FALLBACK;
    }
    return FALLBACK;
}

static Status cut_object(const Cutter *cutter, Bytes rest, uint8_t *kinds, uint8_t *cells) {
    size_t column = 0, steps = STEPS_PER_KEY * string_count(cutter->keys);
    if (!take_symbol(&rest, '{'))
        return FALLBACK;
    do {
        TRY(take_key(cutter, &rest, &column, &steps));
        TRY(kinds[column] == ABSENT ? take_value(cutter, &rest, kinds + column, cells + 16 * column)
                                    : FALLBACK);
        column++;
    } while (take_symbol(&rest, ','));
    bool is_closed = take_byte(&rest, '}');
    skip_spaces(&rest);
    return is_closed && !rest.size ? OK : FALLBACK;
}

Status cut_objects(Objects rows, Buffer *kinds, Buffer *cells, Buffer *copy, Buffer *fallback) {
    size_t count = count_of(rows.starts), width = string_count(rows.keys);
    if (count != count_of(rows.ends) || !width || width > SIZE_MAX / 16 / (count + 1))
        return OUT_OF_BOUNDS;
    TRY(reserve(kinds, width * count));
    TRY(reserve(cells, 16 * width * count));
    Cutter cutter = {rows.text, rows.keys, copy};
    for (size_t row = 0; row < count && fallback->size < 8 * MOST_FALLBACKS; row++) {
        Bytes text;
        TRY(slice(rows.text, int_at(rows.starts, row), int_at(rows.ends, row), &text));
        memset(end_of(kinds), ABSENT, width);
        memset(end_of(cells), 0, 16 * width);
        Status status = cut_object(&cutter, text, end_of(kinds), end_of(cells));
        if (status == FALLBACK) {
            memset(end_of(kinds), ABSENT, width);
            memset(end_of(cells), 0, 16 * width);
            status = append_int(fallback, row);
        }
        TRY(status);
        kinds->size += width;
        cells->size += 16 * width;
    }
    return OK;
}
