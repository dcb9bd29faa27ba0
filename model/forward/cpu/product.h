/* What can be done with a matrix of any format. packing.py calls the functions that are not static. */
#pragma once

#include "block_product.h"
#include "float_product.h"

/* The most rows in one product, whose sums lie on the stack. */
#define MOST_ROWS 192

/* The rows that a matrix multiplies. */
typedef struct {
    const float *values;   /* [rows][depth] */
    RoundedGroup *rounded; /* [groups][rows], for matrices of blocks */
    long rows, depth;
} Activations;

static void round_row(const Activations *x, long row) {
    for (long group = 0; group < x->depth / GROUP; group++)
        round_group(x->values + row * x->depth + group * GROUP, x->rounded + group * x->rows + row);
}

/* sums = `count` rows of x from `first` * one panel of the matrix + its bias. */
static void multiply(const Matrix *matrix, long panel, const Activations *x, long first, long count, Sums *sums) {
    for (long row = 0; row < count; row++)
        FOR_PANEL(v)
            sums[row][v] = matrix->bias ? AT(matrix->bias + panel * PANEL + v * LANES) : splat(0);
    if (has_blocks(matrix)) multiply_blocks(matrix, panel, x->rounded + first, x->rows, count, sums);
    else multiply_floats(matrix, panel, x->values + first * x->depth, count, sums);
}

long packed_bytes(const Matrix *matrix) { return has_blocks(matrix) ? block_matrix_bytes(matrix) : STREAMS * stream_bytes(matrix); }
long rounded_bytes(long values) { return values / GROUP * sizeof(RoundedGroup); }

/* Fill a zeroed matrix from `outputs` rows, which lie as in a file. */
void pack(const Matrix *matrix, const void *source, long outputs, long row_bytes) {
    for (long panel = 0; panel < matrix->panels; panel++) {
        const void *rows = (const char *)source + panel * PANEL * row_bytes;
        long count = least(PANEL, outputs - panel * PANEL);
        if (has_blocks(matrix)) pack_blocks(matrix, panel, rows, count);
        else pack_floats(matrix, panel, rows, count);
    }
}

/* The weights of `count` outputs from `first`. For an embedding, an output is a token's vector. */
void expand(const Matrix *matrix, long first, long count, float *out) {
    for (long output = first; output < first + count; output++, out += matrix->depth) {
        if (has_blocks(matrix)) expand_blocks(matrix, output, out);
        else expand_floats(matrix, output, out);
    }
}

/* One row's product, outside a forward pass. `rounded` is room to work in. */
void multiply_row(const Matrix *matrix, const float *values, RoundedGroup *rounded, float *out) {
    Activations x = {values, rounded, 1, matrix->depth};
    round_row(&x, 0);
    for (long panel = 0; panel < matrix->panels; panel++) multiply(matrix, panel, &x, 0, 1, (Sums *)out + panel);
}
