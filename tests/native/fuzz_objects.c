// JSON objects to cells. A row has to give the same alone as among others, and wrong offsets must be refused.

#include "fuzzing.h"

static const Strings KEYS = {{(const uint8_t *)(uint64_t[]){0, 0, 1, 2, 4}, 40},
                             {(const uint8_t *)"ab\xc3\xa9", 4}};
enum { WIDTH = 4 };

typedef struct {
    Bytes kinds, cells, text;
} Cut;

static Cut cut(Bytes text, Bytes starts, Bytes ends) {
    Buffer *kinds = new_buffer(), *cells = new_buffer(), *copy = new_buffer();
    assert(cut_objects((Objects){text, starts, ends, KEYS}, kinds, cells, copy, new_buffer()) == OK);
    assert(cells->size == 16 * kinds->size && (!copy->size || copy->size == text.size));
    return (Cut){contents(*kinds), contents(*cells), copy->size ? contents(*copy) : text};
}

static void compare(Cut one, size_t cell, Cut other, size_t other_cell) {
    size_t start = int_at(one.cells, 2 * cell), other_start = int_at(other.cells, 2 * other_cell);
    assert(one.kinds.data[cell] == other.kinds.data[other_cell]);
    if (one.kinds.data[cell] != A_TEXT) {
        assert(start == other_start);
        return;
    }
    Bytes text, other_text;
    assert(slice(one.text, start, int_at(one.cells, 2 * cell + 1), &text) == OK);
    assert(slice(other.text, other_start, int_at(other.cells, 2 * other_cell + 1), &other_text) == OK);
    assert(text.size == other_text.size && !memcmp(text.data, other_text.data, text.size));
}

static void convert(Bytes input) {
    Bytes text = exact(input), line;
    Buffer *ends = new_buffer(), *starts = new_buffer();
    assert(find_byte(text, '\n', ends) == OK);
    append_int(starts, 0);
    for (size_t row = 0; row < ends->size / 8; row++)
        append_int(starts, int_at(contents(*ends), row) + 1);
    append_int(ends, text.size);
    Cut all = cut(text, result(starts), result(ends));
    for (size_t row = 0; row < all.kinds.size / WIDTH && row < 20; row++) {
        assert(slice(text, int_at(contents(*starts), row), int_at(contents(*ends), row), &line) == OK);
        uint64_t bounds[] = {0, line.size};
        Cut alone = cut(exact(line), (Bytes){(uint8_t *)bounds, 8}, (Bytes){(uint8_t *)(bounds + 1), 8});
        for (size_t key = 0; key < WIDTH; key++)
            compare(all, WIDTH * row + key, alone, key);
    }
}

static void misuse(Bytes input) {
    Bytes starts = any_integers(&input), ends = any_integers(&input), keys = any_integers(&input);
    Bytes text = exact(input);
    cut_objects((Objects){text, starts, ends, {keys, text}}, new_buffer(), new_buffer(), new_buffer(),
                new_buffer());
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Bytes input = {data, size};
    (next(&input) % 2 ? misuse : convert)(input);
    return free_all();
}
