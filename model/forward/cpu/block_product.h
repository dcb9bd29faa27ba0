/* The product with a matrix of blocks, in integers.
 *
 * Activations are rounded to 8 bits, each group of each row by itself, so a row never affects
 * another. A run of weights is unpacked once, and then serves every row.
 */
#pragma once

#include "block_layout.h"

/* How many groups ahead the weights are fetched. */
#define AHEAD 12

/* A group of activations: activation = step * value + offset. */
typedef struct {
    Values values;
    float step, offset, total;
} RoundedGroup;

/* The values span the group's own range. A range centred on zero would double the logits' KL. */
static void round_group(const float *x, RoundedGroup *out) {
    vec highs = AT(x), negated_lows = -AT(x), sums = AT(x);
    UNROLLED for (int i = LANES; i < GROUP; i += LANES) {
        highs = larger(AT(x + i), highs);
        negated_lows = larger(-AT(x + i), negated_lows);
        sums += AT(x + i);
    }
    float low = -largest(negated_lows), step = (largest(highs) - low) / 255;
    float inverse = step > 1e-30f ? 1 / step : 0;
    int32_t values[GROUP], value_total = 0;
    UNROLLED for (int i = 0; i < GROUP; i += LANES)
        *(ivec *)(values + i) = ((ivec)((AT(x + i) - low) * inverse + ROUNDER) & 255) + LOWEST_VALUE;
    for (int i = 0; i < GROUP; i++) set_value(&out->values, i, values[i]), value_total += values[i];
    out->step = step;
    out->total = total(sums);
    /* With this offset the rounding errors add up to nothing. It also passes a NaN on. */
    out->offset = (out->total - step * value_total) / GROUP;
}

/* One run of a panel's weights: weight = scale * code + base. Only a minimum gives a base. */
typedef struct {
    Codes codes[VECTORS];
    vec scales[VECTORS], bases[VECTORS];
    vec totals[VECTORS]; /* Of scale * code. */
} Run;

/* The run of a group's quads from `first` to `end`. */
INLINE void unpack_run(BlockFormat format, PackedBlock block, int group, int first, int end, Run *run) {
    int number = (group * GROUP + 4 * first) / format.run;
    FOR_PANEL(v) {
        UNROLLED for (int quad = first; quad < end; quad++) run->codes[v][quad] = unpack_quad(format.bits, block, group, quad, v);
        run->scales[v] = scale_of(format, block, number, v);
        run->totals[v] = run->scales[v] * to_floats(sum_of_codes(format.bits, first, end, run->codes[v]));
        if (format.has_minimum) run->bases[v] = fused(run->scales[v], splat(middle_code(format.bits)), minimum_of(format, block, number, v));
    }
}

/* sums += (scale * code + base) * (step * value + offset), over the run's inputs. */
INLINE void add_run(BlockFormat format, const Run *run, int first, int end, const RoundedGroup *x, vec *sums) {
    ivec products[VECTORS];
    dot(format.bits, first, end, run->codes, &x->values, products);
    vec step = splat(x->step), offset = splat(x->offset), total = splat(x->total);
    FOR_PANEL(v) {
        vec sum = fused(run->totals[v], offset, sums[v]);
        if (format.has_minimum) sum = fused(run->bases[v], total, sum);
        sums[v] = fused(to_floats(products[v]), run->scales[v] * step, sum);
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
            UNROLLED for (int first = 0; first < QUADS; first += format.run / 4) {
                int end = first + format.run / 4;
                Run run;
                unpack_run(format, block, group, first, end, &run);
                ROLLED for (long row = 0; row < rows; row++) add_run(format, &run, first, end, x + row, sums[row]);
            }
        }
    }
}

/* sums += x * one panel of the matrix, for the first `rows` of x[groups][stride]. */
static APART void multiply_blocks(const Matrix *matrix, long panel, const RoundedGroup *x, long stride, long rows, Sums *sums) {
    WITH_BLOCK_FORMAT(matrix->format, multiply_blocks_as, *matrix, panel, x, stride, rows, sums)
}
