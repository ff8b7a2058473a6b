// Find texts among millions, in a hash table with linear probing.
//
// A slot is 0, or the low half of a text's hash above its number plus one. A large table misses the cache at
// every step, so each step is first asked for a whole run of texts, and the misses overlap.

#include "kernel.h"

enum { STEP = 256 };

static const uint64_t NOWHERE = UINT64_MAX; // -1 as an int64

INLINE uint64_t stir(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 32;
}

INLINE uint64_t hash_of(Bytes text) {
    uint64_t hash = stir(0, text.size), last = 0;
    for (size_t at = 0; at + 8 < text.size; at += 8)
        hash = stir(hash, load64(text.data + at));
    if (text.size >= 8)
        last = load64(text.data + text.size - 8);
    for (size_t at = 0; text.size < 8 && at < text.size; at++)
        last = last << 8 | text.data[at];
    return stir(stir(hash, last), 0);
}

INLINE size_t home_of(uint64_t hash, Bytes slots) {
    return (hash >> 32) * count_of(slots) >> 32;
}

INLINE size_t number_in(uint64_t slot) {
    return (size_t)(uint32_t)slot - 1;
}

// Find the slot that holds a text, or else the empty one that would.
INLINE Status probe(Strings entries, Bytes slots, Bytes text, uint64_t hash, size_t *place) {
    size_t at = home_of(hash, slots);
    for (size_t tries = count_of(slots); tries; tries--, at = at + 1 < count_of(slots) ? at + 1 : 0) {
        uint64_t slot = int_at(slots, *place = at);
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

// Hash a run of texts, and fetch the slots and the entries that they will most likely be compared with.
static Status prepare(Strings entries, Bytes slots, const Bytes *texts, size_t count, uint64_t *hashes) {
    size_t numbers[STEP], found = 0;
    for (size_t own = 0; own < count; own++) {
        hashes[own] = hash_of(texts[own]);
        __builtin_prefetch(slots.data + 8 * home_of(hashes[own], slots));
    }
    for (size_t own = 0; own < count; own++) {
        size_t at = home_of(hashes[own], slots);
        uint64_t slot = int_at(slots, at);
        while (slot && slot >> 32 != (uint32_t)hashes[own] && ++at < count_of(slots))
            slot = int_at(slots, at);
        if (slot >> 32 == (uint32_t)hashes[own] && number_in(slot) < string_count(entries))
            __builtin_prefetch(entries.offsets.data + 8 * (numbers[found++] = number_in(slot)));
    }
    for (size_t own = 0; own < found; own++) {
        Bytes entry;
        TRY(string_at(entries, numbers[own], &entry));
        __builtin_prefetch(entry.data);
    }
    return OK;
}

// Look all texts up. With `filling`, which is the memory of `slots`, add each that is not there.
static Status look_up(Strings entries, Bytes slots, uint8_t *filling, Strings texts, Buffer *numbers) {
    if (!count_of(slots) || count_of(slots) > UINT32_MAX)
        return OUT_OF_BOUNDS;
    TRY(reserve(numbers, 8 * string_count(texts)));
    for (size_t first = 0; first < string_count(texts); first += STEP) {
        size_t count = string_count(texts) - first < STEP ? string_count(texts) - first : STEP, place;
        Bytes run[STEP];
        uint64_t hashes[STEP];
        for (size_t own = 0; own < count; own++)
            TRY(string_at(texts, first + own, &run[own]));
        TRY(prepare(entries, slots, run, count, hashes));
        for (size_t own = 0; own < count; own++) {
            TRY(probe(entries, slots, run[own], hashes[own], &place));
            if (filling && !int_at(slots, place))
                store64(filling + 8 * place, hashes[own] << 32 | (first + own + 1));
            TRY(append_int(numbers, int_at(slots, place) ? number_in(int_at(slots, place)) : NOWHERE));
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
