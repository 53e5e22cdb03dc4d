/* The order of asynchronous operations. While that is checked they happen when they are issued, but as the accesses of
 * agents of their own, of which a thread learns only by the wait that covers them.
 */
#include "check.h"

/* An mbarrier's agent is numbered like a thread. Any beyond that many have none, and their operations are the thread's. */
static const Handover *mbarrier_agent(Block *b, const u64 *barrier) {
    Handover *handover = handover_at(b, (u64)barrier, 1);
    Watch *owner = watch_of(owner_of(b, (u64)barrier));
    if (!handover->agent && owner->mbarriers < 1 << THREAD_BITS) handover->agent = ++owner->mbarriers;
    return handover->agent ? handover : NULL;
}

/* Until `end_async`, the block's accesses are those of an operation in one of thread t's queues. */
void begin_async(WHERE, u32 queue, const u64 *barrier) {
    if (!orders(b)) return;
    Watch *w = watch_of(b);
    Lane *lane = &w->lanes[t];
    if (w->checker->checks & CHECK_ASYNC) {
        if (queue == QUEUE_BULK) lane->bulk_site = site, lane->bulk_time = lane->queues[queue].time, w->has_stored_bulk = 1;
        if (queue == QUEUE_PRODUCTS && !lane->product_fences) fail_check(b, t, site, &(Fault){.kind = "product fence"});
    }
    const Handover *handover = barrier ? mbarrier_agent(b, barrier) : NULL;
    /* The check of shared memory alone says nothing of waits, so to it a thread's copies are the thread's own. */
    int is_apart = queue == QUEUE_PRODUCTS || w->checker->checks & (CHECK_RACE | CHECK_ASYNC);
    if (handover) {
        u32 owner = watch_of(owner_of(b, (u64)barrier))->block;
        w->issuing = (Touch){owner, handover->phases, handover->agent - 1, QUEUE_MBARRIER};
    } else if (!barrier && is_apart) {
        w->issuing = (Touch){w->block, lane->queues[queue].time, t, queue};
    }
}

void end_async(Block *b) {
    if (orders(b)) watch_of(b)->issuing.block = 0;
}

/* The phase will cover what the thread knows of, and with `covers_copies` all its cp.async so far. */
void order_signal(Block *b, u32 t, const u64 *barrier, int covers_copies) {
    if (!orders(b)) return;
    Watch *w = watch_of(b);
    Clock **arrivals = &handover_at(b, (u64)barrier, 1)->clocks[0];
    publish(b, t, arrivals);
    if (covers_copies)
        learn_time(w->checker, arrivals, w->block, QUEUE_COPIES, t, ++w->lanes[t].queues[QUEUE_COPIES].time, 0);
}

void order_phase(Block *b, const u64 *barrier) {
    if (!orders(b)) return;
    Checker *c = watch_of(b)->checker;
    Handover *handover = handover_at(b, (u64)barrier, 1);
    if (handover->agent) {
        u32 owner = watch_of(owner_of(b, (u64)barrier))->block;
        learn_time(c, &handover->clocks[0], owner, QUEUE_MBARRIER, handover->agent - 1, ++handover->phases, 0);
    }
    learn(c, &handover->completed, handover->clocks[0]);
}

void order_phase_wait(Block *b, u32 t, const u64 *barrier, int acquires) {
    const Handover *handover = orders(b) ? handover_at(b, (u64)barrier, 0) : NULL;
    if (!handover) return;
    Checker *c = watch_of(b)->checker;
    View *view = own_view(b, t);
    learn(c, acquires || !(c->checks & CHECK_RACE) ? &view->known : &view->observed[0], handover->completed);
}

void order_commit(Block *b, u32 t, u32 queue) {
    if (!orders(b)) return;
    QueueTimes *times = &watch_of(b)->lanes[t].queues[queue];
    times->groups[times->commits++ % OPEN_GROUPS] = ++times->time;
}

void order_await(Block *b, u32 t, u32 queue, u32 newest, int reads_only) {
    if (!orders(b)) return;
    Watch *w = watch_of(b);
    QueueTimes *times = &w->lanes[t].queues[queue];
    if (queue == QUEUE_PRODUCTS) w->lanes[t].is_fenced = 0;
    if (times->commits <= newest) return;
    u32 time = times->groups[(times->commits - 1 - MIN(newest, OPEN_GROUPS - 1)) % OPEN_GROUPS];
    if (time <= times->waited && queue != QUEUE_BULK) return; /* whose last wait may have been for reads only */
    times->waited = MAX(times->waited, time);
    u32 issuer = queue == QUEUE_PRODUCTS ? t / WARPGROUP * WARPGROUP : t;
    learn_time(w->checker, &own_view(b, t)->known, w->block, reads_only ? AGENT_BULK_READS : queue, issuer, time, 0);
}

/* The block has ended, and with it its claim to the shared memory that a bulk store may still be reading. */
void check_bulk_stores(Block *b) {
    Watch *w = watch_of(b);
    for (u32 t = 0; w->has_stored_bulk && t < b->schedule->threads; t++) {
        Lane *lane = &w->lanes[t];
        if (lane->bulk_site && lane->bulk_time >= lane->queues[QUEUE_BULK].waited)
            warn(b, t, lane->bulk_site, &(Fault){.kind = "bulk exit"});
        lane->bulk_site = 0;
    }
    w->has_stored_bulk = 0;
}

void tenon_fence_proxy(Block *b, u32 t) { publish(b, t, &watch_of(b)->proxied); }

void tenon_fence_products(Block *b, u32 t) { watch_of(b)->lanes[t].product_fences++, watch_of(b)->lanes[t].is_fenced = 1; }

/* emit/products.py describes the times of registers. */
u32 tenon_product_time(Block *b, u32 t) { return watch_of(b)->lanes[t].queues[QUEUE_PRODUCTS].time + 1; }

u32 tenon_change_time(Block *b, u32 t) { return ~watch_of(b)->lanes[t].product_fences; }

/* Compilers move arithmetic down past a fence, so any fence since the last wait will do. */
void tenon_feed_product(WHERE, u32 time) {
    if (time == tenon_change_time(b, t) && !watch_of(b)->lanes[t].is_fenced)
        fail_check(b, t, site, &(Fault){.kind = "product fence"});
}

void tenon_use_product(WHERE, u32 time, u32 is_result) {
    if (time > watch_of(b)->lanes[t].queues[QUEUE_PRODUCTS].waited)
        fail_check(b, t, site, &(Fault){.kind = is_result ? "product" : "factor"});
}
