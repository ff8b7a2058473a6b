// CRC32C, with the processor's CRC instruction if it has one.
//
// Only one function is compiled for that instruction, so the library runs on any processor of its family.

#include "kernel.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <nmmintrin.h>

#define WITH_INSTRUCTION __attribute__((target("sse4.2")))
#define ADD_WORD(crc, word) crc = _mm_crc32_u64(crc, word)
#define ADD_BYTE(crc, byte) crc = _mm_crc32_u8((uint32_t)crc, byte)

static bool has_instruction(void) {
    unsigned a, b, c, d;
    return __get_cpuid(1, &a, &b, &c, &d) && c & bit_SSE4_2;
}

#elif defined(__aarch64__) && (defined(__linux__) || defined(__APPLE__))
// In assembly, since compilers disagree on how one function may use these intrinsics.
#define WITH_INSTRUCTION
#define ADD_WORD(crc, word) __asm__(".arch_extension crc\ncrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word))
#define ADD_BYTE(crc, byte) __asm__(".arch_extension crc\ncrc32cb %w0, %w0, %w1" : "+r"(crc) : "r"(byte))

#ifdef __linux__
#include <sys/auxv.h>

static bool has_instruction(void) {
    return getauxval(AT_HWCAP) & HWCAP_CRC32;
}
#else
static bool has_instruction(void) {
    return true; // all of Apple's processors do
}
#endif
#endif

#ifdef WITH_INSTRUCTION
WITH_INSTRUCTION static uint32_t crc32c_in_hardware(Bytes bytes) {
    uint64_t crc = UINT32_MAX;
    size_t at = 0;
    for (; at + 8 <= bytes.size; at += 8)
        ADD_WORD(crc, load64(bytes.data + at));
    for (; at < bytes.size; at++)
        ADD_BYTE(crc, bytes.data[at]);
    return ~(uint32_t)crc;
}
#endif

static uint32_t tables[8][256]; // [n][byte]: what a byte adds to the CRC when n more follow it
static uint32_t (*chosen)(Bytes) = crc32c_in_software;

void choose_crc32c(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int later = 0; later < 8; later++) {
            for (int bit = 0; bit < 8; bit++)
                crc = crc >> 1 ^ (crc & 1 ? 0x82F63B78 : 0);
            tables[later][byte] = crc;
        }
    }
#ifdef WITH_INSTRUCTION
    if (has_instruction())
        chosen = crc32c_in_hardware;
#endif
}

uint32_t crc32c(Bytes bytes) {
    return chosen(bytes);
}

uint32_t crc32c_in_software(Bytes bytes) {
    uint32_t crc = UINT32_MAX;
    size_t at = 0;
    for (; at + 8 <= bytes.size; at += 8) {
        uint64_t word = load64(bytes.data + at) ^ crc;
        crc = 0;
        for (int byte = 0; byte < 8; byte++)
            crc ^= tables[7 - byte][word >> 8 * byte & 0xFF];
    }
    for (; at < bytes.size; at++)
        crc = crc >> 8 ^ tables[0][(crc ^ bytes.data[at]) & 0xFF];
    return ~crc;
}
