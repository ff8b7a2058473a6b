// Parse plain numbers: a sign, digits, the decimal mark and an exponent. The rules are in columns/numbers.py.

#include "kernel.h"

#include <float.h>

_Static_assert(FLT_EVAL_METHOD == 0 || FLT_EVAL_METHOD == 16, "Each operation on doubles has to round once.");

__extension__ typedef unsigned __int128 uint128;

enum {
    MOST_DIGITS = 19, // so many digits always fit uint64
    MOST_POWER = 27,  // the highest power of 5 that fits uint64
};
static const uint64_t ONES = 0x0101010101010101;
static const double FLOAT32_LIMIT = 0x1p128 - 0x1p103; // from here on, a number rounds to infinity
static const uint64_t POWERS_OF_TEN[MOST_DIGITS + 1] = {
    1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,
    1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19,
};

// What is left of a cell. Reading ahead is safe up to `limit`, the end of the text.
typedef struct {
    const uint8_t *at, *end, *limit;
} Cursor;

INLINE uint8_t next_byte(const Cursor *cell) {
    return cell->at < cell->end ? *cell->at : 0;
}

INLINE uint64_t next_word(const Cursor *cell) {
    if (cell->limit - cell->at >= 8)
        return load64(cell->at);
    uint64_t word = 0;
    memcpy(&word, cell->at, (size_t)(cell->limit - cell->at));
    return word;
}

// Skip any sign, and return whether it is a minus.
INLINE bool read_sign(Cursor *cell) {
    uint8_t sign = next_byte(cell);
    cell->at += (sign == '-') | (sign == '+');
    return sign == '-';
}

// Mark the first byte that is not a digit, and perhaps later ones, in a word from which '0's were subtracted.
INLINE uint64_t non_digits(uint64_t word) {
    return ((word + 0x76 * ONES) | word) & 0x80 * ONES;
}

// The number that the eight digits of such a word spell.
INLINE uint64_t value_of(uint64_t word) {
    word = (word * (1 + (10 << 8)) >> 8) & 0x00FF00FF00FF00FF;
    word = (word * (1 + (100 << 16)) >> 16) & 0x0000FFFF0000FFFF;
    return word * (1 + (UINT64_C(10000) << 32)) >> 32;
}

// Read a run of digits, and append them to `number`. Return false if it might no longer fit.
// Eight are read at once, since a branch per digit would be mispredicted at the end of most cells.
INLINE bool read_digits(Cursor *cell, uint64_t *number) {
    size_t count;
    do {
        uint64_t word = next_word(cell) ^ '0' * ONES, others = non_digits(word);
        size_t run = others ? (size_t)__builtin_ctzll(others) / 8 : 8, left = (size_t)(cell->end - cell->at);
        count = run < left ? run : left;
        if (*number >= POWERS_OF_TEN[MOST_DIGITS - count])
            return false;
        *number = *number * POWERS_OF_TEN[count] + value_of(word << (32 - 4 * count) << (32 - 4 * count));
        cell->at += count;
    } while (count == 8);
    return true;
}

// An integer may end in zeros after the decimal mark, as it does when pandas writes a column with nulls.
INLINE bool parse_int(Cursor cell, uint8_t decimal, uint64_t *bits) {
    bool negative = read_sign(&cell);
    const uint8_t *first = cell.at;
    uint64_t number = 0;
    if (!read_digits(&cell, &number) || cell.at == first || number > (uint64_t)INT64_MAX + negative)
        return false;
    if (cell.at < cell.end && *cell.at == decimal) {
        do
            cell.at++;
        while (next_byte(&cell) == '0');
    }
    *bits = (number ^ -(uint64_t)negative) + negative;
    return cell.at == cell.end;
}

static double power_of_two(int64_t power) {
    uint64_t bits = (uint64_t)(1023 + power) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// The double nearest to number * 10^power, which is number * 5^power * 2^power. Integers do the part that
// could lose digits, so that only the cast rounds.
static double scale_exactly(uint64_t number, int64_t power) {
    uint64_t fives = 1;
    for (uint64_t left = (uint64_t)llabs(power), factor = 5; left; left /= 2, factor *= factor)
        fives *= left % 2 ? factor : 1;
    if (power >= 0 || !number)
        return (double)((uint128)number * fives) * power_of_two(power);
    // This leaves a quotient of 62 or 63 bits. Its lowest bit is set for any remainder, so the cast rounds
    // correctly.
    int shift = 62 + __builtin_clzll(number) - __builtin_clzll(fives);
    uint128 dividend = (uint128)number << shift;
    uint64_t quotient = (uint64_t)(dividend / fives);
    return (double)(quotient | ((uint128)quotient * fives != dividend)) * power_of_two(power - shift);
}

INLINE double scale(uint64_t number, int64_t power) {
    if (number <= UINT64_C(1) << 53 && power <= 0 && power > -MOST_DIGITS) // both are exact as doubles
        return (double)(int64_t)number / (double)(int64_t)POWERS_OF_TEN[-power];
    return scale_exactly(number, power);
}

INLINE uint64_t signed_bits(double value, bool negative) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits | (uint64_t)negative << 63;
}

INLINE bool parse_float(Cursor cell, uint8_t decimal, uint64_t *bits) {
    bool negative = read_sign(&cell);
    const uint8_t *first = cell.at;
    uint64_t number = 0;
    if (!read_digits(&cell, &number))
        return false;
    int64_t power = 0;
    bool has_digits = cell.at > first;
    if (cell.at < cell.end && *cell.at == decimal) {
        first = ++cell.at;
        if (!read_digits(&cell, &number))
            return false;
        power = first - cell.at;
        has_digits |= cell.at > first;
    }
    if ((next_byte(&cell) | 0x20) == 'e') {
        cell.at++;
        bool downward = read_sign(&cell);
        uint64_t exponent = 0;
        first = cell.at;
        if (!read_digits(&cell, &exponent) || cell.at == first || exponent > 999)
            return false;
        power += downward ? -(int64_t)exponent : (int64_t)exponent;
    }
    if (!has_digits || cell.at != cell.end || power < -MOST_POWER || power > MOST_POWER)
        return false;
    double value = scale(number, power);
    *bits = signed_bits(value, negative);
    return value < FLOAT32_LIMIT;
}

static uint8_t lower_case(uint8_t byte) {
    return byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte;
}

static bool is_null(Cursor cell, Strings nulls) {
    size_t size = (size_t)(cell.end - cell.at);
    for (size_t index = 0; index < string_count(nulls); index++) {
        Bytes null;
        if (string_at(nulls, index, &null) != OK || null.size != size)
            continue;
        size_t same = 0;
        while (same < size && null.data[same] == lower_case(cell.at[same]))
            same++;
        if (same == size)
            return true;
    }
    return false;
}

// The fast path, with a third of the steps: an optional minus, and then up to eight bytes of digits
// and the decimal mark.
INLINE bool parse_short(Cursor cell, NumberStyle style, uint64_t *bits) {
    if (cell.limit - cell.at <= 8)
        return false;
    uint64_t negative = *cell.at == '-', size = (size_t)(cell.end - cell.at) - negative;
    if (size - 1 >= 8)
        return false;
    uint64_t word = (load64(cell.at + negative) ^ '0' * ONES) << (64 - 8 * size); // now zeros lead the digits
    uint64_t others = non_digits(word);
    if (style.type == INT) {
        *bits = (value_of(word) ^ -negative) + negative;
        return !others;
    }
    size_t decimals = 0;
    if (others) { // close the gap that the decimal mark leaves
        size_t mark = (size_t)__builtin_ctzll(others) - 7;
        uint64_t before = (UINT64_C(1) << mark) - 1;
        if ((uint8_t)(word >> mark) != (style.decimal ^ '0') || size == 1)
            return false;
        word = (word & before) << 8 | (word & ~before << 8);
        decimals = 7 - mark / 8;
    }
    *bits = signed_bits(scale(value_of(word), -(int64_t)decimals), negative);
    return !non_digits(word);
}

INLINE bool parse_any(Cursor cell, NumberStyle style, uint64_t *bits) {
    while (next_byte(&cell) == ' ')
        cell.at++;
    return style.type == INT ? parse_int(cell, style.decimal, bits) : parse_float(cell, style.decimal, bits);
}

bool parse_double(Bytes text, Bytes all, uint64_t *bits) {
    Cursor cell = {text.data, text.data + text.size, all.data + all.size};
    return parse_short(cell, (NumberStyle){.type = FLOAT, .decimal = '.'}, bits) ||
           parse_float(cell, '.', bits);
}

INLINE bool starts_shortest(Cursor cell) {
    cell.at += next_byte(&cell) == '-';
    uint8_t first = next_byte(&cell);
    cell.at += first != 0;
    uint8_t second = next_byte(&cell);
    return ((first > '0') & (first <= '9')) | ((first == '0') & ((second < '0') | (second > '9')));
}

// `type` is a constant, so that the compiler makes a separate loop for each type.
INLINE Status parse_all(Cells cells, NumberStyle style, NumberType type, Buffer *values, Buffer *valid,
                        Buffer *fallback) {
    style.type = type;
    size_t rows, columns = count_of(cells.columns), index = 0;
    TRY(count_rows(cells, &rows));
    TRY(reserve(values, 8 * rows * columns));
    TRY(reserve(valid, rows * columns));
    values->size = 8 * rows * columns;
    valid->size = rows * columns;
    uint8_t *value = values->data, *is_valid = valid->data;
    for (size_t row = 0; row < rows; row++) {
        for (size_t column = 0; column < columns; column++, index++) {
            Bytes text;
            TRY(cell_at(cells, row, column, &text));
            Cursor cell = {text.data, text.data + text.size, cells.text.data + cells.text.size};
            uint64_t bits = 0;
            bool parsed = style.type == TIMESTAMP
                              ? parse_time(text, &bits)
                              : parse_short(cell, style, &bits) || parse_any(cell, style, &bits);
            if (style.shortest && style.type != TIMESTAMP)
                parsed &= starts_shortest(cell);
            store64(value + 8 * index, parsed ? bits : 0);
            is_valid[index] = parsed;
            if (!parsed && text.size && !is_null(cell, style.nulls))
                TRY(append_int(fallback, index));
        }
    }
    return OK;
}

Status parse_numbers(Cells cells, NumberStyle style, Buffer *values, Buffer *valid, Buffer *fallback) {
    if (style.type == INT)
        return parse_all(cells, style, INT, values, valid, fallback);
    return style.type == FLOAT ? parse_all(cells, style, FLOAT, values, valid, fallback)
                               : parse_all(cells, style, TIMESTAMP, values, valid, fallback);
}
