/* A whole forward pass of a Llama-like model, in one call. structures.py mirrors the structures. */

#include "attention.h"
#include "product.h"
#include "tasks.h"

/* A layer of architecture.py. What it does not have is null. */
typedef struct {
    Matrix qkv[3], output, gate, up, down;
    const float *attention_norm, *mlp_norm, *query_norm, *key_norm, *post_attention_norm, *post_mlp_norm;
    const float *rope; /* RoPE's table: [position][cosines, sines][rope_pairs] */
    long rope_pairs, window;
} Layer;

typedef struct {
    Matrix embedding, head;
    const Layer *layers;
    const float *norm;
    half *pool; /* The paged KV cache: [page][layer][kv head][keys, values] */
    long layer_count, hidden, heads, kv_heads, head_size, uses_gelu;
    float epsilon, attention_scale, embedding_scale;
} Model;

/* A row is one token. Rows of one sequence are adjacent and in order. */
typedef struct {
    const long *tokens, *positions;
    const long *tables;  /* For each row, where its sequence's block table begins in `pages`. */
    const long *pages;
    const long *spans;   /* Where each short run of rows of one sequence begins, and the end. */
    const long *outputs; /* The rows that need logits. */
    float *state, *normed, *qkv, *queries, *attended, *inner;
    RoundedGroup *rounded; /* Null if no matrix has blocks. */
    float *logits;
    long rows, span_count, output_count;
    Progress progress;
} Work;

typedef struct {
    const Model *model;
    const Work *work;
    Tasks *tasks;
    float *scores;
} Thread;

/* What becomes of a product. */
enum Ending { STORE, ADD };

static void normalize(const float *x, const float *weight, long size, float epsilon, float *out) {
    vec squares = splat(0);
    long i = 0;
    for (; i + LANES <= size; i += LANES) squares = fused(AT(x + i), AT(x + i), squares);
    float sum = total(squares);
    for (; i < size; i++) sum += x[i] * x[i];
    float scale = 1 / sqrtf(sum / size + epsilon);
    for (i = 0; i < size; i++) out[i] = x[i] * scale * weight[i];
}

/* SiLU is x * sigmoid(x). GELU's tanh approximation is the same with another argument. */
INLINE vec activate(const Model *model, vec x) {
    vec argument = x;
    if (model->uses_gelu) argument = 1.59576912f * (x + 0.044715f * x * x * x);
    return x / (1 + exponential(-argument));
}

/* Normalize one query or key, and apply RoPE for its position, as far as the layer does. */
static void place_in_sequence(const Model *model, const Layer *layer, const float *norm, long position, float *x) {
    if (norm) normalize(x, norm, model->head_size, model->epsilon, x);
    if (!layer->rope) return;
    long pairs = layer->rope_pairs;
    const float *cosines = layer->rope + position * 2 * pairs, *sines = cosines + pairs;
    for (long i = 0; i < pairs; i++) {
        float a = x[i], b = x[i + pairs];
        x[i] = a * cosines[i] - b * sines[i];
        x[i + pairs] = b * cosines[i] + a * sines[i];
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
static void prepare_span(const Model *model, const Work *work, long index, long kv_head, long span) {
    const Layer *layer = model->layers + index;
    long size = model->head_size, group = model->heads / model->kv_heads;
    long query_width = model->heads * size, key_width = padded(model->kv_heads * size);
    Head head = head_of(model, work, index, kv_head, work->spans[span]);
    for (long row = work->spans[span]; row < work->spans[span + 1]; row++) {
        float *qkv = work->qkv + row * (query_width + 2 * key_width);
        float *queries = qkv + kv_head * group * size, *key = qkv + query_width + kv_head * size;
        float *scaled = work->queries + (kv_head * work->rows + row) * group * size;
        long position = work->positions[row];
        for (long i = 0; i < group; i++) place_in_sequence(model, layer, layer->query_norm, position, queries + i * size);
        for (long i = 0; i < group * size; i++) scaled[i] = queries[i] * model->attention_scale;
        place_in_sequence(model, layer, layer->key_norm, position, key);
        store_kv(&head, position, key, key + key_width);
    }
}

/* The queries that share a key head go through its pages together. */
static void attend_span(const Model *model, const Work *work, long layer, long kv_head, long span, float *scores) {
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

static void embedding_stage(const Thread *thread) {
    const Model *model = thread->model;
    FOR_EACH_TASK(thread->tasks, row, thread->work->rows) {
        float *state = thread->work->state + row * model->hidden;
        expand(&model->embedding, thread->work->tokens[row], 1, state);
        for (long i = 0; i < model->hidden; i++) state[i] *= model->embedding_scale;
    }
}

/* Normalize the state of the listed rows, or of all if `rows` is null. */
static Activations norm_stage(const Thread *thread, const float *weight, const long *rows, long count) {
    const Work *work = thread->work;
    long hidden = thread->model->hidden;
    Activations normed = {work->normed, work->rounded, count, hidden};
    FOR_EACH_TASK(thread->tasks, i, count) {
        normalize(work->state + (rows ? rows[i] : i) * hidden, weight, hidden, thread->model->epsilon, work->normed + i * hidden);
        if (work->rounded) round_row(&normed, i);
    }
    return normed;
}

INLINE long batches_of(const Activations *x) { return (x->rows + MOST_ROWS - 1) / MOST_ROWS; }

/* The products of x with `count` matrices, side by side in each row of `out`. */
static void product_stage(const Thread *thread, const Matrix *matrices, long count, const Activations *x, enum Ending ending, float *out) {
    long panels = 0;
    for (long i = 0; i < count; i++) panels += matrices[i].panels;
    FOR_EACH_TASK(thread->tasks, task, batches_of(x) * panels) {
        long first = task / panels * MOST_ROWS, rows = least(MOST_ROWS, x->rows - first), panel = task % panels;
        Sums sums[rows], *target = (Sums *)out + first * panels + panel;
        const Matrix *matrix = matrices;
        for (; panel >= matrix->panels; matrix++) panel -= matrix->panels;
        multiply(matrix, panel, x, first, rows, sums);
        for (long row = 0; row < rows; row++, target += panels)
            FOR_PANEL(v) {
                if (ending == ADD) (*target)[v] += sums[row][v];
                else (*target)[v] = sums[row][v];
            }
    }
}

static void gate_stage(const Thread *thread, const Layer *layer, const Activations *x) {
    long panels = layer->gate.panels;
    FOR_EACH_TASK(thread->tasks, task, batches_of(x) * panels) {
        long first = task / panels * MOST_ROWS, rows = least(MOST_ROWS, x->rows - first), panel = task % panels;
        Sums gates[rows], ups[rows], *target = (Sums *)thread->work->inner + first * panels + panel;
        multiply(&layer->gate, panel, x, first, rows, gates);
        multiply(&layer->up, panel, x, first, rows, ups);
        for (long row = 0; row < rows; row++, target += panels)
            FOR_PANEL(v) (*target)[v] = activate(thread->model, gates[row][v]) * ups[row][v];
    }
}

/* Add values * matrix to the residual stream, through a norm if there is one. */
static void residual_stage(const Thread *thread, const Matrix *matrix, const float *values, const float *norm) {
    const Work *work = thread->work;
    long hidden = thread->model->hidden;
    Activations x = {values, work->rounded, work->rows, matrix->depth};
    if (has_blocks(matrix)) FOR_EACH_TASK(thread->tasks, row, x.rows) round_row(&x, row);
    product_stage(thread, matrix, 1, &x, norm ? STORE : ADD, norm ? work->normed : work->state);
    if (!norm) return;
    FOR_EACH_TASK(thread->tasks, row, x.rows) {
        float *result = work->normed + row * hidden;
        normalize(result, norm, hidden, thread->model->epsilon, result);
        for (long i = 0; i < hidden; i++) work->state[row * hidden + i] += result[i];
    }
}

static void run_layer(const Thread *thread, long index) {
    const Model *model = thread->model;
    const Layer *layer = model->layers + index;
    const Work *work = thread->work;
    long spans = work->span_count, span_tasks = model->kv_heads * spans;

    Activations normed = norm_stage(thread, layer->attention_norm, 0, work->rows);
    product_stage(thread, layer->qkv, 3, &normed, STORE, work->qkv);
    FOR_EACH_TASK(thread->tasks, task, span_tasks) prepare_span(model, work, index, task / spans, task % spans);
    FOR_EACH_TASK(thread->tasks, task, span_tasks) attend_span(model, work, index, task / spans, task % spans, thread->scores);
    residual_stage(thread, &layer->output, work->attended, layer->post_attention_norm);

    normed = norm_stage(thread, layer->mlp_norm, 0, work->rows);
    gate_stage(thread, layer, &normed);
    residual_stage(thread, &layer->down, work->inner, layer->post_mlp_norm);
}

long tile_rows(void) { return TILE; }

/* Any number of threads call this with the same work. It is done when all have returned. */
void forward(const Model *model, Work *work, float *scores) {
    const Thread *thread = &(Thread){model, work, &(Tasks){&work->progress, 0}, scores};
    embedding_stage(thread);
    for (long layer = 0; layer < model->layer_count; layer++) run_layer(thread, layer);
    if (!work->output_count) return;
    Activations normed = norm_stage(thread, model->norm, work->outputs, work->output_count);
    product_stage(thread, &model->head, 1, &normed, STORE, work->logits);
}
