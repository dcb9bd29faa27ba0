/* Vectors of floats. Only this file and simd_bytes.h depend on the processor. */
#pragma once

#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
#define APART __attribute__((noinline))
#define UNROLLED _Pragma("GCC unroll 8")
#define ROLLED _Pragma("GCC unroll 1")

/* A float product takes up to TILE rows at once. The registers hold 32 sums each for WIDE_TILE of them. */
#if defined(__AVX512F__) && defined(__AVX512BW__)
#define LANES 16
#define TILE 8
#define WIDE_TILE 8
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#define LANES 8
#define TILE 6
#define WIDE_TILE 2
#elif defined(__aarch64__) || defined(PORTABLE)
#define LANES 4
#define TILE 6
#define WIDE_TILE 2
#else
#error "the kernel needs AVX2 or 64-bit Arm"
#endif

#define VECTOR_OF(type) type __attribute__((vector_size(LANES * sizeof(type)), aligned(1), may_alias))
typedef VECTOR_OF(float) vec;
typedef VECTOR_OF(int32_t) ivec;
typedef VECTOR_OF(uint32_t) uvec;

/* The vector at an address, to read or to assign. */
#define AT(address) (*(vec *)(address))

#if LANES > 4
#include <immintrin.h>
typedef uint16_t half;
INLINE half to_half(float x) { return _cvtss_sh(x, 0); }
#else
typedef _Float16 half;
INLINE half to_half(float x) { return (half)x; }
#endif

#if LANES == 16
INLINE vec from_halves(const half *p) { return _mm512_cvtph_ps(_mm256_loadu_si256((void *)p)); }
INLINE ivec from_bytes(const int8_t *p) { return (ivec)_mm512_cvtepi8_epi32(_mm_loadu_si128((void *)p)); }
#elif LANES == 8
INLINE vec from_halves(const half *p) { return _mm256_cvtph_ps(_mm_loadu_si128((void *)p)); }
INLINE ivec from_bytes(const int8_t *p) { return (ivec)_mm256_cvtepi8_epi32(_mm_loadl_epi64((void *)p)); }
#else
INLINE vec from_halves(const half *p) { return (vec){p[0], p[1], p[2], p[3]}; }
INLINE ivec from_bytes(const int8_t *p) { return (ivec){p[0], p[1], p[2], p[3]}; }
#endif

/* a * b + c. Spelt out, because a compiler that may choose fuses some loops and not others. */
#if LANES == 16
INLINE vec fused(vec a, vec b, vec c) { return _mm512_fmadd_ps(a, b, c); }
#elif LANES == 8
INLINE vec fused(vec a, vec b, vec c) { return _mm256_fmadd_ps(a, b, c); }
#elif defined(__aarch64__)
#include <arm_neon.h>
INLINE vec fused(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }
#else
INLINE vec fused(vec a, vec b, vec c) { return a * b + c; }
#endif

INLINE void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
}

INLINE long least(long a, long b) { return a < b ? a : b; }
INLINE vec to_floats(ivec x) { return __builtin_convertvector(x, vec); }
INLINE vec splat(float x) { return x - (vec){0}; }
INLINE vec choose(ivec mask, vec yes, vec no) { return (vec)((mask & (ivec)yes) | (~mask & (ivec)no)); }
INLINE vec larger(vec a, vec b) { return choose(a > b, a, b); }

INLINE float total(vec x) {
    float sum = 0;
    for (int lane = 0; lane < LANES; lane++) sum += x[lane];
    return sum;
}

INLINE float largest(vec x) {
    float top = x[0];
    for (int lane = 1; lane < LANES; lane++) top = x[lane] > top ? x[lane] : top;
    return top;
}

/* Adding this to a small float leaves the nearest integer in its low bits. */
#define ROUNDER 0x1.8p23f

/* e^x as 2^n * e^r, with e^r from its Taylor series. Exactly 0 below -87; NaN stays NaN. */
INLINE vec exponential(vec x) {
    x = choose(x > 87.0f, splat(87), x);
    vec shifted = fused(x, splat(1.44269504f), splat(ROUNDER)), n = shifted - ROUNDER;
    /* ln 2 in two parts, the first short enough for its product with n to be exact. */
    vec r = fused(n, splat(2.12194440e-4f), fused(n, splat(-0.693359375f), x));
    const float terms[] = {1 / 120.0f, 1 / 24.0f, 1 / 6.0f, 0.5f, 1, 1};
    vec series = splat(1 / 720.0f);
    UNROLLED for (int i = 0; i < 6; i++) series = fused(series, r, splat(terms[i]));
    return choose(x < -87.0f, splat(0), series * (vec)(((uvec)shifted + 127) << 23));
}
