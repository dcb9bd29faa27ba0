/* The one layout that every block format is repacked into. It is at most 3% larger than the file's.
 *
 * Codes of n bits lie in n planes [panels][groups][PANEL], which memory delivers side by side. A
 * plane has a word for each output and group, so that a vector of words has an output in each lane.
 * With 8 bits, plane q is quad q. With fewer, planes 0 to 3 hold the low four bits of two quads
 * each, and the other planes hold the bits above those.
 *
 * The factors follow as [panels][blocks], each with its scales, minimums, run scales and run
 * minimums, as far as the format has them. Each of those has a value for every output of the panel.
 */
#pragma once

#include "block_formats.h"
#include "simd_bytes.h"

#define PLANE_LINE (PANEL * sizeof(uint32_t))

INLINE long runs_with_factors(BlockFormat format) { return format.inputs == LONG_BLOCK ? LONG_BLOCK / format.run : 0; }
INLINE long factor_bytes(BlockFormat format) { return (1 + format.has_minimum) * (sizeof(half) + runs_with_factors(format)) * PANEL; }

/* An odd number of lines, so that the planes do not compete for the same cache sets. */
INLINE long plane_bytes(const Matrix *matrix) { return (matrix->panels * (matrix->depth / GROUP) | 1) * PLANE_LINE; }

static long block_matrix_bytes(const Matrix *matrix) {
    BlockFormat format = BLOCK_FORMATS[matrix->format];
    return format.bits * plane_bytes(matrix) + matrix->panels * (matrix->depth / format.inputs) * factor_bytes(format);
}

/* Where the parts of one block of a panel lie. */
typedef struct {
    char *codes; /* In the first plane. */
    long plane_bytes;
    half *scales, *minimums;
    int8_t *run_scales, *run_minimums;
} PackedBlock;

INLINE PackedBlock block_at(BlockFormat format, Matrix matrix, long panel, long block) {
    long index = panel * (matrix.depth / format.inputs) + block, plane = plane_bytes(&matrix);
    half *scales = (half *)(matrix.weights + format.bits * plane + index * factor_bytes(format));
    int8_t *run_scales = (int8_t *)(scales + (1 + format.has_minimum) * PANEL);
    char *codes = matrix.weights + index * (format.inputs / GROUP) * PLANE_LINE;
    return (PackedBlock){codes, plane, scales, scales + PANEL, run_scales, run_scales + runs_with_factors(format) * PANEL};
}

INLINE uint32_t *plane_line(PackedBlock block, int group, int plane) {
    return (uint32_t *)(block.codes + plane * block.plane_bytes + group * PLANE_LINE);
}

/* Where a quad's bits above the fourth lie. */
INLINE int high_plane(int bits, int quad) { return 4 + quad * (bits - 4) / 8; }
INLINE int high_shift(int bits, int quad) { return quad * (bits - 4) % 8; }
INLINE uint32_t high_mask(int bits) { return EACH_BYTE((1 << (bits - 4)) - 1); }

INLINE void pack_group(int bits, const uint8_t *codes, PackedBlock target, int group, long output) {
    uint32_t quads[QUADS], words[QUADS] = {0};
    memcpy(quads, codes, GROUP);
    UNROLLED for (int quad = 0; quad < QUADS; quad++) {
        if (bits == 8) words[quad] = quads[quad];
        else words[quad / 2] |= (quads[quad] & EACH_BYTE(15)) << quad % 2 * 4;
        if (bits == 5 || bits == 6) words[high_plane(bits, quad)] |= (quads[quad] >> 4 & high_mask(bits)) << high_shift(bits, quad);
    }
    UNROLLED for (int plane = 0; plane < bits; plane++) plane_line(target, group, plane)[output] = words[plane];
}

INLINE int8_t middle_code(int bits) { return 1 << (bits - 1); }

INLINE bvec unpack_quad(int bits, PackedBlock block, int group, int quad, int v) {
    if (bits == 8) return (bvec)((const uvec *)plane_line(block, group, quad))[v];
    uvec codes = ((const uvec *)plane_line(block, group, quad / 2))[v] >> quad % 2 * 4 & EACH_BYTE(15);
    if (bits > 4) {
        uvec high = ((const uvec *)plane_line(block, group, high_plane(bits, quad)))[v];
        int shift = high_shift(bits, quad) - 4;
        codes |= (shift < 0 ? high << -shift : high >> shift) & high_mask(bits) << 4;
    }
    return (bvec)codes - middle_code(bits);
}

/* The factors of a run, by its number in the block. */
INLINE vec scale_of(BlockFormat format, PackedBlock block, int run, int v) {
    vec scale = from_halves(block.scales + v * LANES);
    if (runs_with_factors(format)) scale *= to_floats(from_bytes(block.run_scales + run * PANEL + v * LANES));
    return scale;
}

INLINE vec minimum_of(BlockFormat format, PackedBlock block, int run, int v) {
    vec minimum = from_halves(block.minimums + v * LANES);
    if (runs_with_factors(format)) minimum *= to_floats(from_bytes(block.run_minimums + run * PANEL + v * LANES));
    return minimum;
}

INLINE void pack_blocks_as(enum Format name, const Matrix *matrix, long panel, const uint8_t *source, long outputs) {
    BlockFormat format = BLOCK_FORMATS[name];
    long blocks = matrix->depth / format.inputs;
    for (long index = 0; index < blocks; index++) {
        PackedBlock target = block_at(format, *matrix, panel, index);
        for (long output = 0; output < outputs; output++) {
            Block block;
            read_block(name, source + (output * blocks + index) * format.bytes, &block);
            memcpy(target.scales + output, &block.scale, sizeof(half));
            if (format.has_minimum) memcpy(target.minimums + output, &block.minimum, sizeof(half));
            for (int run = 0; run < runs_with_factors(format); run++) {
                target.run_scales[run * PANEL + output] = block.run_scales[run];
                if (format.has_minimum) target.run_minimums[run * PANEL + output] = block.run_minimums[run];
            }
            for (int group = 0; group < format.inputs / GROUP; group++) pack_group(format.bits, block.codes + group * GROUP, target, group, output);
        }
    }
}

/* Fill a panel from the first `outputs` rows of blocks at `source`. */
static void pack_blocks(const Matrix *matrix, long panel, const uint8_t *source, long outputs) {
    WITH_BLOCK_FORMAT(matrix->format, pack_blocks_as, matrix, panel, source, outputs)
}

static void expand_blocks(const Matrix *matrix, long output, float *out) {
    BlockFormat format = BLOCK_FORMATS[matrix->format];
    int v = output % PANEL / LANES, lane = output % LANES, middle = format.has_minimum ? middle_code(format.bits) : 0;
    for (long index = 0; index < matrix->depth / format.inputs; index++) {
        PackedBlock block = block_at(format, *matrix, output / PANEL, index);
        for (int input = 0; input < format.inputs; input += 4) {
            bvec codes = unpack_quad(format.bits, block, input / GROUP, input % GROUP / 4, v);
            float scale = scale_of(format, block, input / format.run, v)[lane];
            float minimum = format.has_minimum ? minimum_of(format, block, input / format.run, v)[lane] : 0;
            for (int i = 0; i < 4; i++) *out++ = scale * (codes[4 * lane + i] + middle) + minimum;
        }
    }
}
