/* Dot products of a panel's codes with 32 rounded values. A lane holds a quad: four inputs' bytes. */
#pragma once

#include <string.h>

#include "matrix.h"

#define QUADS (GROUP / 4)
#define EACH_BYTE(value) ((value) * 0x01010101u)

typedef int8_t bvec __attribute__((vector_size(sizeof(uvec))));
/* A group's codes for one vector of outputs. They are signed, and centred on zero. */
typedef bvec Codes[QUADS];

/* x86 multiplies signed bytes only by unsigned ones, and Arm only by signed ones. */
#define LOWEST_VALUE (LANES > 4 ? 0 : -128)

INLINE uvec splat_quad(const uint8_t *x) {
    uint32_t quad;
    memcpy(&quad, x, sizeof quad);
    return quad + (uvec){0};
}

#if LANES == 4 || defined(__AVX512VNNI__) && LANES == 16 || defined(__AVXVNNI__) && LANES == 8

typedef struct {
    uint8_t whole[GROUP];
} Values;

INLINE void set_value(Values *values, int i, int value) { values->whole[i] = value; }

/* sums + the dot product of each lane's four values with its four codes. */
INLINE ivec add_quad(ivec sums, uvec x, bvec codes) {
#if LANES == 16
    return (ivec)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)x, (__m512i)codes);
#elif LANES == 8
    return (ivec)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)x, (__m256i)codes);
#elif defined(__ARM_FEATURE_DOTPROD)
    return vdotq_s32(sums, (int8x16_t)x, (int8x16_t)codes);
#elif defined(__aarch64__)
    int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)x), vget_low_s8((int8x16_t)codes));
    int16x8_t high = vmull_high_s8((int8x16_t)x, (int8x16_t)codes);
    return sums + vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high));
#else
    for (int shift = 0; shift < 32; shift += 8) sums += ((ivec)(x << shift) >> 24) * ((ivec)((uvec)codes << shift) >> 24);
    return sums;
#endif
}

/* Each output's dot product over the quads from `first` to `end`. */
INLINE void dot(int bits, int first, int end, const Codes *codes, const Values *x, ivec *sums) {
    (void)bits;
    FOR_PANEL(v) sums[v] = (ivec){0};
    UNROLLED for (int quad = first; quad < end; quad++)
        FOR_PANEL(v) sums[v] = add_quad(sums[v], splat_quad(x->whole + 4 * quad), codes[v][quad]);
}

INLINE ivec sum_of_codes(int bits, int first, int end, const Codes codes) {
    (void)bits;
    ivec sums = {0};
    UNROLLED for (int quad = first; quad < end; quad++) sums = add_quad(sums, EACH_BYTE(1) + (uvec){0}, codes[quad]);
    return sums;
}

#else /* Without VNNI, x86 multiplies bytes into sums of 16 bits, which must be widened in time. */

/* With 8-bit codes even one such sum could overflow, so those meet each half of a value apart. */
typedef struct {
    uint8_t whole[GROUP], halves[2][GROUP];
} Values;

INLINE void set_value(Values *values, int i, int value) {
    values->whole[i] = value;
    values->halves[0][i] = value & 15;
    values->halves[1][i] = value >> 4;
}

typedef int16_t pairs __attribute__((vector_size(sizeof(uvec))));

#if LANES == 16
INLINE pairs multiply_pairs(uvec x, bvec codes) { return (pairs)_mm512_maddubs_epi16((__m512i)x, (__m512i)codes); }
INLINE ivec widen(pairs sums, int16_t factor) { return (ivec)_mm512_madd_epi16((__m512i)sums, _mm512_set1_epi16(factor)); }
#else
INLINE pairs multiply_pairs(uvec x, bvec codes) { return (pairs)_mm256_maddubs_epi16((__m256i)x, (__m256i)codes); }
INLINE ivec widen(pairs sums, int16_t factor) { return (ivec)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(factor)); }
#endif

/* Keeps a sum in its order. A compiler would take all products first, and run out of registers. */
#define IN_ORDER(sum) __asm__("" : "+v"(sum))

INLINE void dot(int bits, int first, int end, const Codes *codes, const Values *x, ivec *sums) {
    int parts = bits == 8 ? 2 : 1, safe_quads = bits == 8 ? QUADS : 128 >> bits;
    pairs narrow[2][VECTORS] = {0};
    FOR_PANEL(v) sums[v] = (ivec){0};
    UNROLLED for (int quad = first; quad < end; quad++)
        UNROLLED for (int part = 0; part < parts; part++) {
            uvec values = splat_quad((bits == 8 ? x->halves[part] : x->whole) + 4 * quad);
            FOR_PANEL(v) {
                narrow[part][v] += multiply_pairs(values, codes[v][quad]);
                IN_ORDER(narrow[part][v]);
                if ((quad + 1) % safe_quads == 0) sums[v] += widen(narrow[part][v], 1 << 4 * part), narrow[part][v] = (pairs){0};
            }
        }
}

/* Codes are added as bytes for as long as they fit. */
INLINE ivec sum_of_codes(int bits, int first, int end, const Codes codes) {
    int safe_quads = least(256 >> bits, end - first);
    pairs sums = {0};
    bvec narrow = {0};
    UNROLLED for (int quad = first; quad < end; quad++) {
        narrow += codes[quad];
        if ((quad + 1) % safe_quads == 0) sums += multiply_pairs(EACH_BYTE(1) + (uvec){0}, narrow), narrow = (bvec){0};
    }
    return widen(sums, 1);
}

#endif
