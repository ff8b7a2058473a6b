// Parse tf.train.Example records into columns. The rules are in records/decode.py.

#include "kernel.h"
#include "protobuf.h"

typedef struct {
    Bytes data; // of all records
    Buffer *columns;
    size_t *slots, slot_count; // a hash table of the columns' numbers, from 1; at most half full
    size_t last;               // the column that was found last
    Buffer touched;            // the columns that the current record has added to
} Decoder;

INLINE size_t column_count(const Buffer *columns) {
    return columns->size / sizeof(Column);
}

INLINE Column *column_at(const Buffer *columns, size_t number) {
    return (Column *)columns->data + number;
}

INLINE bool has_name(const Column *column, Bytes name) {
    size_t size = name.size, at = 0;
    if (column->name.size != size)
        return false;
    // The rest of an entry and of its frame follow each name, so four bytes can be read past its end.
    for (; size - at >= 4; at += 4)
        if (memcmp(column->name.data + at, name.data + at, 4))
            return false;
    return !((load32(column->name.data + at) ^ load32(name.data + at)) & ((1u << 8 * (size - at)) - 1));
}

// The slot that holds a name's column, or else the empty slot where it belongs.
static size_t *slot_of(const Decoder *decoder, Bytes name) {
    for (size_t slot = crc32c(name) * UINT64_C(0x9E3779B97F4A7C15) >> 32;; slot++) {
        size_t *found = decoder->slots + (slot & (decoder->slot_count - 1));
        if (!*found || has_name(column_at(decoder->columns, *found - 1), name))
            return found;
    }
}

static Status grow_slots(Decoder *decoder) {
    free(decoder->slots);
    decoder->slot_count = decoder->slot_count ? 2 * decoder->slot_count : 16;
    if (!(decoder->slots = calloc(decoder->slot_count, sizeof(size_t))))
        return NO_MEMORY;
    for (size_t number = 0; number < column_count(decoder->columns); number++)
        *slot_of(decoder, column_at(decoder->columns, number)->name) = number + 1;
    return OK;
}

// Find or add the column with a name, and make it the decoder's `last`.
INLINE Status find_column(Decoder *decoder, Bytes name) {
    Buffer *columns = decoder->columns;
    size_t count = column_count(columns), guess = count ? column_at(columns, decoder->last)->next : 0;
    if (count && has_name(column_at(columns, guess), name)) { // most records keep one order
        decoder->last = guess;
        return OK;
    }
    if (2 * count >= decoder->slot_count)
        TRY(grow_slots(decoder));
    size_t *slot = slot_of(decoder, name);
    if (!*slot) {
        TRY(append(columns, &(Column){.name = name}, sizeof(Column)));
        *slot = count + 1;
        TRY(append_int(&column_at(columns, count)->item_offsets, 0));
    }
    column_at(columns, decoder->last)->next = *slot - 1;
    decoder->last = *slot - 1;
    return OK;
}

INLINE size_t last_int(Buffer array) {
    return load64(array.data + array.size - 8);
}

// One past the column's last row, or 0 if it has no rows.
INLINE size_t next_row(const Column *column) {
    return column->rows.size ? last_int(column->rows) + 1 : column->singles;
}

INLINE size_t item_count(const Column *column) {
    if (column->dtype == BYTES)
        return column->item_offsets.size / 8 - 1;
    return column->dtype == INT64 ? column->items.size / 8 : column->items.size / 4;
}

INLINE Status read_int(Bytes *rest, Column *column) {
    uint64_t value;
    return take_varint(rest, MOST_VARINT, &value) ? append_int(&column->items, value) : FALLBACK;
}

// Append the items of a list's next field. Numbers come packed, or one to a field.
INLINE Status read_items(Bytes *list, Bytes all, Column *column) {
    Bytes field;
    if (column->dtype == INT64 && take_byte(list, TAG(1, VARINT)))
        return read_int(list, column);
    bool is_single = column->dtype == FLOAT32 && take_byte(list, TAG(1, FIXED32));
    if (!(is_single ? take_bytes(list, 4, &field) : take_field(list, 1, &field)))
        return FALLBACK;
    if (column->dtype == INT64) {
        while (field.size)
            TRY(read_int(&field, column));
        return OK;
    }
    if (column->dtype == FLOAT32 && field.size % 4)
        return FALLBACK;
    TRY(reserve(&column->items, field.size + SHORT_COPY));
    set_end(&column->items, copy_part(end_of(&column->items), field, all));
    return column->dtype == BYTES ? append_int(&column->item_offsets, column->items.size) : OK;
}

INLINE Status read_entry(Decoder *decoder, Bytes entry, size_t row) {
    Bytes name, feature, list;
    if (!take_field(&entry, 1, &name) || !take_field(&entry, 2, &feature) || entry.size)
        return FALLBACK;
    TRY(find_column(decoder, name));
    if (!feature.size) // a feature without a dtype counts as missing
        return OK;
    Column *column = column_at(decoder->columns, decoder->last);
    unsigned dtype = *feature.data >> 3;
    if (dtype < BYTES || dtype > INT64 || !take_field(&feature, dtype, &list) || feature.size)
        return FALLBACK;
    if (next_row(column) && (column->dtype != dtype || next_row(column) > row))
        return FALLBACK;
    column->dtype = (Dtype)dtype;
    TRY(append_int(&decoder->touched, decoder->last));
    while (list.size)
        TRY(read_items(&list, decoder->data, column));
    if (column->singles == row && item_count(column) == row + 1) {
        column->singles++;
        return OK;
    }
    TRY(append_int(&column->rows, row));
    return append_int(&column->ends, item_count(column));
}

// The fast path, with half the steps: an entry with one short value, for the column that is expected next,
// if that column has had one value in every row. For any other entry, take nothing and return FALLBACK.
INLINE Status read_single(Decoder *decoder, Bytes *features, size_t row) {
    if (!row || !decoder->columns->size || features->size < 2)
        return FALLBACK;
    size_t number = column_at(decoder->columns, decoder->last)->next;
    Column *column = column_at(decoder->columns, number);
    const uint8_t *entry = features->data;
    size_t size = entry[1], name = column->name.size;
    if (column->singles != row || size > 127 || size + 2 > features->size || size < name + 8)
        return FALLBACK;
    // Each length takes one byte. The two heads before the name and the three after it are compared at once.
    // That may read two bytes past the entry, where at least the frame's CRC follows.
    const uint8_t *after = entry + 4 + name;
    uint64_t length = size - name - 8, tag = TAG(1, DELIMITED), dtype = TAG(column->dtype, DELIMITED);
    uint64_t heads =
        TAG(2, DELIMITED) | (length + 4) << 8 | dtype << 16 | (length + 2) << 24 | tag << 32 | length << 40;
    if (load32(entry) != (tag | size << 8 | tag << 16 | name << 24) || (load64(after) << 16 >> 16) != heads ||
        !has_name(column, (Bytes){entry + 4, name}))
        return FALLBACK;
    Bytes value = {after + 6, length};
    uint64_t integer = 0;
    if (column->dtype == INT64 ? !take_varint(&value, MOST_VARINT, &integer) || value.size
                               : column->dtype == FLOAT32 && length != 4)
        return FALLBACK;
    TRY(append_int(&decoder->touched, decoder->last = number));
    *features = (Bytes){entry + 2 + size, features->size - 2 - size};
    column->singles++;
    if (column->dtype == INT64)
        return append_int(&column->items, integer);
    TRY(reserve(&column->items, length + SHORT_COPY));
    set_end(&column->items, copy_part(end_of(&column->items), value, decoder->data));
    return column->dtype == BYTES ? append_int(&column->item_offsets, column->items.size) : OK;
}

static Status read_record(Decoder *decoder, Bytes record, size_t row) {
    Bytes features, entry;
    if (!take_field(&record, 1, &features) || record.size)
        return FALLBACK;
    while (features.size) {
        Status status = read_single(decoder, &features, row);
        if (status == FALLBACK)
            status = take_field(&features, 1, &entry) ? read_entry(decoder, entry, row) : FALLBACK;
        TRY(status);
    }
    return OK;
}

// Drop what the current row added to a column. It may be half read.
static void drop_row(Column *column, size_t row) {
    if (column->singles > row)
        column->singles--;
    else if (next_row(column) > row)
        column->ends.size = column->rows.size -= 8;
    size_t items = column->ends.size ? last_int(column->ends) : column->singles;
    if (column->dtype == BYTES) {
        column->item_offsets.size = 8 * (items + 1);
        column->items.size = last_int(column->item_offsets);
    } else {
        column->items.size = items * (column->dtype == INT64 ? 8 : 4);
    }
}

static Status read_records(Decoder *decoder, Strings frames, Buffer *fallback) {
    for (size_t row = 0; row < string_count(frames); row++) {
        Bytes frame, record;
        TRY(string_at(frames, row, &frame));
        TRY(slice(frame, FRAME_HEAD, frame.size - (FRAME_BYTES - FRAME_HEAD), &record));
        decoder->touched.size = 0;
        Status status = read_record(decoder, record, row);
        if (status == FALLBACK) {
            Bytes touched = contents(decoder->touched);
            for (size_t index = 0; index < count_of(touched); index++)
                drop_row(column_at(decoder->columns, int_at(touched, index)), row);
            status = append_int(fallback, row);
        }
        TRY(status);
    }
    return OK;
}

Status decode_records(Strings frames, Buffer *columns, Buffer *fallback) {
    Decoder decoder = {.data = frames.data, .columns = columns};
    Status status = read_records(&decoder, frames, fallback);
    free(decoder.slots);
    free(decoder.touched.data);
    return status;
}

void free_columns(Buffer *columns) {
    for (size_t number = 0; number < column_count(columns); number++) {
        Column *column = column_at(columns, number);
        free(column->rows.data);
        free(column->ends.data);
        free(column->item_offsets.data);
        free(column->items.data);
    }
    free(columns->data);
}
