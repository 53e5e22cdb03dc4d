/* What orders the accesses of threads: barriers, warp collectives, fences, and releases that an acquire observes.
 *
 * This is PTX's memory model, with allowances for what GPUs do and programs rely on. A barrier extends a fence to
 * all its threads, so that one may fence and another make the strong access. And though shuffles, votes and relaxed
 * cluster barriers publish no write, a thread's read is over before its partners go on.
 */
#include "check.h"

u32 tick(Block *b) {
    watch_of(b)->checker->stamp++;
    if (!++watch_of(b)->now) tenon_fault(b, 0, 0, "clock");
    return watch_of(b)->now;
}

static void merge_view(Checker *c, View *into, const View *from) {
    for (u32 i = 0; i < 2 * SCOPES - 1; i++)
        if (from->clocks[i]) learn(c, &into->clocks[i], from->clocks[i]);
}

static void clear_view(Checker *c, View *view) {
    for (u32 i = 0; i < 2 * SCOPES - 1; i++)
        if (view->clocks[i]) unlearn(c, &view->clocks[i]);
}

View *own_view(Block *b, u32 t) {
    watch_of(b)->has_views = 1;
    return &watch_of(b)->lanes[t].view;
}

void order_block(Block *b) {
    if (!orders(b)) return;
    Watch *w = watch_of(b);
    w->epoch = tick(b);
    for (u32 t = 0; w->has_views && t < b->schedule->threads; t++) {
        merge_view(w->checker, &w->common, &w->lanes[t].view);
        clear_view(w->checker, &w->lanes[t].view);
    }
    w->has_views = w->has_met = 0;
}

/* Forgets the block that was here before. */
void reset_order(Block *b) {
    Watch *w = watch_of(b);
    Checker *c = w->checker;
    order_block(b);
    clear_view(c, &w->common);
    for (u32 number = 0; number < BARRIERS; number++) clear_view(c, &w->barriers[number]);
    unlearn(c, &w->cluster_arrivals);
    unlearn(c, &w->proxied);
    for (u64 i = 0; i < w->handovers.capacity; i++) {
        Handover *handover = w->handovers.entries[i].value;
        if (!handover) continue;
        for (u32 s = 0; s < SCOPES - 1; s++) unlearn(c, &handover->clocks[s]);
        unlearn(c, &handover->completed);
        give_piece(c, PIECE_HANDOVER, handover);
        w->handovers.entries[i].value = NULL;
    }
    w->handovers.count = w->mbarriers = 0;
}

/* The slow side of asking whether an access happens before what thread t does now. */
int has_heard_of(Block *b, u32 t, const Touch *earlier, int is_read) {
    const Watch *w = watch_of(b);
    const Lane *lane = &w->lanes[t];
    is_read &= earlier->agent == AGENT_THREAD || earlier->agent == QUEUE_BULK;
    u32 reads = earlier->agent == AGENT_THREAD ? AGENT_READS : AGENT_BULK_READS;
    int in_warp = reads == AGENT_READS && earlier->block == w->block && earlier->thread / 32 == t / 32;
    if (is_read && in_warp && earlier->time < lane->met[earlier->thread % 32]) return 1;
    const Clock *clocks[] = {lane->view.known, w->common.known};
    for (u32 i = 0; i < 2; i++) {
        if (!clocks[i]) continue;
        if (earlier->time < known_time(w->checker, clocks[i], earlier->block, earlier->agent, earlier->thread)) return 1;
        if (is_read && earlier->time < known_time(w->checker, clocks[i], earlier->block, reads, earlier->thread)) return 1;
    }
    return 0;
}

/* Whether it would happen before, had the thread or its block made a fence after the strong reads so far. */
int has_observed(Block *b, u32 t, const Touch *earlier) {
    const Watch *w = watch_of(b);
    for (u32 s = 0; s < 2 * (SCOPES - 1); s++) {
        const Clock *clock = (s % 2 ? &w->common : &w->lanes[t].view)->observed[s / 2];
        if (earlier->time < known_time(w->checker, clock, earlier->block, earlier->agent, earlier->thread)) return 1;
    }
    return 0;
}

static void publish_reads(Block *b, u32 t, Clock **into) {
    Watch *w = watch_of(b);
    const u32 *met = w->lanes[t].met;
    if (met[t % 32] > w->epoch) learn_times(w->checker, into, w->block, AGENT_READS, t / 32, met, 0);
}

/* Adds all that happens before this point in thread t to a clock. */
void publish(Block *b, u32 t, Clock **into) {
    Watch *w = watch_of(b);
    learn(w->checker, into, w->common.known);
    learn(w->checker, into, w->lanes[t].view.known);
    publish_reads(b, t, into);
    learn_time(w->checker, into, w->block, AGENT_THREAD, t, tick(b), w->epoch);
}

/* Adds all that some lanes of the warp at thread `first` have done or know to a view. */
static void gather(Block *b, u32 first, u32 lanes, View *into) {
    Watch *w = watch_of(b);
    u32 times[32] = {0}, now = tick(b);
    EACH_BIT(lane, lanes) times[lane] = now, merge_view(w->checker, into, &w->lanes[first + lane].view);
    EACH_BIT(lane, ~lanes ? lanes : 0) publish_reads(b, first + lane, &into->known);
    learn_times(w->checker, &into->known, w->block, AGENT_THREAD, first / 32, times, 0);
}

/* Lanes that knew the same before will again, so that is worked out once. */
static void scatter(Block *b, u32 first, u32 lanes, const View *from) {
    Checker *c = watch_of(b)->checker;
    const View *previous = NULL;
    View before;
    EACH_BIT(lane, lanes) {
        View *view = own_view(b, first + lane);
        int repeats = previous && !memcmp(view, &before, sizeof before);
        before = *view;
        if (repeats) clear_view(c, view);
        merge_view(c, view, repeats ? previous : from);
        previous = view;
    }
}

void order_lanes(Block *b, u32 first, u32 lanes) {
    if (!orders(b)) return;
    View all = {0};
    gather(b, first, lanes, &all);
    scatter(b, first, lanes, &all);
    clear_view(watch_of(b)->checker, &all);
}

void order_reads(Block *b, u32 first, u32 lanes) {
    if (!orders(b)) return;
    u32 now = tick(b), times[32];
    watch_of(b)->has_met = 1;
    for (u32 other = 0; other < 32; other++) times[other] = lanes >> other & 1 ? now : 0;
    EACH_BIT(lane, lanes) {
        u32 *met = watch_of(b)->lanes[first + lane].met;
        if (!~lanes) memcpy(met, times, sizeof times);
        else EACH_BIT(other, lanes) met[other] = now;
    }
}

void order_arrival(Block *b, u32 barrier, u32 warp) {
    if (orders(b)) gather(b, 32 * warp, b->schedule->warps[warp].alive, &watch_of(b)->barriers[barrier]);
}

void order_release(Block *b, u32 barrier, u32 warps) {
    if (!orders(b)) return;
    View *arrivals = &watch_of(b)->barriers[barrier];
    EACH_BIT(w, warps) scatter(b, 32 * w, b->schedule->warps[w].alive, arrivals);
    clear_view(watch_of(b)->checker, arrivals);
}

static Clock **cluster_clock(Block *b) { return &watch_of(b->schedule->cluster->blocks[0])->cluster_arrivals; }

/* Unless it releases, it tells only that the block has started, and what came before the thread's last fence. */
void order_cluster_arrival(Block *b, u32 t, int releases) {
    if (!orders(b)) return;
    Watch *w = watch_of(b);
    Checker *c = w->checker;
    if (releases || !(c->checks & CHECK_RACE)) return publish(b, t, cluster_clock(b));
    learn(c, cluster_clock(b), w->lanes[t].view.fenced[SCOPE_CLUSTER - 1]);
    learn(c, cluster_clock(b), w->common.fenced[SCOPE_CLUSTER - 1]);
    learn_time(c, cluster_clock(b), w->block, AGENT_THREAD, t, 0, 1);
    learn_time(c, cluster_clock(b), w->block, AGENT_READS, t, tick(b), w->epoch);
}

void order_cluster_wait(Block *b, u32 t) {
    if (orders(b)) learn(watch_of(b)->checker, &own_view(b, t)->known, *cluster_clock(b));
}

void tenon_fence(Block *b, u32 t, u32 flags) {
    Watch *w = watch_of(b);
    View *view = own_view(b, t);
    for (u32 s = 0; flags & ACCESS_ACQUIRE && s < scope_of(flags); s++) {
        learn(w->checker, &view->known, view->observed[s]);
        learn(w->checker, &view->known, w->common.observed[s]);
    }
    if (!(flags & ACCESS_RELEASE)) return;
    Clock *now = NULL;
    publish(b, t, &now);
    for (u32 s = 0; s < scope_of(flags); s++) learn(w->checker, &view->fenced[s], now);
    unlearn(w->checker, &now);
}

/* Whether threads of these two blocks are in the same instance of a scope. */
int share_scope(const Block *b, u32 block, u32 other, u32 scope) {
    if (scope != SCOPE_CLUSTER) return scope == SCOPE_GPU || (scope == SCOPE_CTA && block == other);
    u32 first[3], second[3], same = 1;
    place_of_block(b, block, first), place_of_block(b, other, second);
    for (u32 axis = 0; axis < 3; axis++) same &= first[axis] / b->cluster_shape[axis] == second[axis] / b->cluster_shape[axis];
    return same;
}

Handover *handover_at(Block *b, u64 address, int creates) {
    Checker *c = watch_of(b)->checker;
    Block *owner = owner_of(b, address);
    Map *map = owner ? &watch_of(owner)->handovers : &c->handovers;
    Handover *found = find_value(map, address);
    return found || !creates ? found : add_value(c, map, address, PIECE_HANDOVER);
}

/* A strong read. Unless it acquires, what it observes waits for the thread's next fence. */
void acquire_through(Block *b, u32 t, u64 address, u32 flags) {
    Watch *w = watch_of(b);
    const Handover *handover = handover_at(b, address, 0);
    for (u32 s = 0; handover && s < scope_of(flags); s++) {
        if (!handover->clocks[s] || !share_scope(b, w->block, handover->releasers[s], s + 1)) continue;
        View *view = own_view(b, t);
        learn(w->checker, flags & ACCESS_ACQUIRE ? &view->known : &view->observed[s], handover->clocks[s]);
    }
}

/* A strong write. Unless it releases, it publishes what came before the thread's last fence. */
void release_through(Block *b, u32 t, u64 address, u32 flags) {
    Watch *w = watch_of(b);
    Checker *c = w->checker;
    const View *view = &w->lanes[t].view;
    Handover *handover = handover_at(b, address, flags & ACCESS_RELEASE || view->fenced[0] || w->common.fenced[0]);
    if (!handover) return;
    Clock *now = NULL;
    if (flags & ACCESS_RELEASE) publish(b, t, &now);
    /* Correct kernels arrive at other blocks' mbarriers with the default scope, which is the block. */
    for (u32 s = 0; s < (flags & ACCESS_MBARRIER ? 1 : SCOPES - 1); s++) {
        int continues = flags & ACCESS_ATOMIC && share_scope(b, w->block, handover->releasers[s], s + 1);
        if (!continues && !(flags & ACCESS_MBARRIER)) unlearn(c, &handover->clocks[s]);
        handover->releasers[s] = w->block;
        if (s >= scope_of(flags)) continue;
        learn(c, &handover->clocks[s], now ? now : view->fenced[s]);
        learn(c, &handover->clocks[s], w->common.fenced[s]);
    }
    unlearn(c, &now);
}
