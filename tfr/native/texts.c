// Find texts among millions, in a hash table with linear probing.
//
// An empty slot is 0. Any other has the low 32 bits of a text's hash in its high half, and the text's index
// plus one in its low half. A large table misses the cache at every step, so each step is prefetched for a
// whole run of texts, and the misses overlap.

#include "kernel.h"

enum { STEP = 256 };

static const uint64_t NOWHERE = UINT64_MAX; // -1 as an int64

INLINE uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 32;
}

INLINE uint64_t hash_of(Bytes text) {
    uint64_t hash = mix(0, text.size), last = 0;
    for (size_t at = 0; at + 8 < text.size; at += 8)
        hash = mix(hash, load64(text.data + at));
    if (text.size >= 8)
        last = load64(text.data + text.size - 8);
    for (size_t at = 0; text.size < 8 && at < text.size; at++)
        last = last << 8 | text.data[at];
    return mix(mix(hash, last), 0);
}

INLINE size_t first_slot(uint64_t hash, Bytes slots) {
    return (hash >> 32) * count_of(slots) >> 32;
}

INLINE size_t number_in(uint64_t slot) {
    return (size_t)(uint32_t)slot - 1;
}

// Find the slot that holds a text, or else the empty slot where it belongs.
INLINE Status probe(Strings entries, Bytes slots, Bytes text, uint64_t hash, size_t *position) {
    size_t at = first_slot(hash, slots);
    for (size_t tries = count_of(slots); tries; tries--, at = at + 1 < count_of(slots) ? at + 1 : 0) {
        uint64_t slot = int_at(slots, *position = at);
        Bytes entry;
        if (!slot)
            return OK;
        if (slot >> 32 != (uint32_t)hash)
            continue;
        if (number_in(slot) >= string_count(entries))
            return OUT_OF_BOUNDS;
        TRY(string_at(entries, number_in(slot), &entry));
        if (entry.size == text.size && !memcmp(entry.data, text.data, text.size))
            return OK;
    }
    return OUT_OF_BOUNDS;
}

// Hash a run of texts, and prefetch the slots and the entries that they will most likely be compared with.
static Status prepare(Strings entries, Bytes slots, const Bytes *texts, size_t count, uint64_t *hashes) {
    size_t numbers[STEP], found = 0;
    for (size_t index = 0; index < count; index++) {
        hashes[index] = hash_of(texts[index]);
        __builtin_prefetch(slots.data + 8 * first_slot(hashes[index], slots));
    }
    for (size_t index = 0; index < count; index++) {
        size_t at = first_slot(hashes[index], slots);
        uint64_t slot = int_at(slots, at);
        while (slot && slot >> 32 != (uint32_t)hashes[index] && ++at < count_of(slots))
            slot = int_at(slots, at);
        if (slot >> 32 == (uint32_t)hashes[index] && number_in(slot) < string_count(entries))
            __builtin_prefetch(entries.offsets.data + 8 * (numbers[found++] = number_in(slot)));
    }
    for (size_t index = 0; index < found; index++) {
        Bytes entry;
        TRY(string_at(entries, numbers[index], &entry));
        __builtin_prefetch(entry.data);
    }
    return OK;
}

// Look up all texts. If `writable` is set, it is the memory of `slots`, and missing texts are added.
static Status look_up(Strings entries, Bytes slots, uint8_t *writable, Strings texts, Buffer *numbers) {
    if (!count_of(slots) || count_of(slots) > UINT32_MAX)
        return OUT_OF_BOUNDS;
    TRY(reserve(numbers, 8 * string_count(texts)));
    for (size_t first = 0; first < string_count(texts); first += STEP) {
        size_t count = string_count(texts) - first < STEP ? string_count(texts) - first : STEP, position;
        Bytes run[STEP];
        uint64_t hashes[STEP];
        for (size_t index = 0; index < count; index++)
            TRY(string_at(texts, first + index, &run[index]));
        TRY(prepare(entries, slots, run, count, hashes));
        for (size_t index = 0; index < count; index++) {
            TRY(probe(entries, slots, run[index], hashes[index], &position));
            if (writable && !int_at(slots, position))
                store64(writable + 8 * position, hashes[index] << 32 | (first + index + 1));
            TRY(append_int(numbers, int_at(slots, position) ? number_in(int_at(slots, position)) : NOWHERE));
        }
    }
    return OK;
}

Status index_texts(Strings entries, Buffer *slots, Buffer *firsts) {
    size_t size = 8 * (3 * string_count(entries) + 1);
    TRY(reserve(slots, size));
    memset(slots->data, 0, slots->size = size);
    return look_up(entries, contents(*slots), slots->data, entries, firsts);
}

Status find_texts(Strings entries, Bytes slots, Strings texts, Buffer *numbers) {
    return look_up(entries, slots, NULL, texts, numbers);
}
