// Serialise rows as tf.train.Example messages, byte for byte as records/pieces.py does.

#include "kernel.h"
#include "protobuf.h"

enum {
    SHORT_HEADS = 10,                   // the bytes of an entry's five heads, if no length is over 127
    TEMPLATE = 64,                      // the most bytes of a short entry before its value
    SHORT_ENTRY = 2 + 127,              // the longest such entry
    SPARE = 5 * MOST_HEAD + SHORT_COPY, // room for an entry, besides its name and values
};

// One feature: its column in its group, and how its entries start.
typedef struct {
    uint8_t heads[TEMPLATE]; // all that comes before an empty value
    size_t heads_size;       // 0 for lists, and for names too long for that
    size_t column, width, items;
    Group group;
    Bytes name;
} Feature;

// Write all of an entry that comes before the list's fields, which have `length` bytes.
static uint8_t *put_heads(uint8_t *to, const Feature *feature, size_t length) {
    size_t name = feature->name.size, list = field_size(length);
    to = put_head(put_head(to, 1, field_size(name) + field_size(list)), 1, name);
    memcpy(to, feature->name.data, name);
    return put_head(put_head(to + name, 2, list), feature->group.dtype, length);
}

// The same, up to the bytes of a list's only field.
static uint8_t *put_all_heads(uint8_t *to, const Feature *feature, size_t length) {
    return put_head(put_heads(to, feature, field_size(length)), 1, length);
}

// Write a single value that is short, as most are, from its feature's template. Return the entry's end, or
// NULL for any other value.
INLINE uint8_t *put_short(uint8_t *restrict to, const Feature *restrict feature, size_t item) {
    Strings items = feature->group.items;
    size_t heads_size = feature->heads_size, length = 4;
    uint8_t *value = to + heads_size;
    if (!heads_size)
        return NULL;
    memcpy(to, feature->heads, TEMPLATE / 2);
    if (heads_size > TEMPLATE / 2)
        memcpy(to, feature->heads, TEMPLATE);
    if (feature->group.dtype == INT64) {
        length = (size_t)(put_varint(value, int_at(items.data, item)) - value);
    } else if (feature->group.dtype == FLOAT32) {
        memcpy(value, items.data.data + 4 * item, 4);
    } else {
        Bytes text;
        if (string_at(items, item, &text) != OK || text.size > SHORT_ENTRY - heads_size)
            return NULL;
        copy_part(value, text, items.data);
        length = text.size;
    }
    // The lengths of the entry, the Feature, the list and its field take a byte each.
    to[1] = (uint8_t)(heads_size - 2 + length);
    value[-5] = (uint8_t)(length + 4);
    value[-3] = (uint8_t)(length + 2);
    value[-1] = (uint8_t)length;
    return value + length;
}

// The bytes that some items take in a list.
static Status measure_items(const Group *group, size_t first, size_t stop, size_t *length) {
    size_t sum = group->dtype == FLOAT32 ? 4 * (stop - first) : 0;
    for (size_t item = first; group->dtype == INT64 && item < stop; item++)
        sum += varint_size(int_at(group->items.data, item));
    for (size_t item = first; group->dtype == BYTES && item < stop; item++) {
        Bytes value;
        TRY(string_at(group->items, item, &value));
        sum += field_size(value.size);
    }
    *length = sum;
    return OK;
}

static Status put_items(Buffer *out, const Group *group, size_t first, size_t stop) {
    Strings items = group->items;
    if (group->dtype == FLOAT32)
        return append(out, items.data.data + 4 * first, 4 * (stop - first));
    if (group->dtype == INT64) {
        TRY(reserve(out, MOST_VARINT * (stop - first)));
        uint8_t *to = end_of(out);
        for (size_t item = first; item < stop; item++)
            to = put_varint(to, int_at(items.data, item));
        set_end(out, to);
        return OK;
    }
    for (size_t item = first; item < stop; item++) {
        Bytes value;
        TRY(string_at(items, item, &value));
        TRY(reserve(out, value.size + SPARE));
        set_end(out, copy_part(put_head(end_of(out), 1, value.size), value, items.data));
    }
    return OK;
}

// Write any value. A single one is a list of one item.
static Status put_entry(Buffer *out, const Feature *feature, size_t cell) {
    const Group *group = &feature->group;
    size_t first = cell, stop = cell + 1, length;
    if (group->lists.size)
        first = int_at(group->lists, cell), stop = int_at(group->lists, cell + 1);
    if (first > stop || stop > feature->items)
        return OUT_OF_BOUNDS;
    TRY(measure_items(group, first, stop, &length));
    TRY(reserve(out, feature->name.size + SPARE));
    // Each byte string has its head, and protobuf writes no field for an empty list.
    bool is_packed = group->dtype != BYTES && length;
    set_end(out, (is_packed ? put_all_heads : put_heads)(end_of(out), feature, length));
    return put_items(out, group, first, stop);
}

static Status put_entries(Buffer *out, const Feature *features, size_t count, size_t row) {
    const size_t room = count * SHORT_ENTRY + SHORT_COPY; // for all entries, if they are short
    TRY(reserve(out, room));
    uint8_t *to = end_of(out);
    for (const Feature *feature = features; feature < features + count; feature++) {
        size_t cell = row * feature->width + feature->column, bit = feature->group.first_bit + cell;
        if (feature->group.valid.size && !(feature->group.valid.data[bit / 8] >> bit % 8 & 1))
            continue;
        uint8_t *end = put_short(to, feature, cell);
        if (!end) {
            set_end(out, to);
            TRY(put_entry(out, feature, cell));
            TRY(reserve(out, room));
            end = end_of(out);
        }
        to = end;
    }
    set_end(out, to);
    return OK;
}

static Status put_records(Batch batch, const Feature *features, Buffer *offsets, Buffer *out) {
    // The size of a record's head depends on the size of the record. Assume that it is the same as for the
    // previous record, and move the entries if it is not.
    size_t head = 2, before = batch.framed ? FRAME_HEAD : 0;
    TRY(append_int(offsets, 0));
    for (size_t row = 0; row < batch.kept.size; row++) {
        if (batch.kept.data[row]) {
            size_t start = out->size, entries = start + before + head;
            TRY(reserve(out, before + head));
            out->size = entries;
            TRY(put_entries(out, features, count_of(batch.order), row));
            TRY(reserve(out, MOST_HEAD + FRAME_BYTES));

            uint8_t record_head[MOST_HEAD], *record = out->data + start + before;
            size_t length = out->size - entries;
            head = (size_t)(put_head(record_head, 1, length) - record_head);
            if (record + head != out->data + entries)
                memmove(record + head, out->data + entries, length);
            memcpy(record, record_head, head);
            if (batch.framed)
                write_frame(out->data + start, head + length);
            out->size = start + head + length + (batch.framed ? FRAME_BYTES : 0);
        }
        TRY(append_int(offsets, out->size));
    }
    return OK;
}

// Append a `Feature` for each of a group's names, after checking that its buffers hold all rows.
static Status add_features(Group group, size_t rows, Buffer *features) {
    Feature feature = {.group = group, .width = string_count(group.names)};
    feature.items = group.dtype == BYTES ? string_count(group.items)
                                         : group.items.data.size / (group.dtype == INT64 ? 8 : 4);
    size_t cells = group.lists.size ? string_count((Strings){.offsets = group.lists}) : feature.items;
    size_t bits = 8 * group.valid.size;
    if (group.dtype < BYTES || group.dtype > INT64 || !feature.width || rows > cells / feature.width)
        return OUT_OF_BOUNDS;
    if (bits && (group.first_bit > bits || rows * feature.width > bits - group.first_bit))
        return OUT_OF_BOUNDS;
    for (; feature.column < feature.width; feature.column++) {
        TRY(string_at(group.names, feature.column, &feature.name));
        feature.heads_size = 0;
        if (!group.lists.size && SHORT_HEADS + feature.name.size <= TEMPLATE) {
            uint8_t heads[TEMPLATE + SPARE];
            feature.heads_size = (size_t)(put_all_heads(heads, &feature, 0) - heads);
            memcpy(feature.heads, heads, feature.heads_size);
        }
        TRY(append(features, &feature, sizeof feature));
    }
    return OK;
}

// List the features in the order that they have in a record.
static Status order_features(Batch batch, Buffer *all, Buffer *ordered) {
    for (size_t group = 0; group < batch.group_count; group++)
        TRY(add_features(batch.groups[group], batch.kept.size, all));
    TRY(reserve(ordered, all->size));
    for (size_t position = 0; position < count_of(batch.order); position++) {
        size_t number = int_at(batch.order, position);
        if (number >= all->size / sizeof(Feature))
            return OUT_OF_BOUNDS;
        TRY(append(ordered, all->data + number * sizeof(Feature), sizeof(Feature)));
    }
    return OK;
}

// A little more than most batches need, so that the records are seldom moved to a larger buffer.
static size_t likely_size(Batch batch) {
    size_t rows = batch.kept.size, size = rows * (FRAME_BYTES + 4) + count_of(batch.order) * SHORT_ENTRY;
    for (const Group *group = batch.groups; group < batch.groups + batch.group_count; group++) {
        Strings items = group->items;
        Bytes used = items.data;
        if (string_count(items))
            slice(items.data, int_at(items.offsets, 0), int_at(items.offsets, string_count(items)), &used);
        size += rows * (group->names.data.size + SHORT_HEADS * string_count(group->names)) + used.size;
    }
    return size;
}

Status encode_records(Batch batch, Buffer *offsets, Buffer *data) {
    Buffer all = {0}, ordered = {0};
    Status status = order_features(batch, &all, &ordered);
    if (status == OK)
        status = reserve(data, likely_size(batch));
    if (status == OK)
        status = put_records(batch, (const Feature *)ordered.data, offsets, data);
    free(all.data);
    free(ordered.data);
    return status;
}
