// The kernel's functions. Only module.c knows Python.
//
// Each gives exactly what the Python code beside its caller gives. What is odd, it lists for that code.
// Results go to empty buffers. Arrays of offsets, rows and cells hold int64s.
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
    size_t width;      // the cells of a row
    size_t most_cells; // with the empty ones that may follow those
} Rows;

// Some cells of each row, where they stand in their text. Cell c of row r starts at the offset
// `bounds[r * stride + 2 * c]`, and ends at the next. So `Strings` are one column with a stride of 1.
typedef struct {
    Bytes text, bounds;
    size_t stride;
    Bytes columns;
} Cells;

// Check that the cells' bounds exist, and count their rows. After this, `cell_at` may be called for those.
Status count_rows(Cells cells, size_t *rows);

INLINE Status cell_at(Cells cells, size_t row, size_t place, Bytes *cell) {
    size_t first = row * cells.stride + 2 * int_at(cells.columns, place);
    return slice(cells.text, int_at(cells.bounds, first), int_at(cells.bounds, first + 1), cell);
}

// List the offsets at which a byte stands.
Status find_byte(Bytes text, uint8_t byte, Buffer *offsets);
// List the start and the end of each cell. Rows with too few or too many go to `odd`, and the offsets of
// their delimiters to `cuts`.
Status cut_cells(Rows rows, Buffer *bounds, Buffer *odd, Buffer *cuts);
// Copy cells, row by row, into strings.
Status gather_cells(Cells cells, Buffer *offsets, Buffer *data);
// Copy strings in an `order`, which numbers those of all parts from the first on.
Status take_strings(const Strings *parts, size_t count, Bytes order, Buffer *offsets, Buffer *data);

// quotes.c

typedef struct {
    uint8_t quote, line_end;
    Bytes borders;  // the bytes that may stand before or after a cell
    size_t returns; // the most CRs before a line end
} Quoting;

// List the offsets of all quotes. Unless they open and close cells in turn, the first that fails goes to
// `odd`.
Status find_quotes(Bytes text, Quoting quoting, Buffer *offsets, Buffer *odd);
// Move the bounds of each cell that starts with a quote inwards.
Status strip_quotes(Bytes text, uint8_t quote, Writable bounds);
// Copy the text from `start` on without the bytes at the offsets `dropped`, and make `bounds` point into
// that.
Status drop_bytes(Bytes text, size_t start, Bytes dropped, Writable bounds, Buffer *rest);

// times.c

// Parse a time as the int64 of microseconds since 1970. Return false if the cell is odd.
bool parse_time(Bytes cell, uint64_t *bits);

// numbers.c

typedef enum { INT, FLOAT, TIMESTAMP } NumberType; // a float comes as a float64

typedef struct {
    NumberType type;
    uint8_t decimal; // the mark
    bool shortest;   // whether a number is odd if it starts with a space, a plus or a spare zero
    Strings nulls;   // the spellings of a missing value, in lower case
} NumberStyle;

// Give each cell the number that it is stored as, and a byte that says whether it has one. Those that are
// neither plain nor missing go to `odd`.
Status parse_numbers(Cells cells, NumberStyle style, Buffer *values, Buffer *valid, Buffer *odd);

// Parse a number with a point as the bits of a float64. `text` holds the cell. Return false if that is odd.
bool parse_double(Bytes cell, Bytes text, uint64_t *bits);

// objects.c

typedef enum { ABSENT, A_NULL, A_BOOL, AN_INT, A_FLOAT, A_TEXT } ValueKind;

// Rows of JSON, in text that is valid UTF-8.
typedef struct {
    Bytes text, starts, ends;
    Strings keys;
} Objects;

// For each row and key, give a byte with the value's kind, and two int64s: the bits of a number, or the
// start and end of a text. Those point into `copy`, unless that is empty. A row goes to `odd`, and has no
// value, unless it is an object with some of the keys, each once and with a plain value. After a few dozen
// of those, the other rows are left out.
Status cut_objects(Objects rows, Buffer *kinds, Buffer *cells, Buffer *copy, Buffer *odd);

// frame.c

enum { FRAME_HEAD = 12, FRAME_BYTES = 16 }; // before a record, and in all

// Write the frame around a record of `size` bytes, which stands at `frame + FRAME_HEAD`.
void write_frame(uint8_t *frame, size_t size);
Status frame_records(Strings records, Buffer *offsets, Buffer *data);
// List the offsets of the frames at the start of `data`, up to one that is cut short or damaged.
Status find_frames(Bytes data, Buffer *offsets);

// texts.c

// Make a hash table of some entries, and list for each the number of the first that equals it.
Status index_texts(Strings entries, Buffer *slots, Buffer *firsts);
// List for each text the number of the entry that equals it, or -1.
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
    Bytes order; // of the features in a record, by their numbers over all groups
    Bytes kept;  // a byte for each row; one with 0 gives an empty string
    bool framed;
} Batch;

// Make a tf.train.Example of each row.
Status encode_records(Batch batch, Buffer *offsets, Buffer *data);

// decode.c

// The values of one feature: a list for each row that has it. Most features have one item in every row, so
// the first rows are only counted for as long as that holds.
typedef struct {
    Bytes name; // inside the records; not checked to be UTF-8
    Dtype dtype;
    size_t singles;             // those first rows
    Buffer rows, ends;          // each later row, and where its list ends among all items
    Buffer item_offsets, items; // as in `Group`
    size_t next;                // the column that followed this one last time
} Column;

// Decode framed records, which `find_frames` has checked, into an array of `Column`. Any record that is
// not a plain tf.train.Example, or gives a feature twice or with a second dtype, goes to `odd`.
Status decode_records(Strings frames, Buffer *columns, Buffer *odd);
void free_columns(Buffer *columns);

#endif
