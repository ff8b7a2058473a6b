// The decoder on any bytes, and the encoder on any buffers. What is encoded must decode to the same values.

#include "fuzzing.h"

static bool same(Buffer one, Buffer other) {
    return one.size == other.size && (!one.size || !memcmp(one.data, other.data, one.size));
}

// The offsets of all of a column's lists, the singles too.
static Buffer lists_of(const Column *column) {
    Buffer lists = {0};
    for (size_t row = 0; row <= column->singles; row++)
        append_int(&lists, row);
    if (column->ends.size)
        append(&lists, column->ends.data, column->ends.size);
    return lists;
}

// Encode a column's lists again, and expect them back.
static void check_round_trip(const Column *column) {
    size_t rows = column->singles + column->rows.size / 8;
    assert(column->ends.size == column->rows.size);
    if (!rows)
        return;
    Buffer lists = lists_of(column);
    Buffer kept = {malloc(rows), rows, rows}, offsets = {0}, data = {0}, columns = {0}, fallback = {0};
    memset(kept.data, 1, rows);
    uint64_t name_offsets[] = {0, column->name.size};
    Strings items = {contents(column->item_offsets), contents(column->items)};
    items.data.data = items.data.data ? items.data.data : kept.data;
    Strings names = {{(const uint8_t *)name_offsets, 16}, column->name};
    Group group = {.names = names, .dtype = column->dtype, .lists = contents(lists), .items = items};
    Batch batch = {&group, 1, {(const uint8_t *)name_offsets, 8}, contents(kept), true};
    assert(encode_records(batch, &offsets, &data) == OK);
    assert(decode_records((Strings){contents(offsets), contents(data)}, &columns, &fallback) == OK &&
           !fallback.size);
    const Column *again = (const Column *)columns.data;
    Buffer lists_again = lists_of(again);
    assert(again->dtype == column->dtype && same(lists_again, lists));
    assert(same(again->item_offsets, column->item_offsets) && same(again->items, column->items));
    free_columns(&columns);
    free(kept.data), free(offsets.data), free(data.data), free(lists.data), free(lists_again.data);
}

static void decode(Strings frames) {
    Buffer columns = {0};
    if (decode_records(frames, &columns, new_buffer()) == OK)
        for (size_t number = 0; number < columns.size / sizeof(Column); number++)
            check_round_trip((const Column *)columns.data + number);
    free_columns(&columns);
}

static void decode_shard(Bytes shard, bool is_sound) {
    Buffer *offsets = new_buffer();
    assert(find_frames(shard, offsets) == OK);
    assert(!is_sound || load64(end_of(offsets) - 8) == shard.size);
    decode((Strings){result(offsets), shard});
}

// Frame the input first, since a fuzzer can't guess checksums. Two bytes 0xFE end a record.
static void decode_as_records(Bytes input) {
    Buffer *ends = new_buffer(), *records = new_buffer(), *frames = new_buffer();
    append_int(ends, 0);
    reserve(records, 0);
    for (size_t at = 0; at < input.size; at++) {
        if (input.size - at >= 2 && input.data[at] == 0xFE && input.data[at + 1] == 0xFE)
            append_int(ends, records->size), at++;
        else
            append(records, input.data + at, 1);
    }
    append_int(ends, records->size);
    assert(frame_records((Strings){result(ends), result(records)}, new_buffer(), frames) == OK);
    decode_shard(result(frames), true);
}

// Call each function with offsets that may be wrong in any way.
static void misuse(Bytes input) {
    Group groups[2];
    for (Group *group = groups; group < groups + 2; group++) {
        group->names.offsets = any_integers(&input);
        group->dtype = (Dtype)(next(&input) % 4);
        group->valid = any_integers(&input);
        group->first_bit = next(&input);
        group->lists = any_integers(&input);
        group->items.offsets = any_integers(&input);
    }
    Bytes order = any_integers(&input), kept = any_integers(&input), data = exact(input);
    groups[0].names.data = groups[1].names.data = groups[0].items.data = groups[1].items.data = data;
    kept.size /= 8;
    Buffer *records = new_buffer();
    if (encode_records((Batch){groups, 1 + data.size % 2, order, kept, true}, new_buffer(), records) == OK)
        decode_shard(result(records), true);
    frame_records(groups[0].items, new_buffer(), new_buffer());
    take_strings((Strings[]){groups[0].items, groups[1].items}, 2, order, new_buffer(), new_buffer());
    decode(groups[0].items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Bytes input = {data, size};
    uint8_t way = next(&input) % 3;
    assert(crc32c(input) == crc32c_in_software(input));
    if (way == 0)
        decode_as_records(input);
    else if (way == 1)
        decode_shard(exact(input), false);
    else
        misuse(input);
    return free_all();
}
