// Serialise rows as tf.train.Example messages, byte for byte as records/encode.py does.

#include "kernel.h"
#include "protobuf.h"

enum {
    ENTRY_HEADS = 5,               // of the entry, the name, the Feature, the list and the item
    SHORT_HEADS = 2 * ENTRY_HEADS, // their bytes, if no length is over 127
    SPARE = ENTRY_HEADS * MOST_HEAD + SHORT_COPY, // room for an entry, besides its name and values
};

// One feature's place in its group.
typedef struct {
    Group group;
    size_t place, width, items;
    Bytes name;
} Feature;

// Write all of an entry that comes before the list's fields, which have `length` bytes.
static uint8_t *put_heads(uint8_t *to, const Feature *feature, size_t length) {
    size_t list = field_size(length);
    to = put_head(to, 1, field_size(feature->name.size) + field_size(list));
    to = copy_part(put_head(to, 1, feature->name.size), feature->name, feature->group.names.data);
    return put_head(put_head(to, 2, list), feature->group.dtype, length);
}

// The same, up to the bytes of a list's only field. Most entries are short, and so need no varint.
static inline uint8_t *put_all_heads(uint8_t *to, const Feature *feature, size_t length) {
    size_t name = feature->name.size, entry = SHORT_HEADS - 2 + name + length;
    if (entry > 127)
        return put_head(put_heads(to, feature, field_size(length)), 1, length);
    const uint64_t first = TAG(1, DELIMITED), second = TAG(2, DELIMITED);
    const uint64_t list = TAG(feature->group.dtype, DELIMITED);
    store64(to, first | entry << 8 | first << 16 | name << 24);
    to = copy_part(to + 4, feature->name, feature->group.names.data);
    store64(to, (second | 4 << 8 | list << 16 | 2 << 24 | first << 32) + length * 0x010001000100);
    return to + 6;
}

static inline Status put_value(Buffer *out, const Feature *feature, size_t item) {
    Strings items = feature->group.items;
    uint8_t *to;
    if (feature->group.dtype == BYTES) {
        Bytes value;
        TRY(string_at(items, item, &value));
        TRY(reserve(out, feature->name.size + value.size + SPARE));
        to = copy_part(put_all_heads(out->data + out->size, feature, value.size), value, items.data);
    } else if (feature->group.dtype == INT64) {
        uint64_t value = int_at(items.data, item);
        TRY(reserve(out, feature->name.size + SPARE));
        to = put_varint(put_all_heads(out->data + out->size, feature, varint_size(value)), value);
    } else {
        TRY(reserve(out, feature->name.size + SPARE));
        to = put_all_heads(out->data + out->size, feature, 4);
        memcpy(to, items.data.data + 4 * item, 4);
        to += 4;
    }
    out->size = (size_t)(to - out->data);
    return OK;
}

// The bytes that some items take in a list.
static Status measure_items(const Group *group, size_t first, size_t stop, size_t *length) {
    *length = group->dtype == FLOAT32 ? 4 * (stop - first) : 0;
    for (size_t item = first; group->dtype == INT64 && item < stop; item++)
        *length += varint_size(int_at(group->items.data, item));
    for (size_t item = first; group->dtype == BYTES && item < stop; item++) {
        Bytes value;
        TRY(string_at(group->items, item, &value));
        *length += field_size(value.size);
    }
    return OK;
}

static Status put_items(Buffer *out, const Group *group, size_t first, size_t stop) {
    Strings items = group->items;
    if (group->dtype == FLOAT32)
        return append(out, items.data.data + 4 * first, 4 * (stop - first));
    uint8_t *to;
    if (group->dtype == INT64) {
        TRY(reserve(out, MOST_VARINT * (stop - first)));
        to = out->data + out->size;
        for (size_t item = first; item < stop; item++)
            to = put_varint(to, int_at(items.data, item));
        out->size = (size_t)(to - out->data);
        return OK;
    }
    for (size_t item = first; item < stop; item++) {
        Bytes value;
        TRY(string_at(items, item, &value));
        TRY(reserve(out, value.size + SPARE));
        to = copy_part(put_head(out->data + out->size, 1, value.size), value, items.data);
        out->size = (size_t)(to - out->data);
    }
    return OK;
}

static Status put_list(Buffer *out, const Feature *feature, size_t cell) {
    const Group *group = &feature->group;
    size_t first = int_at(group->lists, cell), stop = int_at(group->lists, cell + 1), length;
    if (first > stop || stop > feature->items)
        return OUT_OF_BOUNDS;
    TRY(measure_items(group, first, stop, &length));
    TRY(reserve(out, feature->name.size + SPARE));
    // Byte strings bring a head each, and protobuf writes no field for an empty list.
    bool is_packed = group->dtype != BYTES && length;
    uint8_t *to = (is_packed ? put_all_heads : put_heads)(out->data + out->size, feature, length);
    out->size = (size_t)(to - out->data);
    return put_items(out, group, first, stop);
}

static inline Status put_entries(Buffer *out, const Feature *features, size_t count, size_t row) {
    for (const Feature *feature = features; feature < features + count; feature++) {
        const Group *group = &feature->group;
        size_t cell = row * feature->width + feature->place, bit = group->first_bit + cell;
        if (!group->valid.size || group->valid.data[bit / 8] >> bit % 8 & 1)
            TRY(group->lists.size ? put_list(out, feature, cell) : put_value(out, feature, cell));
    }
    return OK;
}

static Status put_records(Batch batch, const Feature *features, Buffer *offsets, Buffer *out) {
    // A record's own head depends on its size. It gets the room that the one before needed, and if that
    // was wrong, the entries move.
    size_t head = 2, before = batch.framed ? FRAME_HEAD : 0;
    TRY(append_int(offsets, 0));
    for (size_t row = 0; row < batch.kept.size; row++) {
        if (batch.kept.data[row]) {
            size_t start = out->size, entries = start + before + head;
            TRY(reserve(out, before + head));
            out->size = entries;
            TRY(put_entries(out, features, count_of(batch.order), row));
            TRY(reserve(out, MOST_HEAD + FRAME_BYTES));

            uint8_t own_head[MOST_HEAD], *record = out->data + start + before;
            size_t length = out->size - entries;
            head = (size_t)(put_head(own_head, 1, length) - own_head);
            if (record + head != out->data + entries)
                memmove(record + head, out->data + entries, length);
            memcpy(record, own_head, head);
            if (batch.framed)
                write_frame(out->data + start, head + length);
            out->size = start + head + length + (batch.framed ? FRAME_BYTES : 0);
        }
        TRY(append_int(offsets, out->size));
    }
    return OK;
}

// Append a `Feature` for each of a group's names, once its buffers are seen to have all rows.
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
    for (; feature.place < feature.width; feature.place++) {
        TRY(string_at(group.names, feature.place, &feature.name));
        TRY(append(features, &feature, sizeof feature));
    }
    return OK;
}

// List the features as they stand in a record.
static Status order_features(Batch batch, Buffer *all, Buffer *ordered) {
    for (size_t group = 0; group < batch.group_count; group++)
        TRY(add_features(batch.groups[group], batch.kept.size, all));
    TRY(reserve(ordered, all->size));
    for (size_t place = 0; place < count_of(batch.order); place++) {
        size_t number = int_at(batch.order, place);
        if (number >= all->size / sizeof(Feature))
            return OUT_OF_BOUNDS;
        TRY(append(ordered, all->data + number * sizeof(Feature), sizeof(Feature)));
    }
    return OK;
}

// A little more than most batches need, so that the records are seldom moved to a larger buffer.
static size_t likely_size(Batch batch) {
    size_t rows = batch.kept.size, size = rows * (FRAME_BYTES + 4);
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
