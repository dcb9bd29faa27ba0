/* A whole forward pass of a Llama-like model, in one call. kernel_runner.py mirrors the structures. */

#include <sched.h>
#include <stdatomic.h>

#include "attention.h"

typedef struct {
    Matrix qkv, output, gate_up, down;
    const float *attention_norm, *mlp_norm;
    const float *query_norm, *key_norm; /* Or null. */
    long window;
} Layer;

typedef struct {
    Matrix embedding, head;
    const Layer *layers;
    const float *norm;
    const float *rope;   /* RoPE's table: [position][cosines, sines] */
    half *pool;          /* The paged KV cache: [page][layer][kv head][keys, values] */
    long layer_count, hidden, heads, kv_heads, head_size, threads;
    double epsilon;
} Model;

/* A row is one token. Rows of one sequence are adjacent and in order. */
typedef struct {
    const long *tokens, *positions;
    const long *tables;  /* For each row, where its sequence's block table begins in `pages`. */
    const long *pages;
    const long *spans;   /* Where each short run of rows of one sequence begins, and the end. */
    const long *outputs; /* The rows that need logits. */
    float *state, *normed, *qkv, *queries, *attended, *inner, *logits;
    long rows, span_count, output_count;
    atomic_long taken, done;
} Work;

/* Threads number the tasks of all stages in one sequence, and each takes the next that is free.
 * A stage waits for the tasks before it and not for threads, so a late thread delays nobody. */
typedef struct {
    const Model *model;
    Work *work;
    float *scores;
    long stage_start;
} Thread;

static void wait_for(atomic_long *done, long count) {
    for (long spins = 0; atomic_load_explicit(done, memory_order_acquire) < count; spins++)
        spins < 2000 ? relax() : (void)sched_yield();
}

/* Take the next tasks of a stage of `count`: many at first and then fewer, to end together. */
static long take(Thread *thread, long count, long *first) {
    Work *work = thread->work;
    long end = thread->stage_start + count, next = atomic_load(&work->taken);
    while (next < end) {
        long share = 1 + (end - next - 1) / (2 * thread->model->threads);
        if (atomic_compare_exchange_weak(&work->taken, &next, next + share)) {
            wait_for(&work->done, thread->stage_start);
            *first = next - thread->stage_start;
            return share;
        }
    }
    thread->stage_start = end;
    return 0;
}

#define FOR_EACH_TASK(task, count)                                                                 \
    for (long first_, share_; (share_ = take(thread, count, &first_));                             \
         atomic_fetch_add(&thread->work->done, share_))                                            \
        for (long task = first_; task < first_ + share_; task++)

static void normalize(const float *x, const float *weight, long size, float epsilon, float *out) {
    vec squares = splat(0);
    long i = 0;
    for (; i + LANES <= size; i += LANES) squares = fused(AT(x + i), AT(x + i), squares);
    float sum = total(squares);
    for (; i < size; i++) sum += x[i] * x[i];
    float scale = 1 / sqrtf(sum / size + epsilon);
    for (i = 0; i < size; i++) out[i] = x[i] * scale * weight[i];
}

/* Normalize one query or key if the model does, then apply RoPE for its position and scale it. */
static void apply_rope(const Model *model, float *x, const float *norm, long position, float scale, float *out) {
    long pairs = model->head_size / 2;
    const float *cosines = model->rope + position * 2 * pairs, *sines = cosines + pairs;
    if (norm) normalize(x, norm, 2 * pairs, model->epsilon, x);
    for (long i = 0; i < pairs; i++) {
        float a = x[i], b = x[i + pairs];
        out[i] = (a * cosines[i] - b * sines[i]) * scale;
        out[i + pairs] = (b * cosines[i] + a * sines[i]) * scale;
    }
}

static Head head_of(const Model *model, const Work *work, long layer, long kv_head, long row) {
    long stride = 2 * padded(model->head_size) * PAGE;
    return (Head){
        .pool = model->pool + (layer * model->kv_heads + kv_head) * stride,
        .pages = work->pages + work->tables[row],
        .page_stride = model->layer_count * model->kv_heads * stride,
        .size = model->head_size,
        .window = model->layers[layer].window,
    };
}

/* Put a span's keys and values in the KV cache, and lay its queries out as [kv head][row][group][size]. */
static void prepare_span(const Model *model, Work *work, long index, long kv_head, long span) {
    const Layer *layer = model->layers + index;
    long size = model->head_size, group = model->heads / model->kv_heads;
    Head head = head_of(model, work, index, kv_head, work->spans[span]);
    for (long row = work->spans[span]; row < work->spans[span + 1]; row++) {
        float *qkv = work->qkv + row * layer->qkv.count * PANEL;
        float *key = qkv + (model->heads + kv_head) * size;
        float *queries = work->queries + (kv_head * work->rows + row) * group * size;
        long position = work->positions[row];
        for (long i = 0; i < group; i++)
            apply_rope(model, qkv + (kv_head * group + i) * size, layer->query_norm, position, 1 / sqrtf(size), queries + i * size);
        apply_rope(model, key, layer->key_norm, position, 1, key);
        store_kv(&head, position, key, key + model->kv_heads * size);
    }
}

/* The queries that share a key head go through its pages together. */
static void attend_span(const Model *model, Work *work, long layer, long kv_head, long span, float *scores) {
    long size = model->head_size, group = model->heads / model->kv_heads;
    Head head = head_of(model, work, layer, kv_head, work->spans[span]);
    long end = work->spans[span + 1] * group;
    for (long first = work->spans[span] * group; first < end; first += TILE) {
        long count = least(TILE, end - first), positions[TILE];
        float *outs[TILE];
        for (long i = 0; i < count; i++) {
            long row = (first + i) / group, member = (first + i) % group;
            positions[i] = work->positions[row];
            outs[i] = work->attended + (row * model->heads + kv_head * group + member) * size;
        }
        attend(&head, count, work->queries + (kv_head * work->rows * group + first) * size, positions, outs, scores);
    }
}

/* Normalize the state of the listed rows, or of all if `rows` is null. */
static void norm_stage(Thread *thread, const float *weight, const long *rows, long count) {
    const Work *work = thread->work;
    long hidden = thread->model->hidden;
    FOR_EACH_TASK(i, count)
        normalize(work->state + (rows ? rows[i] : i) * hidden, weight, hidden, thread->model->epsilon, work->normed + i * hidden);
}

static void product_stage(Thread *thread, const Matrix *matrix, const float *x, long rows, enum Ending ending, float *out) {
    long width = matrix->count * width_of(ending);
    FOR_EACH_TASK(task, (rows + MOST_ROWS - 1) / MOST_ROWS * matrix->count) {
        long first = task / matrix->count * MOST_ROWS;
        multiply(matrix, task % matrix->count, x + first * matrix->depth, least(MOST_ROWS, rows - first), ending, out + first * width);
    }
}

static void run_layer(Thread *thread, long index) {
    const Model *model = thread->model;
    const Layer *layer = model->layers + index;
    Work *work = thread->work;
    long rows = work->rows, spans = work->span_count;

    norm_stage(thread, layer->attention_norm, 0, rows);
    product_stage(thread, &layer->qkv, work->normed, rows, STORE, work->qkv);
    FOR_EACH_TASK(task, model->kv_heads * spans) prepare_span(model, work, index, task / spans, task % spans);
    FOR_EACH_TASK(task, model->kv_heads * spans) attend_span(model, work, index, task / spans, task % spans, thread->scores);
    product_stage(thread, &layer->output, work->attended, rows, ADD, work->state);

    norm_stage(thread, layer->mlp_norm, 0, rows);
    product_stage(thread, &layer->gate_up, work->normed, rows, GATE, work->inner);
    product_stage(thread, &layer->down, work->inner, rows, ADD, work->state);
}

long tile_rows(void) { return TILE; }

/* Any number of threads call this with the same work. It is done when all have returned. */
void forward(const Model *model, Work *work, float *scores) {
    Thread *thread = &(Thread){model, work, scores, 0};
    FOR_EACH_TASK(row, work->rows) copy_column(&model->embedding, work->tokens[row], work->state + row * model->hidden);
    for (long layer = 0; layer < model->layer_count; layer++) run_layer(thread, layer);
    if (!work->output_count) return;
    norm_stage(thread, model->norm, work->outputs, work->output_count);
    product_stage(thread, &model->head, work->normed, work->output_count, STORE, work->logits);
}
