/* The product with a matrix of blocks, in integers.
 *
 * Activations are rounded to 8 bits, each group of each row by itself, so a row never affects
 * another. A run of weights is unpacked into registers once, and then serves every row.
 */
#pragma once

#include <math.h>

#include "block_layout.h"

/* How many groups ahead the weights are fetched. */
#ifndef AHEAD
#define AHEAD 8
#endif

/* A group of activations: value = step * code + offset. */
typedef struct {
    int8_t codes[GROUP];
    float step, offset;
    float total, part_totals[GROUP / SHORT_RUN];
} RoundedGroup;

/* The codes span the group's own range. A range centred on zero would double the logits' KL. */
static void round_group(const float *x, RoundedGroup *out) {
    vec highs = AT(x), negated_lows = -AT(x), sums = AT(x);
    UNROLLED for (int i = LANES; i < GROUP; i += LANES) {
        highs = larger(AT(x + i), highs);
        negated_lows = larger(-AT(x + i), negated_lows);
        sums += AT(x + i);
    }
    float low = -largest(negated_lows), step = (largest(highs) - low) / 255;
    float inverse = step > 1e-30f ? 1 / step : 0;
    int32_t codes[GROUP], code_sums[2] = {0};
    UNROLLED for (int i = 0; i < GROUP; i += LANES)
        *(ivec *)(codes + i) = (ivec)((uvec)((AT(x + i) - low) * inverse + ROUNDER) & 255) - 128;
    for (int i = 0; i < GROUP; i++) out->codes[i] = codes[i];
    for (int i = 0; i < SHORT_RUN; i++) code_sums[0] += codes[i], code_sums[1] += codes[SHORT_RUN + i];
    out->step = step;
    out->total = total(sums);
    /* With this offset the rounding errors add up to nothing. It also passes a NaN on. */
    out->offset = (out->total - step * (code_sums[0] + code_sums[1])) / GROUP;
    for (int part = 0; part < 2; part++) out->part_totals[part] = step * code_sums[part] + SHORT_RUN * out->offset;
}

/* Adds the sum of (scale * code + base) * (step * value's code + offset) to each row. */
INLINE void add_run(BlockFormat format, const Run *run, int part, int v, const RoundedGroup *x, long rows, Sums *sums) {
    static const int8_t ones[GROUP] = {[0 ... GROUP - 1] = 1};
    int quads = format.run / 4;
    vec weight_total = run->scale * to_floats(dot(format.bits, quads, run->quads, ones));
    ROLLED for (long row = 0; row < rows; row++) {
        vec products = to_floats(dot(format.bits, quads, run->quads, x[row].codes + part * format.run));
        vec sum = fused(weight_total, splat(x[row].offset), sums[row][v]);
        sum = fused(run->base, splat(format.run == GROUP ? x[row].total : x[row].part_totals[part]), sum);
        sums[row][v] = fused(products, run->scale * x[row].step, sum);
    }
}

INLINE void fetch_ahead(BlockFormat format, PackedBlock block, int group) {
    UNROLLED for (int plane = 0; plane < format.bits; plane++)
        UNROLLED for (unsigned long at = 0; at < PLANE_LINE; at += CACHE_LINE) __builtin_prefetch((char *)plane_line(block, group + AHEAD, plane) + at);
    long share = factor_bytes(format) / (format.inputs / GROUP);
    UNROLLED for (long at = 0; at < share; at += CACHE_LINE) __builtin_prefetch((char *)block.scales + (group + 2 * AHEAD) * share + at);
}

INLINE void multiply_blocks_as(enum Format name, Matrix matrix, long panel, const RoundedGroup *x, long stride, long rows, Sums *sums) {
    BlockFormat format = BLOCK_FORMATS[name];
    for (long index = 0; index < matrix.depth / format.inputs; index++) {
        PackedBlock block = block_at(format, matrix, panel, index);
        ROLLED for (int group = 0; group < format.inputs / GROUP; group++, x += stride) {
            fetch_ahead(format, block, group);
            ROLLED for (int v = 0; v < VECTORS; v++)
                UNROLLED for (int part = 0; part < GROUP / format.run; part++) {
                    Run run = unpack_run(format, block, group, part, v);
                    add_run(format, &run, part, v, x, rows, sums);
                }
        }
    }
}

/* sums += x * one panel of the matrix, for the first `rows` of x[groups][stride]. */
static APART void multiply_blocks(const Matrix *matrix, long panel, const RoundedGroup *x, long stride, long rows, Sums *sums) {
    WITH_BLOCK_FORMAT(matrix->format, multiply_blocks_as, *matrix, panel, x, stride, rows, sums)
}
