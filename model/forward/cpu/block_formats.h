/* GGUF's block formats. Each says, in its own arrangement of bits, that
 *
 *     weight = scale * run_scale * code + minimum * run_minimum
 *
 * A block has one scale. Without a minimum, its codes count from the middle of their range, and
 * not from zero. Only the K formats have the factors for each run.
 */
#pragma once

#include <string.h>

#include "matrix.h"

#define LONG_BLOCK 256
#define SHORT_RUN 16

typedef struct {
    int bytes, inputs; /* Of one block in a file. */
    int run;           /* The inputs that share all factors. */
    int bits, has_minimum;
} BlockFormat;

static const BlockFormat BLOCK_FORMATS[] = {
    [Q8_0] = {.bytes = 34, .inputs = 32, .run = 32, .bits = 8},
    [Q4_0] = {.bytes = 18, .inputs = 32, .run = 32, .bits = 4},
    [Q4_1] = {.bytes = 20, .inputs = 32, .run = 32, .bits = 4, .has_minimum = 1},
    [Q5_0] = {.bytes = 22, .inputs = 32, .run = 32, .bits = 5},
    [Q5_1] = {.bytes = 24, .inputs = 32, .run = 32, .bits = 5, .has_minimum = 1},
    [Q4_K] = {.bytes = 144, .inputs = 256, .run = 32, .bits = 4, .has_minimum = 1},
    [Q5_K] = {.bytes = 176, .inputs = 256, .run = 32, .bits = 5, .has_minimum = 1},
    [Q6_K] = {.bytes = 210, .inputs = 256, .run = 16, .bits = 6},
};

/* Do `action` with `format` as a constant, so that each format gets code of its own. */
#define WITH_BLOCK_FORMAT(format, action, ...)                                                     \
    switch (format) {                                                                              \
    case Q8_0: action(Q8_0, __VA_ARGS__); break;                                                   \
    case Q4_0: action(Q4_0, __VA_ARGS__); break;                                                   \
    case Q4_1: action(Q4_1, __VA_ARGS__); break;                                                   \
    case Q5_0: action(Q5_0, __VA_ARGS__); break;                                                   \
    case Q5_1: action(Q5_1, __VA_ARGS__); break;                                                   \
    case Q4_K: action(Q4_K, __VA_ARGS__); break;                                                   \
    case Q5_K: action(Q5_K, __VA_ARGS__); break;                                                   \
    case Q6_K: action(Q6_K, __VA_ARGS__); break;                                                   \
    }

/* A block of any format, taken apart. The scale and the minimum are the bits of a float16. */
typedef struct {
    uint16_t scale, minimum;
    int8_t run_scales[LONG_BLOCK / SHORT_RUN], run_minimums[LONG_BLOCK / SHORT_RUN];
    uint8_t codes[LONG_BLOCK]; /* Signed if they have 8 bits. */
} Block;

INLINE uint16_t read_16_bits(const uint8_t *bytes) { return bytes[0] | bytes[1] << 8; }

/* `count` bytes hold as many codes in their low halves, and then as many in their high halves. */
INLINE void read_nibbles(const uint8_t *restrict bytes, int count, uint8_t *restrict codes) {
    for (int i = 0; i < count; i++) codes[i] = bytes[i] & 15, codes[count + i] = bytes[i] >> 4;
}

/* The scale, the minimum if there is one, 32 fifth bits if there are any, and the codes. */
INLINE void read_short_block(BlockFormat format, const uint8_t *restrict bytes, Block *restrict block) {
    block->scale = read_16_bits(bytes);
    if (format.has_minimum) block->minimum = read_16_bits(bytes + 2);
    const uint8_t *rest = bytes + (format.has_minimum ? 4 : 2);
    if (format.bits == 8) {
        memcpy(block->codes, rest, 32);
        return;
    }
    read_nibbles(bytes + format.bytes - 16, 16, block->codes);
    if (format.bits == 5)
        for (int byte = 0; byte < 4; byte++)
            UNROLLED for (int bit = 0; bit < 8; bit++) block->codes[8 * byte + bit] |= (rest[byte] >> bit & 1) << 4;
}

/* Q4_K and Q5_K: the scale, the negated minimum, 16 factors of 6 bits, any fifth bits, the codes. */
INLINE void read_long_block(BlockFormat format, const uint8_t *restrict bytes, Block *restrict block) {
    block->scale = read_16_bits(bytes);
    block->minimum = read_16_bits(bytes + 2) ^ 0x8000;
    const uint8_t *scales = bytes + 4, *minimums = bytes + 8, *later = bytes + 12, *fifths = bytes + 16;
    for (int run = 0; run < 4; run++) {
        block->run_scales[run] = scales[run] & 63;
        block->run_minimums[run] = minimums[run] & 63;
        block->run_scales[run + 4] = scales[run] >> 6 << 4 | (later[run] & 15);
        block->run_minimums[run + 4] = minimums[run] >> 6 << 4 | later[run] >> 4;
    }
    for (int part = 0; part < 4; part++) read_nibbles(bytes + format.bytes - 128 + 32 * part, 32, block->codes + 64 * part);
    if (format.bits == 5)
        UNROLLED for (int run = 0; run < 8; run++)
            for (int i = 0; i < 32; i++) block->codes[32 * run + i] |= (fifths[i] >> run & 1) << 4;
}

/* The codes' low four bits, their high two bits, 16 signed factors, and the scale. */
INLINE void read_q6_k_block(const uint8_t *restrict bytes, Block *restrict block) {
    for (int part = 0; part < 2; part++) {
        uint8_t *codes = block->codes + 128 * part;
        const uint8_t *highs = bytes + 128 + 32 * part;
        read_nibbles(bytes + 64 * part, 64, codes);
        UNROLLED for (int group = 0; group < 4; group++)
            for (int i = 0; i < 32; i++) codes[32 * group + i] |= (highs[i] >> 2 * group & 3) << 4;
    }
    memcpy(block->run_scales, bytes + 192, 16);
    block->scale = read_16_bits(bytes + 208);
}

INLINE void read_block(enum Format name, const uint8_t *bytes, Block *block) {
    if (name == Q6_K) read_q6_k_block(bytes, block);
    else if (BLOCK_FORMATS[name].inputs == LONG_BLOCK) read_long_block(BLOCK_FORMATS[name], bytes, block);
    else read_short_block(BLOCK_FORMATS[name], bytes, block);
}
