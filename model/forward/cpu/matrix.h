/* A weight matrix, packed for the products.
 *
 * It is stored as panels of 32 outputs. Each output is summed in the order of its inputs, whatever
 * the other rows are. That is why a token's logits do not depend on the batch.
 */
#pragma once

#include "simd.h"

#define PANEL 32
#define VECTORS (PANEL / LANES)
/* A matrix has a whole number of groups of inputs. */
#define GROUP 32
#define CACHE_LINE 64
#define FOR_PANEL(v) UNROLLED for (int v = 0; v < VECTORS; v++)

/* In the order of packing.py's list. */
enum Format { F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q4_K, Q5_K, Q6_K };

typedef struct {
    char *weights;     /* float_product.h and block_layout.h describe the two layouts. */
    const float *bias; /* [panels][PANEL], or null */
    long format, panels, depth;
} Matrix;

/* One row's sums for the outputs of a panel. */
typedef vec Sums[VECTORS];

INLINE int has_blocks(const Matrix *matrix) { return matrix->format >= Q8_0; }
