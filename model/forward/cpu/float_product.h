/* The product with a matrix of floats, for weights, keys and values alike.
 *
 * A panel has a line of 32 weights for each input, and the lines are dealt out to several streams,
 * because memory delivers several faster than it does one: [STREAMS][panels][depth / STREAMS][PANEL].
 */
#pragma once

#include <string.h>

#include "matrix.h"

#define STREAMS 4
/* The lines that all rows use before any goes on. Meanwhile the next are fetched. */
#define PASS_LINES 128

INLINE long float_bytes(enum Format format) { return format == F32 ? 4 : 2; }
INLINE long line_bytes(enum Format format) { return PANEL * float_bytes(format); }
INLINE long stream_bytes(const Matrix *matrix) { return matrix->panels * matrix->depth / STREAMS * line_bytes(matrix->format); }

INLINE char *line_of(const Matrix *matrix, long panel, unsigned long input) {
    long turn = panel * matrix->depth / STREAMS + input / STREAMS;
    return matrix->weights + input % STREAMS * stream_bytes(matrix) + turn * line_bytes(matrix->format);
}

/* Vector `v` of one input's 32 weights. */
INLINE vec unpack_floats(enum Format format, const char *line, int v) {
    if (format == F32) return ((const vec *)line)[v];
    if (format == F16) return from_halves((const half *)line + v * LANES);
    /* Outputs i and i + 16 share a word, so that each takes one operation to widen. */
    uvec words = ((const uvec *)line)[v % (VECTORS / 2)];
    if (v < VECTORS / 2) return (vec)(words << 16);
    return (vec)(words & 0xffff0000);
}

/* Fill a panel from the first `outputs` rows at `source`. */
static void pack_floats(const Matrix *matrix, long panel, const char *source, long outputs) {
    long size = float_bytes(matrix->format);
    for (long input = 0; input < matrix->depth; input += GROUP) {
        char tile[PANEL][GROUP * sizeof(float)];
        for (long output = 0; output < outputs; output++) memcpy(tile[output], source + (output * matrix->depth + input) * size, GROUP * size);
        for (long i = 0; i < GROUP; i++) {
            char *line = line_of(matrix, panel, input + i);
            for (unsigned long output = 0; output < (unsigned long)outputs; output++) {
                long place = matrix->format == BF16 ? output % 16 * 2 + output / 16 : output;
                if (size == 2) memcpy(line + place * 2, tile[output] + i * 2, 2);
                else memcpy(line + place * 4, tile[output] + i * 4, 4);
            }
        }
    }
}

static void expand_floats(const Matrix *matrix, long output, float *out) {
    for (long input = 0; input < matrix->depth; input++)
        out[input] = unpack_floats(matrix->format, line_of(matrix, output / PANEL, input), output % PANEL / LANES)[output % LANES];
}

/* Some lines of a panel. Meanwhile `upcoming` is fetched, `pace` bytes for each line. */
typedef struct {
    const char *lines;
    long depth, streams, stream_bytes;
    const char *upcoming;
    long pace;
} Pass;

#define FOR_EACH_ROW(row) UNROLLED for (int row = 0; row < rows; row++)
#define FOR_EACH_VECTOR(v) UNROLLED for (int v = strip; v < VECTORS; v += strips)

INLINE void accumulate_strip(int rows, int strip, int strips, enum Format format, Pass pass, const float *x, long stride, Sums *sums) {
    Sums held[TILE];
    FOR_EACH_ROW(row) FOR_EACH_VECTOR(v) held[row][v] = sums[row][v];
    long turns = pass.depth / pass.streams, pace = (pass.pace + strips - 1) / strips;
    for (long turn = 0, input = 0; turn < turns; turn++) {
        const char *line = pass.lines + turn * line_bytes(format);
        const char *upcoming = pass.upcoming + (strip * turns + turn) * pace;
        ROLLED for (long stream = 0; stream < pass.streams; stream++, input++) {
            vec weights[VECTORS];
            FOR_EACH_VECTOR(v) weights[v] = unpack_floats(format, line + stream * pass.stream_bytes, v);
            __builtin_prefetch(upcoming + stream * pass.stream_bytes, 0, 3);
            FOR_EACH_ROW(row) {
                vec factor = splat(x[row * stride + input]);
                FOR_EACH_VECTOR(v) held[row][v] = fused(factor, weights[v], held[row][v]);
            }
        }
    }
    FOR_EACH_ROW(row) FOR_EACH_VECTOR(v) sums[row][v] = held[row][v];
}

/* Many rows take the outputs in two strips: one sum outside the registers would halve the speed. */
INLINE void accumulate_rows(int rows, enum Format format, Pass pass, const float *x, long stride, Sums *sums) {
    int strips = rows > WIDE_TILE ? 2 : 1;
    accumulate_strip(rows, 0, strips, format, pass, x, stride, sums);
    if (strips == 2) accumulate_strip(rows, 1, strips, format, pass, x, stride, sums);
}

/* sums += x[rows][depth] * panel. A loop for each row count keeps the sums in registers. */
INLINE void accumulate(long rows, enum Format format, Pass pass, const float *x, long stride, Sums *sums) {
#define CASE(count) if (count <= TILE && rows == count) accumulate_rows(least(count, TILE), format, pass, x, stride, sums);
    CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8)
#undef CASE
}

INLINE void multiply_floats_as(enum Format format, const Matrix *matrix, long panel, const float *x, long rows, Sums *sums) {
    long depth = matrix->depth, tiles = (rows + TILE - 1) / TILE, line = line_bytes(format);
    long share = rows / tiles, longer = rows % tiles, pace = (line + tiles - 1) / tiles;
    for (long input = 0; input < depth; input += PASS_LINES) {
        const char *lines = line_of(matrix, panel, input), *upcoming = lines + PASS_LINES / STREAMS * line;
        Pass pass = {lines, least(PASS_LINES, depth - input), STREAMS, stream_bytes(matrix), upcoming, pace};
        for (long tile = 0, first = 0; tile < tiles; tile++) {
            long count = share + (tile < longer);
            accumulate(count, format, pass, x + first * depth + input, depth, sums + first);
            first += count;
            pass.upcoming += pass.depth / STREAMS * pace;
        }
    }
}

/* sums += x[rows][depth] * one panel of the matrix. */
static APART void multiply_floats(const Matrix *matrix, long panel, const float *x, long rows, Sums *sums) {
    if (matrix->format == F32) multiply_floats_as(F32, matrix, panel, x, rows, sums);
    if (matrix->format == F16) multiply_floats_as(F16, matrix, panel, x, rows, sums);
    if (matrix->format == BF16) multiply_floats_as(BF16, matrix, panel, x, rows, sums);
}
