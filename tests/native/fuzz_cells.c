// Text to cells to numbers. Each number is checked against the C library, and wrong offsets must be refused.

#include "fuzzing.h"

#include <errno.h>

static void check_number(Bytes cell, NumberStyle style, uint64_t bits) {
    char *text = calloc(cell.size + 1, 1), *end;
    for (size_t at = 0; at < cell.size; at++)
        text[at] = cell.data[at] == style.decimal ? '.' : cell.data[at] == '.' ? '?' : (char)cell.data[at];
    errno = 0;
    if (style.type == FLOAT) {
        double value = strtod(text, &end);
        assert(!memcmp(&value, &bits, sizeof bits));
    } else {
        assert((uint64_t)strtoll(text, &end, 10) == bits);
        end += *end == '.' ? 1 + strspn(end + 1, "0") : 0;
    }
    assert(!errno && end > text && end == text + cell.size);
    free(text);
}

static void parse(Cells cells, Strings nulls, uint8_t decimal) {
    for (NumberType type = INT; type <= TIMESTAMP; type++) {
        Buffer *values = new_buffer(), *valid = new_buffer();
        NumberStyle style = {type, decimal, cells.text.size % 2, nulls};
        if (parse_numbers(cells, style, values, valid, new_buffer()) != OK || type == TIMESTAMP)
            continue;
        Bytes cell;
        for (size_t index = 0, columns = count_of(cells.columns); index < valid->size; index++)
            if (valid->data[index] && cell_at(cells, index / columns, index % columns, &cell) == OK)
                check_number(cell, style, int_at(contents(*values), index));
    }
}

// Each text has to be found at the first entry that equals it.
static void look_up(Strings texts) {
    Buffer *slots = new_buffer(), *firsts = new_buffer(), *found = new_buffer();
    if (index_texts(texts, slots, firsts) != OK)
        return;
    assert(find_texts(texts, result(slots), texts, found) == OK);
    for (size_t index = 0, first; index < string_count(texts); index++) {
        Bytes text, other;
        assert(string_at(texts, index, &text) == OK);
        for (first = 0; string_at(texts, first, &other) == OK; first++)
            if (other.size == text.size && !memcmp(other.data, text.data, text.size))
                break;
        assert(int_at(contents(*firsts), index) == first && int_at(contents(*found), index) == first);
    }
}

// Go through the steps of a conversion, each on the result of the last.
static void convert(Bytes input) {
    size_t width = 1 + next(&input) % 4;
    uint8_t delimiter = next(&input), decimal = next(&input) % 2 ? ',' : '.';
    Bytes text = exact(input);
    Buffer *ends = new_buffer(), *starts = new_buffer(), *quotes = new_buffer(), *dropped = new_buffer();
    assert(find_byte(text, '\n', ends) == OK);
    append_int(starts, 0);
    for (size_t row = 0; row < ends->size / 8; row++)
        append_int(starts, int_at(contents(*ends), row) + 1);
    append_int(ends, text.size);
    Quoting quoting = {'"', '\n', {(uint8_t[]){delimiter, '\n'}, 2}, 2};
    assert(find_quotes(text, quoting, quotes, new_buffer()) == OK);

    Buffer *bounds = new_buffer(), *rest = new_buffer(), *offsets = new_buffer(), *data = new_buffer();
    Rows rows = {text, result(starts), result(ends), result(quotes), delimiter, width, width + 1};
    assert(cut_cells(rows, bounds, new_buffer(), new_buffer()) == OK);
    Writable changing = {bounds->data, bounds->size};
    assert(strip_quotes(text, '"', changing) == OK);
    for (size_t turn = 1; turn + 1 < count_of(rows.quotes); turn += 2)
        if (int_at(rows.quotes, turn) + 1 == int_at(rows.quotes, turn + 1))
            append_int(dropped, int_at(rows.quotes, turn));
    assert(drop_bytes(text, 0, result(dropped), changing, rest) == OK);

    Bytes columns = {(const uint8_t *)(uint64_t[]){0, 1, 2, 3}, 8 * width};
    Strings nulls = {{(const uint8_t *)(uint64_t[]){0, 2}, 16}, {(const uint8_t *)"na", 2}};
    Cells cells = {result(rest), result(bounds), 2 * width, columns};
    parse(cells, nulls, decimal);
    if (gather_cells(cells, offsets, data) != OK)
        return;
    parse((Cells){result(data), result(offsets), 1, {columns.data, 8}}, nulls, decimal);
    look_up((Strings){result(offsets), result(data)});
}

// Call each function with offsets that may be wrong in any way.
static void misuse(Bytes input) {
    Bytes one = any_integers(&input), two = any_integers(&input), three = any_integers(&input);
    size_t width = next(&input) % 4, start = next(&input);
    Bytes text = exact(input);
    cut_cells((Rows){text, one, two, three, ',', width, start}, new_buffer(), new_buffer(), new_buffer());
    gather_cells((Cells){text, one, start, two}, new_buffer(), new_buffer());
    parse((Cells){text, one, width, three}, (Strings){two, text}, '.');
    look_up((Strings){one, text});
    find_texts((Strings){one, text}, two, (Strings){three, text}, new_buffer());
    strip_quotes(text, '"', (Writable){(uint8_t *)one.data, one.size});
    drop_bytes(text, start, two, (Writable){(uint8_t *)three.data, three.size}, new_buffer());
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Bytes input = {data, size};
    (next(&input) % 2 ? misuse : convert)(input);
    return free_all();
}
