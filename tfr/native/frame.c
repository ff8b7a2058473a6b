// TFRecord framing: length, CRC of the length, the record, CRC of the record.

#include "kernel.h"

static const uint64_t MOST_RECORD_BYTES = UINT64_C(2) << 30; // protobuf's own limit

static uint32_t masked_crc(const uint8_t *data, size_t size) {
    uint32_t crc = crc32c((Bytes){data, size});
    return (crc >> 15 | crc << 17) + 0xA282EAD8;
}

static void append_crc(uint8_t *data, size_t size) {
    uint32_t crc = masked_crc(data, size);
    memcpy(data + size, &crc, sizeof crc);
}

static bool crc_follows(const uint8_t *data, size_t size) {
    return load32(data + size) == masked_crc(data, size);
}

void write_frame(uint8_t *frame, size_t size) {
    store64(frame, size);
    append_crc(frame, 8);
    append_crc(frame + FRAME_HEAD, size);
}

Status frame_records(Strings records, Buffer *offsets, Buffer *data) {
    TRY(append_int(offsets, 0));
    for (size_t row = 0; row < string_count(records); row++) {
        Bytes record;
        TRY(string_at(records, row, &record));
        TRY(reserve(data, record.size + FRAME_BYTES));
        memcpy(end_of(data) + FRAME_HEAD, record.data, record.size);
        write_frame(end_of(data), record.size);
        data->size += record.size + FRAME_BYTES;
        TRY(append_int(offsets, data->size));
    }
    return OK;
}

Status find_frames(Bytes data, Buffer *offsets) {
    for (size_t at = 0;;) {
        TRY(append_int(offsets, at));
        if (data.size - at < FRAME_BYTES)
            return OK;
        const uint8_t *frame = data.data + at;
        size_t size = load64(frame);
        bool is_whole = size <= MOST_RECORD_BYTES && size <= data.size - at - FRAME_BYTES;
        if (!is_whole || !crc_follows(frame, 8) || !crc_follows(frame + FRAME_HEAD, size))
            return OK;
        at += size + FRAME_BYTES;
    }
}
