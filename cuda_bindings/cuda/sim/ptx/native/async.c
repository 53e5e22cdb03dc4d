/* Asynchronous operations: cp.async, bulk and tensor copies, st.async, red.async and wgmma.
 *
 * Every one starts in tenon_issue and ends in `complete`. Ordinarily that is at once. In a launch that delays copies
 * it is at the wait that covers it, or else when the cluster ends, so that a kernel which waits wrongly goes wrong.
 */
#include "runtime.h"

typedef struct Pending {
    struct Pending *next;
    Block *b; /* who issued it */
    u32 t, site;
    u64 group, serial;
    Async operation;
    _Alignas(16) char details[];
} Pending;

typedef struct { Pending *first, *last; u64 committed; } Queue;

typedef struct Queues {
    u64 issued;
    Pending *completing; /* kept here so that a fault does not leak it */
    Queue signalling;    /* what reports to this block's mbarriers */
    Queue groups[][QUEUE_MBARRIER];
} Queues;

static Queues *queues_of(Block *b) {
    Schedule *s = b->schedule;
    if (!s->queues && !(s->queues = calloc(1, sizeof(Queues) + s->threads * sizeof s->queues->groups[0])))
        out_of_memory(s->worker);
    return s->queues;
}

/* A warpgroup's products are queued once, with its first thread. Each thread counts its own commits. */
static Queue *group_queue(Block *b, u32 t, u32 queue) {
    return &queues_of(b)->groups[queue == QUEUE_PRODUCTS ? t / WARPGROUP * WARPGROUP : t][queue];
}

static u64 *mbarrier_of(WHERE, const Async *operation) {
    u32 flags = ACCESS_WRITE | ACCESS_UPDATE | ACCESS_STRONG | ACCESS_MBARRIER;
    return (u64 *)tenon_access(b, t, site, operation->mbarrier, 8, 8, flags);
}

static void copy_bytes(WHERE, const Async *operation) {
    u32 size = operation->size, read_size = MIN(operation->read_size, size), alignment = operation->alignment;
    if (size % alignment) tenon_fault(b, t, site, "bulk size");
    if (!size) return;
    u32 writing = operation->to_space | ACCESS_WRITE | (operation->reduction ? ACCESS_STRONG : 0);
    const char *from = operation->details;
    if (operation->kind == ASYNC_COPY && read_size)
        from = tenon_access(b, t, site, operation->from, read_size, alignment, operation->from_space);
    char *to = tenon_access(b, t, site, operation->to, size, alignment, writing);
    if (read_size) store_bytes(to, from, read_size, operation->reduction, operation->format);
    memset(to + read_size, 0, size - read_size);
}

static void complete(WHERE, const Async *operation) {
    u32 bytes = operation->size;
    switch (operation->kind) {
    case ASYNC_COPY: case ASYNC_STORE: copy_bytes(b, t, site, operation); break;
    case ASYNC_TENSOR_LOAD: case ASYNC_TENSOR_STORE: bytes = copy_tensor(b, t, site, operation); break;
    case ASYNC_PRODUCT: revisit_factors(b, t, site, operation->details);
    }
    if (operation->queue == QUEUE_MBARRIER)
        tenon_mbarrier_update(b, mbarrier_of(b, t, site, operation), operation->kind == ASYNC_ARRIVAL, 0, -bytes);
}

/* Completes the operation that follows `previous` in a queue of block b, or the first one. */
static void complete_queued(Block *b, Queue *queue, Pending *previous) {
    Queues *queues = b->schedule->queues;
    Pending **link = previous ? &previous->next : &queue->first, *pending = *link;
    if (pending->operation.kind == ASYNC_ARRIVAL) { /* it reports the thread's earlier cp.async */
        Queue *copies = group_queue(pending->b, pending->t, QUEUE_COPIES);
        while (copies->first && copies->first->serial < pending->serial) complete_queued(pending->b, copies, NULL);
    }
    if (!(*link = pending->next)) queue->last = previous;
    queues->completing = pending;
    complete(pending->b, pending->t, pending->site, &pending->operation);
    queues->completing = NULL;
    free(pending);
}

void tenon_issue(WHERE, const Async *operation) {
    Block *holder = b;
    const u64 *barrier = operation->queue == QUEUE_MBARRIER ? mbarrier_of(b, t, site, operation) : NULL;
    if (barrier && !(holder = owner_of(b, (u64)barrier))) tenon_fault(b, t, site, "mbarrier");
    if (barrier) order_signal(b, t, barrier, operation->kind == ASYNC_ARRIVAL);
    if (!launch_of(b)->delays_copies) {
        if (operation->kind == ASYNC_PRODUCT) return;
        begin_async(b, t, site, operation->queue, barrier);
        complete(b, t, site, operation);
        return end_async(b);
    }
    Queue *queue = operation->queue == QUEUE_MBARRIER ? &queues_of(holder)->signalling
                                                      : group_queue(b, t, operation->queue);
    u64 serial = queues_of(b)->issued++;
    Pending *pending = malloc(sizeof *pending + operation->details_size);
    if (!pending) out_of_memory(b->schedule->worker);
    *pending = (Pending){NULL, b, t, site, queue->committed, serial, *operation};
    if (operation->details)
        pending->operation.details = memcpy(pending->details, operation->details, operation->details_size);
    *(queue->last ? &queue->last->next : &queue->first) = pending;
    queue->last = pending;
}

/* Issues an operation for each block of a mask, with its target and mbarrier at the same places in that block. */
void tenon_multicast(WHERE, const Async *operation, u32 ranks) {
    if (ranks >> b->cluster_blocks)
        raise_fault(b, t, site, &(Fault){.kind = "multicast", .address = ranks, .limit = b->cluster_blocks});
    EACH_BIT(rank, ranks) {
        Async one = *operation;
        one.to = IN_BLOCK(operation->to, rank), one.mbarrier = IN_BLOCK(operation->mbarrier, rank);
        tenon_issue(b, t, site, &one);
    }
}

void tenon_commit(Block *b, u32 t, u32 queue) {
    order_commit(b, t, queue);
    if (launch_of(b)->delays_copies) queues_of(b)->groups[t][queue].committed++;
}

/* Completes the thread's committed groups, all but the newest few. */
void tenon_await(Block *b, u32 t, u32 queue, u32 newest, int reads_only) {
    order_await(b, t, queue, newest, reads_only);
    if (!b->schedule->queues) return;
    Queue *waiting = group_queue(b, t, queue);
    u64 committed = b->schedule->queues->groups[t][queue].committed;
    while (waiting->first && waiting->first->group + newest < committed) complete_queued(b, waiting, NULL);
}

/* Completes the oldest operation that reports to one of the block's mbarriers. Returns whether there was one. */
int complete_next(Block *b, const u64 *barrier) {
    if (!b->schedule->queues) return 0;
    Queue *queue = &b->schedule->queues->signalling;
    for (Pending *previous = NULL, *pending = queue->first; pending; previous = pending, pending = pending->next)
        if (pending->operation.mbarrier == (u64)barrier) return complete_queued(b, queue, previous), 1;
    return 0;
}

static void each_queue(Block *b, void (*visit)(Block *, Queue *)) {
    Queues *queues = b->schedule->queues;
    if (!queues) return;
    visit(b, &queues->signalling);
    for (u32 t = 0; t < b->schedule->threads; t++)
        for (u32 queue = 0; queue < QUEUE_MBARRIER; queue++) visit(b, &queues->groups[t][queue]);
}

static void drain(Block *b, Queue *queue) {
    while (queue->first) complete_queued(b, queue, NULL);
    queue->committed = 0;
}

static void discard(Block *b, Queue *queue) {
    for (Pending *pending; (pending = queue->first); free(pending)) queue->first = pending->next;
}

void complete_all(Block *b) { each_queue(b, drain); }

void destroy_queues(Block *b) {
    each_queue(b, discard);
    if (b->schedule->queues) free(b->schedule->queues->completing);
    free(b->schedule->queues);
}
