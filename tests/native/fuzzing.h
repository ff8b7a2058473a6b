// What the fuzz targets share. `make fuzz` builds and runs them.
#ifndef TFR_FUZZING_H
#define TFR_FUZZING_H

#include "kernel.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerInitialize(int *count, char ***arguments);

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    choose_crc32c();
    return 0;
}

// All memory of one input, which `free_all` frees at its end.
static Buffer buffers[256];
static size_t buffers_used;

static Buffer *new_buffer(void) {
    assert(buffers_used < sizeof buffers / sizeof *buffers);
    return &buffers[buffers_used++];
}

static int free_all(void) {
    for (; buffers_used; buffers[buffers_used] = (Buffer){0})
        free(buffers[--buffers_used].data);
    return 0;
}

// A copy with no spare room, so that the sanitizer sees a read of even one byte too many.
static Bytes exact(Bytes bytes) {
    Buffer *copy = new_buffer();
    *copy = (Buffer){malloc(bytes.size), bytes.size, bytes.size};
    if (bytes.size)
        memcpy(copy->data, bytes.data, bytes.size);
    return contents(*copy);
}

static Bytes result(const Buffer *buffer) {
    return exact(contents(*buffer));
}

static uint8_t next(Bytes *input) {
    Bytes taken;
    return take_bytes(input, 1, &taken) ? *taken.data : 0;
}

// An array of int64s as the input chooses them: mostly small, but also negative or huge.
static Bytes any_integers(Bytes *input) {
    Buffer *array = new_buffer();
    for (unsigned left = next(input) % 16; left; left--) {
        uint64_t byte = next(input);
        append_int(array, byte < 240 ? byte : byte < 248 ? byte - 248 : UINT64_C(1) << (byte - 192));
    }
    return result(array);
}

#endif
