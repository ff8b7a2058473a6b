// The kernel's functions. Only module.c knows Python.
//
// Each function gives exactly the result of the Python code next to its caller. It handles the common
// cases, and lists the others in `fallback` for that code. Results go to empty buffers.
// Arrays of offsets, rows and cells hold int64s.
#ifndef TFR_KERNEL_H
#define TFR_KERNEL_H

#include "bytes.h"

// crc32c.c

// Pick the fastest code that this processor can run. Call it once, before any other function.
void choose_crc32c(void);
uint32_t crc32c(Bytes bytes);
uint32_t crc32c_in_software(Bytes bytes);

// cells.c

// Rows of CSV. A byte is inside a quoted cell if an odd number of `quotes` come before it in its row.
typedef struct {
    Bytes text, starts, ends, quotes;
    uint8_t delimiter;
    size_t width;      // the number of cells in a row
    size_t most_cells; // the same, plus the empty cells that may follow
} Rows;

// Some cells of each row, as offsets into the text. Cell c of row r starts at the offset
// `bounds[r * stride + 2 * c]`, and ends at the next offset. So `Strings` are one column with a stride of 1.
typedef struct {
    Bytes text, bounds;
    size_t stride;
    Bytes columns;
} Cells;

// Check that the cells' bounds exist, and count the rows. Call this before `cell_at`.
Status count_rows(Cells cells, size_t *rows);

INLINE Status cell_at(Cells cells, size_t row, size_t column, Bytes *cell) {
    size_t first = row * cells.stride + 2 * int_at(cells.columns, column);
    return slice(cells.text, int_at(cells.bounds, first), int_at(cells.bounds, first + 1), cell);
}

// List the offsets at which `byte` occurs.
Status find_byte(Bytes text, uint8_t byte, Buffer *offsets);
// List the start and the end of each cell. Rows with too few or too many cells go to `fallback`, and the
// offsets of their delimiters to `cuts`.
Status cut_cells(Rows rows, Buffer *bounds, Buffer *fallback, Buffer *cuts);
// Copy cells, row by row, into strings.
Status gather_cells(Cells cells, Buffer *offsets, Buffer *data);
// Copy the strings whose indices are in `order`. The indices count through all parts.
Status take_strings(const Strings *parts, size_t count, Bytes order, Buffer *offsets, Buffer *data);

// quotes.c

typedef struct {
    uint8_t quote, line_end;
    Bytes borders;  // the bytes that may come before or after a cell
    size_t returns; // the most CRs before a line end
} Quoting;

// List the offsets of all quotes. They should open and close cells in turn. The index of the first quote
// that doesn't goes to `fallback`.
Status find_quotes(Bytes text, Quoting quoting, Buffer *offsets, Buffer *fallback);
// Shrink the bounds of each quoted cell, so that they exclude its quotes.
Status strip_quotes(Bytes text, uint8_t quote, Writable bounds);
// Copy the text from `start` on, without the bytes at the offsets `dropped`. Adjust `bounds` to point into
// the copy.
Status drop_bytes(Bytes text, size_t start, Bytes dropped, Writable bounds, Buffer *rest);

// times.c

// Parse a time as the int64 of microseconds since 1970. Return false to leave the cell to Python.
bool parse_time(Bytes cell, uint64_t *bits);

// numbers.c

typedef enum { INT, FLOAT, TIMESTAMP } NumberType; // a float comes as a float64

typedef struct {
    NumberType type;
    uint8_t decimal; // the decimal mark
    bool shortest;   // whether to leave a number to Python if it has a leading space, plus or zero
    Strings nulls;   // the spellings of a missing value, in lower case
} NumberStyle;

// For each cell, give its number and a byte that says whether it is valid. Cells that are neither a plain
// number nor missing go to `fallback`.
Status parse_numbers(Cells cells, NumberStyle style, Buffer *values, Buffer *valid, Buffer *fallback);

// Parse a number with a decimal point, as the bits of a float64. `cell` is a part of `text`. Return false to
// leave the cell to Python.
bool parse_double(Bytes cell, Bytes text, uint64_t *bits);

// objects.c

typedef enum { ABSENT, A_NULL, A_BOOL, AN_INT, A_FLOAT, A_TEXT } ValueKind;

// Rows of JSON, in text that is valid UTF-8.
typedef struct {
    Bytes text, starts, ends;
    Strings keys;
} Objects;

// For each row and key, give a byte with the value's kind, and two int64s: the bits of a number, or the
// start and end of a text. Text offsets point into `copy`, or into the input if `copy` is empty.
//
// A row must be an object with only known keys, each once and with a plain value. Any other row gets no
// values and goes to `fallback`. After 64 such rows, the function stops early.
Status cut_objects(Objects rows, Buffer *kinds, Buffer *cells, Buffer *copy, Buffer *fallback);

// frame.c

enum { FRAME_HEAD = 12, FRAME_BYTES = 16 }; // the frame's bytes before a record, and in total

// Write the frame around a record of `size` bytes, which is already at `frame + FRAME_HEAD`.
void write_frame(uint8_t *frame, size_t size);
Status frame_records(Strings records, Buffer *offsets, Buffer *data);
// List the offsets of the frames at the start of `data`, up to the first truncated or damaged frame.
Status find_frames(Bytes data, Buffer *offsets);

// texts.c

// Build a hash table of `entries`. For each entry, list the index of the first entry that equals it.
Status index_texts(Strings entries, Buffer *slots, Buffer *firsts);
// For each text, list the index of the entry that equals it, or -1.
Status find_texts(Strings entries, Bytes slots, Strings texts, Buffer *numbers);

// encode.c

typedef enum { NO_DTYPE, BYTES, FLOAT32, INT64 } Dtype; // the field numbers in tf.train.Feature

// The values of features of one type, row by row, in the buffers of an Arrow array.
typedef struct {
    Strings names;
    Dtype dtype;
    Bytes valid;      // a bitmap, or nothing if no value is missing
    size_t first_bit; // in `valid`
    Bytes lists;      // the offsets of each list's items, or nothing for single values
    Strings items;    // numbers have only `data`
} Group;

typedef struct {
    const Group *groups;
    size_t group_count;
    Bytes order; // of the features in a record, as indices that count through all groups
    Bytes kept;  // a byte for each row; a row with 0 gives an empty string
    bool framed;
} Batch;

// Make a tf.train.Example of each row.
Status encode_records(Batch batch, Buffer *offsets, Buffer *data);

// decode.c

// The values of one feature: a list for each row that has it. Most features have one item in every row, so
// the leading rows with exactly one item are only counted, not listed.
typedef struct {
    Bytes name; // inside the records; not checked to be UTF-8
    Dtype dtype;
    size_t singles;             // the number of those leading rows
    Buffer rows, ends;          // each later row, and where its list ends among all items
    Buffer item_offsets, items; // as in `Group`
    size_t next;                // the column that followed this one last time
} Column;

// Decode framed records, which `find_frames` has checked, into an array of `Column`. Any record that is
// not a plain tf.train.Example, or has a feature twice or with a second dtype, goes to `fallback`.
Status decode_records(Strings frames, Buffer *columns, Buffer *fallback);
void free_columns(Buffer *columns);

#endif
