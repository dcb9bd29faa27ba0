/* Vectors of bytes, and their dot products. A lane holds a quad: the codes of four inputs. */
#pragma once

#include <string.h>

#include "simd.h"

/* x86 multiplies unsigned bytes by signed ones, so there an 8-bit weight is stored as 128 more. */
#if LANES > 4
typedef uint8_t code;
#define BYTE_ZERO 128
#else
typedef int8_t code;
#define BYTE_ZERO 0
#endif

#define EACH_BYTE(value) ((value) * 0x01010101u)

INLINE ivec splat_quad(const int8_t *x) {
    int32_t quad;
    memcpy(&quad, x, sizeof quad);
    return quad + (ivec){0};
}

#if LANES == 4 || defined(__AVX512VNNI__) && LANES == 16 || defined(__AVXVNNI__) && LANES == 8

/* sums + the dot product of each lane's four codes with its four values. */
INLINE ivec add_quad(ivec sums, uvec codes, ivec x) {
#if LANES == 16
    return (ivec)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)codes, (__m512i)x);
#elif LANES == 8
    return (ivec)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)codes, (__m256i)x);
#elif defined(__ARM_FEATURE_DOTPROD)
    return vdotq_s32(sums, (int8x16_t)codes, (int8x16_t)x);
#elif defined(__aarch64__)
    int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)codes), vget_low_s8((int8x16_t)x));
    int16x8_t high = vmull_high_s8((int8x16_t)codes, (int8x16_t)x);
    return sums + vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high));
#else
    for (int shift = 0; shift < 32; shift += 8) sums += ((ivec)(codes << shift) >> 24) * ((ivec)((uvec)x << shift) >> 24);
    return sums;
#endif
}

/* For each lane, the dot product of its `quads` quads of codes with the values at `x`. */
INLINE ivec dot(int bits, int quads, const uvec *codes, const int8_t *x) {
    (void)bits;
    ivec sums = {0};
    UNROLLED for (int quad = 0; quad < quads; quad++) sums = add_quad(sums, codes[quad], splat_quad(x + 4 * quad));
    return sums;
}

#else /* Without VNNI, x86 multiplies bytes into sums of 16 bits, which must be widened in time. */

typedef int16_t pairs __attribute__((vector_size(sizeof(ivec))));

#if LANES == 16
INLINE pairs multiply_pairs(uvec codes, ivec x) { return (pairs)_mm512_maddubs_epi16((__m512i)codes, (__m512i)x); }
INLINE ivec widen(pairs sums, int16_t factor) { return (ivec)_mm512_madd_epi16((__m512i)sums, _mm512_set1_epi16(factor)); }
#else
INLINE pairs multiply_pairs(uvec codes, ivec x) { return (pairs)_mm256_maddubs_epi16((__m256i)codes, (__m256i)x); }
INLINE ivec widen(pairs sums, int16_t factor) { return (ivec)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(factor)); }
#endif

/* Keeps a sum in its order. A compiler would take all products first, and run out of registers. */
#define IN_ORDER(sum) __asm__("" : "+v"(sum))

/* Even one pair of whole bytes could overflow, so their halves are multiplied apart. */
INLINE ivec dot_of_bytes(int quads, const uvec *codes, const int8_t *x) {
    pairs low = {0}, high = {0};
    UNROLLED for (int quad = 0; quad < quads; quad++) {
        ivec values = splat_quad(x + 4 * quad);
        low += multiply_pairs(codes[quad] & EACH_BYTE(15), values);
        high += multiply_pairs(codes[quad] >> 4 & EACH_BYTE(15), values);
        IN_ORDER(low);
        IN_ORDER(high);
    }
    return widen(low, 1) + widen(high, 16);
}

INLINE ivec dot(int bits, int quads, const uvec *codes, const int8_t *x) {
    if (bits == 8) return dot_of_bytes(quads, codes, x);
    int safe_quads = 128 >> bits;
    ivec sums = {0};
    pairs narrow = {0};
    UNROLLED for (int quad = 0; quad < quads; quad++) {
        narrow += multiply_pairs(codes[quad], splat_quad(x + 4 * quad));
        IN_ORDER(narrow);
        if ((quad + 1) % safe_quads == 0) sums += widen(narrow, 1), narrow = (pairs){0};
    }
    return sums;
}

#endif
