/* The one matrix product, for weights, keys and values alike.
 *
 * A matrix is stored as panels of 32 outputs, with a line of weights for each input. Each output is
 * summed in the order of its inputs, whatever the other rows are. That is why a token's logits do
 * not depend on the batch.
 */
#pragma once

#include "simd.h"

#define PANEL 32
#define VECTORS (PANEL / LANES)
/* Inputs that share an 8-bit scale. */
#define GROUP 32
/* The lines are dealt out to this many streams: memory delivers several faster than it does one. */
#define STREAMS 4
/* The lines that all rows use before any goes on. Meanwhile the next are fetched. */
#define BLOCK 128
/* The most rows in one product, whose sums lie on the stack. */
#define MOST_ROWS 192

/* WEIGHTS, which is set when compiling, is one of these. */
enum Format { FLOAT32, FLOAT16, BFLOAT16, INT8 };

typedef struct {
    const char *panels;  /* [STREAMS][count][depth / STREAMS][PANEL] */
    const float *scales; /* [count][depth / GROUP][PANEL], for INT8 */
    const float *bias;   /* [count][PANEL], or null */
    long count, depth;
} Matrix;

typedef vec Sums[TILE][VECTORS];

INLINE long least(long a, long b) { return a < b ? a : b; }
INLINE long line_bytes(enum Format format) { return PANEL * (format == FLOAT32 ? 4 : format == INT8 ? 1 : 2); }

/* Vector `v` of one input's 32 weights. */
INLINE vec unpack(enum Format format, const char *line, const float *scales, unsigned long input, int v) {
    if (format == FLOAT32) return ((const vec *)line)[v];
    if (format == FLOAT16) return from_halves((const half *)line + v * LANES);
    if (format == BFLOAT16) {
        /* Outputs i and i + 16 share a word, so that each takes one operation to widen. */
        uvec words = ((const uvec *)line)[v % (VECTORS / 2)];
        if (v < VECTORS / 2) return (vec)(words << 16);
        return (vec)(words & 0xffff0000);
    }
    vec whole = __builtin_convertvector(from_bytes((const int8_t *)line + v * LANES), vec);
    return whole * AT(scales + input / GROUP * PANEL + v * LANES);
}

/* Some lines of a panel. Meanwhile `upcoming` is fetched, `pace` bytes for each line. */
typedef struct {
    const char *lines;
    const float *scales;
    long depth, streams, stream_bytes;
    const char *upcoming;
    long pace;
} Pass;

#define FOR_EACH_ROW(row) UNROLLED for (int row = 0; row < rows; row++)
#define FOR_EACH_VECTOR(v) UNROLLED for (int v = strip; v < VECTORS; v += strips)

INLINE void accumulate_strip(int rows, int strip, int strips, enum Format format, Pass pass, const float *x, long stride, Sums sums) {
    Sums held;
    FOR_EACH_ROW(row) FOR_EACH_VECTOR(v) held[row][v] = sums[row][v];
    long turns = pass.depth / pass.streams, pace = (pass.pace + strips - 1) / strips;
    for (long turn = 0, input = 0; turn < turns; turn++) {
        const char *line = pass.lines + turn * line_bytes(format);
        const char *upcoming = pass.upcoming + (strip * turns + turn) * pace;
        ROLLED for (long stream = 0; stream < pass.streams; stream++, input++) {
            vec weights[VECTORS];
            FOR_EACH_VECTOR(v) weights[v] = unpack(format, line + stream * pass.stream_bytes, pass.scales, input, v);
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
INLINE void accumulate_rows(int rows, enum Format format, Pass pass, const float *x, long stride, Sums sums) {
    int strips = rows > WIDE_TILE ? 2 : 1;
    accumulate_strip(rows, 0, strips, format, pass, x, stride, sums);
    if (strips == 2) accumulate_strip(rows, 1, strips, format, pass, x, stride, sums);
}

/* sums += x[rows][depth] * panel. A loop for each row count keeps the sums in registers. */
INLINE void accumulate(long rows, enum Format format, Pass pass, const float *x, long stride, Sums sums) {
#define CASE(count) if (count <= TILE && rows == count) accumulate_rows(least(count, TILE), format, pass, x, stride, sums);
    CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8)
#undef CASE
}

/* The block of a panel that begins at `input`. */
INLINE Pass block_of(const Matrix *matrix, long panel, long input) {
    long depth = matrix->depth, before = panel * depth + input;
    return (Pass){
        .lines = matrix->panels + before / STREAMS * line_bytes(WEIGHTS),
        .scales = WEIGHTS == INT8 ? matrix->scales + before / GROUP * PANEL : 0,
        .depth = least(BLOCK, depth - input),
        .streams = STREAMS,
        .stream_bytes = matrix->count * depth / STREAMS * line_bytes(WEIGHTS),
    };
}

/* What becomes of a product. For GATE, a panel holds 16 gates and then their 16 values. */
enum Ending { STORE, ADD, GATE };

INLINE long width_of(enum Ending ending) { return ending == GATE ? PANEL / 2 : PANEL; }

INLINE void finish_row(enum Ending ending, const vec *sums, float *out) {
    UNROLLED for (int v = 0; v < VECTORS; v++) {
        if (ending == STORE) AT(out + v * LANES) = sums[v];
        if (ending == ADD) AT(out + v * LANES) += sums[v];
        if (ending == GATE && v < VECTORS / 2)
            AT(out + v * LANES) = sums[v] / (1 + exponential(-sums[v])) * sums[v + VECTORS / 2];
    }
}

/* One panel of x[rows][depth] * matrix, into its columns of `out`. */
static void multiply(const Matrix *matrix, long panel, const float *x, long rows, enum Ending ending, float *out) {
    long depth = matrix->depth, width = width_of(ending);
    long tiles = (rows + TILE - 1) / TILE, line = line_bytes(WEIGHTS);
    vec sums[rows][VECTORS];
    for (long row = 0; row < rows; row++)
        UNROLLED for (int v = 0; v < VECTORS; v++)
            sums[row][v] = matrix->bias ? AT(matrix->bias + panel * PANEL + v * LANES) : splat(0);
    long share = rows / tiles, longer = rows % tiles, pace = (line + tiles - 1) / tiles;
    for (long input = 0; input < depth; input += BLOCK) {
        Pass pass = block_of(matrix, panel, input);
        pass.upcoming = pass.lines + BLOCK / STREAMS * line;
        pass.pace = pace;
        for (long tile = 0, first = 0; tile < tiles; tile++) {
            long count = share + (tile < longer);
            accumulate(count, WEIGHTS, pass, x + first * depth + input, depth, sums + first);
            first += count;
            pass.upcoming += pass.depth / STREAMS * pace;
        }
    }
    for (long row = 0; row < rows; row++) finish_row(ending, sums[row], out + (row * matrix->count + panel) * width);
}

/* The weights of one output, which for an embedding are one token's vector. */
static void copy_column(const Matrix *matrix, long column, float *out) {
    Pass pass = block_of(matrix, column / PANEL, 0);
    for (long input = 0; input < matrix->depth; input++) {
        const char *line = pass.lines + input % STREAMS * pass.stream_bytes + input / STREAMS * line_bytes(WEIGHTS);
        out[input] = unpack(WEIGHTS, line, pass.scales, input, column % PANEL / LANES)[column % LANES];
    }
}
