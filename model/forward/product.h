/* The one matrix product, for weights, keys and values alike.
 *
 * A matrix is stored as panels of 32 outputs, input by input, so that a product reads it once from
 * start to end. Each output is summed in the order of its inputs, whatever the other rows are. That
 * is why a token's logits do not depend on the batch.
 */
#pragma once

#include "simd.h"

#define PANEL 32
#define VECTORS (PANEL / LANES)
/* Inputs that share an 8-bit scale. */
#define GROUP 32
/* How many bytes ahead of their use weights are fetched. */
#define AHEAD 4096

/* WEIGHTS, which is set when compiling, is one of these. */
enum Format { FLOAT32, FLOAT16, BFLOAT16, INT8 };

typedef struct {
    const char *panels;  /* [count][depth][PANEL] */
    const float *scales; /* [count][depth / GROUP][PANEL], for INT8 */
    const float *bias;   /* [count][PANEL], or null */
    long count, depth;
} Matrix;

typedef vec Sums[TILE][VECTORS];

INLINE long least(long a, long b) { return a < b ? a : b; }
INLINE long line_bytes(enum Format format) { return PANEL * (format == FLOAT32 ? 4 : format == INT8 ? 1 : 2); }

/* The 32 weights of one input. */
INLINE void unpack(enum Format format, const char *panel, const float *scales, long input, vec *out) {
    const char *line = panel + input * line_bytes(format);
    UNROLLED for (int v = 0; v < VECTORS; v++) {
        if (format == FLOAT32) {
            out[v] = ((const vec *)line)[v];
        } else if (format == FLOAT16) {
            out[v] = from_halves((const half *)line + v * LANES);
        } else if (format == BFLOAT16) {
            /* Outputs i and i + 16 share a word, so that each takes one operation to widen. */
            uvec words = ((const uvec *)line)[v % (VECTORS / 2)];
            if (v < VECTORS / 2) out[v] = (vec)(words << 16);
            else out[v] = (vec)(words & 0xffff0000);
        } else {
            vec whole = __builtin_convertvector(from_bytes((const int8_t *)line + v * LANES), vec);
            out[v] = whole * AT(scales + (unsigned long)input / GROUP * PANEL + v * LANES);
        }
    }
}

/* One panel's part in a product. Meanwhile `upcoming` is fetched, `pace` bytes for each input. */
typedef struct {
    const char *panel;
    const float *scales;
    long depth;
    const char *upcoming;
    long pace;
} Pass;

INLINE void accumulate_rows(int rows, enum Format format, Pass pass, const float *x, long stride, Sums sums) {
    Sums held;
    UNROLLED for (int row = 0; row < rows; row++)
        UNROLLED for (int v = 0; v < VECTORS; v++) held[row][v] = sums[row][v];
    for (long input = 0; input < pass.depth; input++) {
        vec weights[VECTORS];
        unpack(format, pass.panel, pass.scales, input, weights);
        __builtin_prefetch(pass.upcoming + input * pass.pace, 0, 3);
        UNROLLED for (int row = 0; row < rows; row++) {
            vec factor = splat(x[row * stride + input]);
            UNROLLED for (int v = 0; v < VECTORS; v++) held[row][v] = fused(factor, weights[v], held[row][v]);
        }
    }
    UNROLLED for (int row = 0; row < rows; row++)
        UNROLLED for (int v = 0; v < VECTORS; v++) sums[row][v] = held[row][v];
}

/* sums += x[rows][depth] * panel. A loop for each row count keeps the sums in registers. */
INLINE void accumulate(long rows, enum Format format, Pass pass, const float *x, long stride, Sums sums) {
#define CASE(count) if (count <= TILE && rows == count) accumulate_rows(least(count, TILE), format, pass, x, stride, sums);
    CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8)
#undef CASE
}

INLINE Pass panel_of(const Matrix *matrix, long index) {
    long depth = matrix->depth;
    return (Pass){
        .panel = matrix->panels + index * depth * line_bytes(WEIGHTS),
        .scales = WEIGHTS == INT8 ? matrix->scales + index * (depth / GROUP) * PANEL : 0,
        .depth = depth,
    };
}

/* What becomes of a product. For GATE, a panel holds 16 gates and then their 16 values. */
enum Ending { STORE, ADD, GATE };

INLINE void finish_row(enum Ending ending, const vec *sums, float *out) {
    UNROLLED for (int v = 0; v < VECTORS; v++) {
        if (ending == STORE) AT(out + v * LANES) = sums[v];
        if (ending == ADD) AT(out + v * LANES) += sums[v];
        if (ending == GATE && v < VECTORS / 2)
            AT(out + v * LANES) = sums[v] / (1 + exponential(-sums[v])) * sums[v + VECTORS / 2];
    }
}

/* One panel of x[rows][depth] * matrix, into its columns of `out`. */
static void multiply(const Matrix *matrix, long index, const float *x, long rows, enum Ending ending, float *out) {
    long depth = matrix->depth, width = ending == GATE ? PANEL / 2 : PANEL;
    long tiles = (rows + TILE - 1) / TILE, line = line_bytes(WEIGHTS);
    Pass pass = panel_of(matrix, index);
    /* One tile fetches just ahead of itself. Several share the fetching of the next panel. */
    pass.upcoming = pass.panel + (tiles == 1 ? AHEAD : depth * line);
    pass.pace = (line + tiles - 1) / tiles;
    for (long tile = 0; tile < tiles; tile++, pass.upcoming += depth * pass.pace) {
        long first = rows * tile / tiles, count = rows * (tile + 1) / tiles - first;
        Sums sums;
        for (long row = 0; row < count; row++)
            UNROLLED for (int v = 0; v < VECTORS; v++)
                sums[row][v] = matrix->bias ? AT(matrix->bias + index * PANEL + v * LANES) : splat(0);
        accumulate(count, WEIGHTS, pass, x + first * depth, depth, sums);
        for (long row = 0; row < count; row++)
            finish_row(ending, sums[row], out + ((first + row) * matrix->count + index) * width);
    }
}

/* The weights of one output, which for an embedding are one token's vector. */
static void copy_column(const Matrix *matrix, long column, float *out) {
    Pass pass = panel_of(matrix, column / PANEL);
    for (long input = 0; input < pass.depth; input++) {
        vec weights[VECTORS];
        unpack(WEIGHTS, pass.panel, pass.scales, input, weights);
        out[input] = weights[column % PANEL / LANES][column % LANES];
    }
}
