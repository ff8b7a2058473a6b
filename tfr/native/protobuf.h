// The parts of protobuf's wire format that tf.train.Example needs.
//
//     Example   1: Features
//     Features  1: an entry for each feature
//     entry     1: its name, 2: Feature
//     Feature   the number of its `Dtype`: a list
//     list      1: each byte string, or all numbers packed together
//
// Each of those fields is a *head* (a tag and a length), and then that many bytes.
#ifndef TFR_PROTOBUF_H
#define TFR_PROTOBUF_H

#include "bytes.h"

enum { VARINT = 0, DELIMITED = 2, FIXED32 = 5 }; // wire types
enum { MOST_VARINT = 10, MOST_HEAD = 1 + MOST_VARINT };

#define TAG(field, wire_type) ((uint8_t)((field) << 3 | (wire_type)))

static inline size_t varint_size(uint64_t value) {
    return (size_t)((63 - __builtin_clzll(value | 1)) * 9 + 73) / 64; // a byte for each seven bits
}

// The bytes of a field with its head.
static inline size_t field_size(size_t length) {
    return 1 + varint_size(length) + length;
}

// Write a varint where there is room for the longest, and return its end. Sizes vary at random in most
// columns, so only one branch depends on them.
INLINE uint8_t *put_varint(uint8_t *to, uint64_t value) {
    if (value < 1 << 14) {
        size_t is_long = value >= 0x80;
        to[0] = (uint8_t)(value | is_long << 7);
        to[1] = (uint8_t)(value >> 7);
        return to + 1 + is_long;
    }
    size_t size = varint_size(value);
    uint64_t word = (value & 0x000000000FFFFFFF) | (value & 0x00FFFFFFF0000000) << 4;
    word = (word & 0x00003FFF00003FFF) | (word & 0x0FFFC0000FFFC000) << 2;
    word = (word & 0x007F007F007F007F) | (word & 0x3F803F803F803F80) << 1;
    store64(to, word | 0x8080808080808080);
    to[8] = (uint8_t)(value >> 56); // its top bit is set only if a tenth byte follows
    to[9] = 1;
    to[size - 1] = (uint8_t)(value >> 7 * (size - 1));
    return to + size;
}

static inline uint8_t *put_head(uint8_t *to, unsigned field, size_t length) {
    *to = TAG(field, DELIMITED);
    return put_varint(to + 1, length);
}

INLINE bool take_varint(Bytes *rest, size_t most_bytes, uint64_t *value) {
    Bytes taken;
    if (rest->size && *rest->data < 0x80) {
        *value = *rest->data;
        return take_bytes(rest, 1, &taken);
    }
    *value = 0;
    for (size_t at = 0; at < rest->size && at < most_bytes; at++) {
        uint8_t byte = rest->data[at];
        *value |= (uint64_t)(byte & 0x7F) << 7 * at;
        if (byte < 0x80)
            return (at < 9 || byte <= 1) && take_bytes(rest, at + 1, &taken);
    }
    return false;
}

INLINE bool take_field(Bytes *rest, unsigned field, Bytes *content) {
    uint64_t length;
    return take_byte(rest, TAG(field, DELIMITED)) && take_varint(rest, 5, &length) &&
           take_bytes(rest, length, content);
}

#endif
