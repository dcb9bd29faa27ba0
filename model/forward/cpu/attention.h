/* Attention over the KV cache, which lies in pages of 32 tokens, in float16.
 *
 * For each layer and head, a page has its keys as one panel [size][token], and then its values as
 * panels [size / PANEL][token][PANEL].
 */
#pragma once

#include <math.h>

#include "float_product.h"

#define PAGE PANEL

/* One head of one layer of one sequence. */
typedef struct {
    half *pool;        /* Its offset in the pool's first page. */
    const long *pages; /* The sequence's block table: its page numbers. */
    long page_stride, size;
    long window; /* How many of the latest tokens a query sees. */
} Head;

INLINE long padded(long size) { return (size + PANEL - 1) / PANEL * PANEL; }
INLINE half *keys_of(const Head *head, long page) { return head->pool + head->pages[page] * head->page_stride; }
INLINE half *values_of(const Head *head, long page) { return keys_of(head, page) + padded(head->size) * PAGE; }
INLINE long first_seen(const Head *head, long position) { return position + 1 - least(position + 1, head->window); }

static void store_kv(const Head *head, long position, const float *key, const float *value) {
    half *keys = keys_of(head, position / PAGE), *values = values_of(head, position / PAGE);
    long token = position % PAGE;
    for (unsigned long i = 0; i < (unsigned long)head->size; i++) {
        keys[i * PAGE + token] = to_half(key[i]);
        values[(i / PANEL * PAGE + token) * PANEL + i % PANEL] = to_half(value[i]);
    }
}

static APART void accumulate_halves(
    long rows, const half *panel, long depth, const half *upcoming, const float *x, long stride, Sums *sums) {
    Pass pass = {(const char *)panel, depth, 1, 0, (const char *)upcoming, line_bytes(F16)};
    accumulate(rows, F16, pass, x, stride, sums);
}

/* Turn scores[begin, end) into weights, with none outside [first, last]. Returns their sum. */
static float soften(float *scores, long begin, long end, long first, long last) {
    for (long i = begin; i < first; i++) scores[i] = -INFINITY;
    for (long i = last + 1; i < end; i++) scores[i] = -INFINITY;
    vec tops = splat(-INFINITY), sums = splat(0);
    for (long i = begin; i < end; i += LANES) tops = larger(AT(scores + i), tops);
    float top = largest(tops);
    for (long i = begin; i < end; i += LANES) sums += AT(scores + i) = exponential(AT(scores + i) - top);
    return total(sums);
}

/* Up to TILE scaled queries [rows][size], in order of position. `scores` is room to work in. */
static void attend(const Head *head, long rows, const float *queries, const long *positions, float **outs, float *scores) {
    long length = positions[rows - 1] + 1, size = head->size;
    long first = first_seen(head, positions[0]) / PAGE, last = (length - 1) / PAGE;
    /* An odd number of pages apart, so that the rows do not compete for the same cache sets. */
    long stride = ((last + 1) | 1) * PAGE;
    Sums sums[TILE];
    for (long page = first; page <= last; page++) {
        for (long row = 0; row < rows; row++)
            FOR_PANEL(v) sums[row][v] = splat(0);
        const half *upcoming = page < last ? keys_of(head, page + 1) : values_of(head, first);
        accumulate_halves(rows, keys_of(head, page), size, upcoming, queries, size, sums);
        for (long row = 0; row < rows; row++)
            FOR_PANEL(v) AT(scores + row * stride + page * PAGE + v * LANES) = sums[row][v];
    }
    float shares[TILE];
    for (long row = 0; row < rows; row++) {
        long position = positions[row];
        shares[row] = 1 / soften(scores + row * stride, first * PAGE, (last + 1) * PAGE, first_seen(head, position), position);
    }
    long parts = padded(size) / PANEL;
    Sums mixed[parts][TILE];
    __builtin_memset(mixed, 0, sizeof mixed);
    for (long page = first; page <= last; page++) {
        const half *values = values_of(head, page), *upcoming = values_of(head, least(page + 1, last));
        for (long part = 0, at = 0; part < parts; part++, at += PAGE * PANEL)
            accumulate_halves(rows, values + at, least(PAGE, length - page * PAGE), upcoming + at, scores + page * PAGE, stride, mixed[part]);
    }
    for (long row = 0; row < rows; row++)
        for (long part = 0; part < parts; part++) {
            const float *sum = (const float *)mixed[part][row];
            for (long i = 0; i < least(PANEL, size - part * PANEL); i++) outs[row][part * PANEL + i] = sum[i] * shares[row];
        }
}
