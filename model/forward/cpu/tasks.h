/* Shares the stages of a forward pass among threads.
 *
 * Threads number the tasks of all stages in one sequence, and each takes the next that is free.
 * A stage waits for the tasks before it and not for threads, so a late thread delays nobody.
 */
#pragma once

#include <sched.h>
#include <stdatomic.h>

#include "simd.h"

/* What the threads share. */
typedef struct {
    long threads;
    atomic_long taken, done;
} Progress;

/* One thread's place among the tasks. */
typedef struct {
    Progress *progress;
    long stage_start;
} Tasks;

static void wait_for(atomic_long *done, long count) {
    for (long spins = 0; atomic_load_explicit(done, memory_order_acquire) < count; spins++)
        spins < 2000 ? relax() : (void)sched_yield();
}

/* Take the next tasks of a stage of `count`: many at first and then fewer, to end together. */
static long take(Tasks *tasks, long count, long *first) {
    Progress *progress = tasks->progress;
    long end = tasks->stage_start + count, next = atomic_load(&progress->taken);
    while (next < end) {
        long share = 1 + (end - next - 1) / (2 * progress->threads);
        if (atomic_compare_exchange_weak(&progress->taken, &next, next + share)) {
            wait_for(&progress->done, tasks->stage_start);
            *first = next - tasks->stage_start;
            return share;
        }
    }
    tasks->stage_start = end;
    return 0;
}

#define FOR_EACH_TASK(tasks, task, count)                                                          \
    for (long first_, share_; (share_ = take(tasks, count, &first_));                              \
         atomic_fetch_add(&(tasks)->progress->done, share_))                                       \
        for (long task = first_; task < first_ + share_; task++)
