// The memory that the kernel reads and writes.
//
// Input may come from anywhere. So it is not assumed to be aligned, and each offset in it is checked as it
// is read.
#ifndef TFR_BYTES_H
#define TFR_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || UINTPTR_MAX != UINT64_MAX
#error "The kernel is for 64-bit, little-endian machines."
#endif

typedef enum {
    OK,
    NO_MEMORY,
    OUT_OF_BOUNDS, // an offset or a count among the arguments is wrong
    FALLBACK,      // leave this row or record to Python; never the result of a whole call
} Status;

// Return from the calling function unless a step gives OK.
#define TRY(step)                                                                                            \
    do {                                                                                                     \
        Status status_ = (step);                                                                             \
        if (status_ != OK)                                                                                   \
            return status_;                                                                                  \
    } while (0)

// For the steps that run for each cell, where a call would cost as much as the work.
#define INLINE static inline __attribute__((always_inline))

// Borrowed memory: text, or an array of numbers.
typedef struct {
    const uint8_t *data;
    size_t size;
} Bytes;

// Borrowed memory that a function changes.
typedef struct {
    uint8_t *data;
    size_t size;
} Writable;

// Byte strings as in Arrow's large_binary: string i runs from the int64 `offsets[i]` to `offsets[i + 1]`.
typedef struct {
    Bytes offsets, data;
} Strings;

// Memory that grows. It starts as {0}, and its owner frees `data`, also after a failure.
typedef struct {
    uint8_t *data;
    size_t size, capacity;
} Buffer;

enum { SHORT_COPY = 32 }; // bytes; a copy of a fixed size needs neither a call nor a branch

static inline uint64_t load64(const uint8_t *at) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

static inline uint32_t load32(const uint8_t *at) {
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

static inline void store64(uint8_t *at, uint64_t word) {
    memcpy(at, &word, sizeof word);
}

// The number of int64s in an array.
static inline size_t count_of(Bytes array) {
    return array.size / 8;
}

// Read an int64. `index` is not checked. A negative value becomes huge, and so fails any bounds check.
static inline size_t int_at(Bytes array, size_t index) {
    return load64(array.data + 8 * index);
}

static inline Status slice(Bytes whole, size_t start, size_t end, Bytes *part) {
    if (start > end || end > whole.size)
        return OUT_OF_BOUNDS;
    *part = (Bytes){whole.data + start, end - start};
    return OK;
}

// Take bytes from the front of `rest`. Every `take_` function returns false if it doesn't find what it wants.
INLINE bool take_bytes(Bytes *rest, size_t size, Bytes *taken) {
    if (size > rest->size)
        return false;
    *taken = (Bytes){rest->data, size};
    *rest = (Bytes){rest->data + size, rest->size - size};
    return true;
}

INLINE bool take_byte(Bytes *rest, uint8_t byte) {
    Bytes taken;
    return rest->size && *rest->data == byte && take_bytes(rest, 1, &taken);
}

static inline size_t string_count(Strings strings) {
    return count_of(strings.offsets) ? count_of(strings.offsets) - 1 : 0;
}

// Get one string. Its offsets are checked, but `index` is not.
static inline Status string_at(Strings strings, size_t index, Bytes *string) {
    return slice(strings.data, int_at(strings.offsets, index), int_at(strings.offsets, index + 1), string);
}

static inline Bytes contents(Buffer buffer) {
    return (Bytes){buffer.data, buffer.size};
}

static inline uint8_t *end_of(const Buffer *buffer) {
    return buffer->data + buffer->size;
}

static inline void set_end(Buffer *buffer, const uint8_t *end) {
    buffer->size = (size_t)(end - buffer->data);
}

static __attribute__((noinline, unused)) Status grow(Buffer *buffer, size_t more) {
    if (more > SIZE_MAX / 4)
        return NO_MEMORY;
    size_t capacity = buffer->size + (more > buffer->size ? more : buffer->size) + 1;
    uint8_t *data = realloc(buffer->data, capacity);
    if (!data)
        return NO_MEMORY;
    buffer->data = data;
    buffer->capacity = capacity;
    return OK;
}

// Make room for `more` bytes after the buffer's contents. Its `data` is then never NULL.
INLINE Status reserve(Buffer *buffer, size_t more) {
    return more < buffer->capacity - buffer->size ? OK : grow(buffer, more);
}

INLINE Status append(Buffer *buffer, const void *data, size_t size) {
    TRY(reserve(buffer, size));
    uint8_t *to = end_of(buffer);
    buffer->size += size;
    memcpy(to, data, size);
    return OK;
}

INLINE Status append_int(Buffer *buffer, uint64_t value) {
    return append(buffer, &value, sizeof value);
}

// Copy a part of `whole` into memory with SHORT_COPY bytes to spare. Return the end of the copy.
static inline uint8_t *copy_part(uint8_t *to, Bytes part, Bytes whole) {
    if (part.size <= SHORT_COPY && whole.data + whole.size - part.data >= SHORT_COPY)
        memcpy(to, part.data, SHORT_COPY);
    else
        memcpy(to, part.data, part.size);
    return to + part.size;
}

#endif
