/* Runs the threads of one block from each point of suspension to the next.
 *
 * While all threads keep meeting at the same __syncthreads(), the block is "converged" and each step is one call
 * over all of them. Otherwise each warp runs in turn until all its lanes are waiting.
 */
#include "runtime.h"

static const Point *point_of(const Block *b, u32 t) { return &launch_of(b)->kernel->points[b->state[t]]; }

static int all_equal(const u32 *state, u32 count) { return !memcmp(state, state + 1, (count - 1) * sizeof *state); }

void tenon_set_states(Block *b, u32 first, u32 end, u32 state) {
    wmemset((wchar_t *)b->state + first, state, end - first);
}

void start_block(Block *b) {
    if (b->watch) begin_checks(b);
    memset(b->shared, FRESH_BYTE, b->shared_bytes);
    b->schedule->converged = 1;
    const Kernel *kernel = launch_of(b)->kernel;
    if (kernel->suspends) tenon_set_states(b, 0, 32 * b->schedule->warp_count, 1);
    if (kernel->meets_cluster) memset(b->threads, 0, b->schedule->threads * sizeof(Thread));
}

/* The lanes among `lanes` that are at the same point as the first of them. */
static u32 alike(const u32 *state, u32 lanes) {
    u32 same = 0, point = state[__builtin_ctz(lanes)];
    for (u32 lane = 0; lane < 32; lane++) same |= state[lane] == point ? 1u << lane : 0;
    return same & lanes;
}

/* Files lanes that have just stopped under what they wait for. */
static void classify(Block *b, u32 w, u32 lanes) {
    Warp *warp = &b->schedule->warps[w];
    for (u32 group; lanes; lanes &= ~group) {
        group = alike(b->state + 32 * w, lanes);
        switch (point_of(b, 32 * w + __builtin_ctz(group))->wait) {
        case WAIT_EXITED: warp->alive &= ~group; break;
        case WAIT_STEP: warp->ready |= group; break;
        case WAIT_YIELD: warp->yielded |= group; break;
        case WAIT_PHASE: warp->at_phase |= group; break;
        case WAIT_GROUP: warp->at_group |= group; break;
        case WAIT_CLUSTER: warp->at_cluster |= group; break;
        case WAIT_WARP: warp->at_warp |= group; break;
        case WAIT_ACTIVE: warp->at_active |= group; break;
        default: warp->at_barrier |= group;
        }
    }
}

static void complete_collectives(Block *b, u32 w) {
    Warp *warp = &b->schedule->warps[w];
    const Point *points = launch_of(b)->kernel->points;
    const Thread *threads = b->threads + 32 * w;
    const u32 *state = b->state + 32 * w;
    for (u32 pending = warp->at_warp; pending;) {
        u32 leader = __builtin_ctz(pending), members = threads[leader].mask & warp->alive, agreeing = 0;
        const Point *point = &points[state[leader]];
        if (!(members >> leader & 1))
            raise_fault(b, 32 * w + leader, point->site, &(Fault){.kind = "mask", .address = threads[leader].mask});
        EACH_BIT(lane, members & pending)
            if ((threads[lane].mask & warp->alive) == members && points[state[lane]].operation == point->operation)
                agreeing |= 1u << lane;
        pending &= ~agreeing;
        if (agreeing != members) continue;
        exchange(b, 32 * w, members, point);
        warp->at_warp &= ~members;
        warp->ready |= members;
    }
}

/* Lets the lanes that are furthest behind go on, so that they can rejoin the others. */
static void complete_activemask(Block *b, u32 w) {
    Warp *warp = &b->schedule->warps[w];
    const u32 *state = b->state + 32 * w;
    u32 earliest = __builtin_ctz(warp->at_active);
    EACH_BIT(lane, warp->at_active) if (state[lane] < state[earliest]) earliest = lane;
    u32 group = alike(state, warp->at_active & ~0u << earliest);
    EACH_BIT(lane, group) b->threads[32 * w + lane].mask = group;
    warp->at_active &= ~group;
    warp->ready |= group;
}

static void run_warp(Block *b, u32 w) {
    Warp *warp = &b->schedule->warps[w];
    for (;;) {
        if (warp->at_warp) complete_collectives(b, w);
        if (!warp->ready && warp->at_active) complete_activemask(b, w);
        u32 lanes = warp->ready;
        if (!lanes) return;
        if (*b->attention) tenon_attend(b);
        warp->ready = 0;
        for (u32 rest = lanes, group; rest; rest &= ~group) {
            group = alike(b->state + 32 * w, rest);
            const Point *point = point_of(b, 32 * w + __builtin_ctz(group));
            for (u64 left = group; left;) {
                u32 first = __builtin_ctzll(left), end = first + __builtin_ctzll(~(left >> first));
                point->run(b, 32 * w + first, 32 * w + end);
                left &= ~0ull << end;
            }
        }
        classify(b, w, lanes);
    }
}

/* A waiting thread holds its barrier's number in data[0], the thread count in data[1] and its vote in data[2]. */
static u32 barrier_of(const Block *b, u32 t) { return point_of(b, t)->wait == WAIT_BLOCK ? 0 : b->threads[t].data[0]; }

/* Registers that the whole block shares are kept twice: as they were at the last barrier, and will be at the next. */
static void pass_barrier(Block *b) {
    u32 size = launch_of(b)->kernel->lockstep_bytes;
    memcpy(b->lockstep, b->lockstep + size, size);
    order_block(b);
}

static void release(Block *b, u32 number) {
    Schedule *s = b->schedule;
    u32 warps = s->barriers[number].warps, voters = 0, votes = 0, living = 0;
    EACH_BIT(w, warps) {
        if (point_of(b, 32 * w + __builtin_ctz(s->warps[w].parked))->operation < BARRIER_POPC) continue;
        EACH_BIT(lane, s->warps[w].parked) voters++, votes += b->threads[32 * w + lane].data[2];
    }
    EACH_BIT(w, warps) {
        EACH_BIT(lane, voters ? s->warps[w].parked : 0) {
            u32 t = 32 * w + lane, operation = point_of(b, t)->operation;
            u32 holds = operation == BARRIER_AND ? votes == voters : votes != 0;
            b->threads[t].data[2] = operation == BARRIER_POPC ? votes : holds;
        }
        s->warps[w].ready = s->warps[w].parked;
        s->warps[w].parked = 0;
    }
    for (u32 w = 0; w < s->warp_count; w++) living |= (u32)(s->warps[w].alive != 0) << w;
    order_release(b, number, warps);
    if (warps == living) pass_barrier(b);
    s->barriers[number] = (Barrier){0};
}

/* A warp arrives as a whole, once every lane that has not exited is at the barrier. */
static void arrive(Block *b, u32 w) {
    Schedule *s = b->schedule;
    Warp *warp = &s->warps[w];
    u32 t = 32 * w + __builtin_ctz(warp->alive), number = barrier_of(b, t);
    const Point *point = point_of(b, t);
    if (point->wait != WAIT_BLOCK || alike(b->state + 32 * w, warp->alive) != warp->alive)
        EACH_BIT(lane, warp->alive) if (barrier_of(b, 32 * w + lane) != number) return;
    u32 expected = point->wait == WAIT_BLOCK ? 0 : b->threads[t].data[1];
    if (number >= BARRIERS || expected % 32)
        raise_fault(b, t, point->site, &(Fault){.kind = "barrier", .address = number, .size = expected});
    Barrier *barrier = &s->barriers[number];
    check_meeting(b, w, !number && !expected, !barrier->arrived);
    barrier->expected = expected;
    barrier->arrived += 32;
    order_arrival(b, number, w);
    warp->at_barrier = 0;
    if (point->operation == BARRIER_ARRIVE) warp->ready = warp->alive;
    else warp->parked = warp->alive, barrier->warps |= 1u << w;
    if (barrier->arrived == expected) release(b, number);
}

/* Runs the wgmma of the warpgroup that starts at warp `w`, if all its threads are there. */
static void meet_warpgroup(Block *b, u32 w) {
    Warp *warps = b->schedule->warps + w;
    u32 first = 32 * w, count = MIN(WARPGROUP / 32, b->schedule->warp_count - w), waiting = 0, t = 0;
    for (u32 i = 0; i < count; i++) {
        if (warps[i].at_group != warps[i].alive) return;
        if (warps[i].alive && !waiting) t = first + 32 * i + __builtin_ctz(warps[i].alive);
        waiting += __builtin_popcount(warps[i].alive);
    }
    if (!waiting) return;
    u32 site = point_of(b, t)->site;
    if (waiting != WARPGROUP || !all_equal(b->state + first, WARPGROUP)) tenon_fault(b, t, site, "partial warpgroup");
    begin_async(b, first, site, QUEUE_PRODUCTS, NULL);
    multiply(b, first, site);
    end_async(b);
    for (u32 i = 0; i < count; i++) warps[i].ready = warps[i].at_group, warps[i].at_group = 0;
}

void deadlock(Block *b) {
    Schedule *s = b->schedule;
    u32 first = 0, other;
    while (!b->state[first]) first++;
    for (other = first; other < s->threads; other++)
        if (b->state[other] && b->state[other] != b->state[first]) break;
    if (other == s->threads) other = first;
    Fault fault = {.kind = "deadlock", .other_thread = other, .other_site = point_of(b, other)->site};
    raise_fault(b, first, point_of(b, first)->site, &fault);
}

static void diverge(Block *b) {
    Schedule *s = b->schedule;
    s->converged = 0;
    memset(s->barriers, 0, sizeof s->barriers);
    for (u32 w = 0; w < s->warp_count; w++) {
        s->warps[w] = (Warp){.alive = ~0u >> (32 - MIN(32, s->threads - 32 * w))};
        classify(b, w, s->warps[w].alive);
    }
}

/* Returns 1 if the block has finished and 0 if its threads have parted ways. */
static int run_converged(Block *b) {
    Schedule *s = b->schedule;
    for (const Point *point = point_of(b, 0);;) {
        point->run(b, 0, s->threads);
        if (!all_equal(b->state, s->threads)) break;
        point = point_of(b, 0);
        if (point->wait == WAIT_EXITED) return 1;
        if (point->wait != WAIT_BLOCK) break;
        pass_barrier(b);
        if (*b->attention) tenon_attend(b);
    }
    diverge(b);
    return 0;
}

/* Runs the block until it has finished, or others should have a turn. */
Progress advance_block(Block *b) {
    Schedule *s = b->schedule;
    const Kernel *kernel = launch_of(b)->kernel;
    if (!kernel->suspends) return kernel->points[1].run(b, 0, s->threads), FINISHED;
    for (;;) {
        if (s->converged && run_converged(b)) return FINISHED;
        u32 living = 0, ready = 0, yielded = 0, arrivals = 0;
        for (u32 w = 0; w < s->warp_count; w++) {
            Warp *warp = &s->warps[w];
            warp->ready |= warp->yielded | warp->at_phase;
            warp->yielded = warp->at_phase = 0;
            run_warp(b, w);
            if (warp->alive && warp->at_barrier == warp->alive) arrive(b, w);
            living |= (u32)(warp->alive != 0) << w;
        }
        if (!living) return FINISHED;
        if (kernel->multiplies)
            for (u32 w = 0; w < s->warp_count; w += WARPGROUP / 32) meet_warpgroup(b, w);
        for (u32 number = 0; number < BARRIERS; number++) {
            if (s->barriers[number].warps == living && !s->barriers[number].expected) release(b, number);
            arrivals |= s->barriers[number].arrived;
        }
        for (u32 w = 0; w < s->warp_count; w++) {
            ready += __builtin_popcount(s->warps[w].ready);
            yielded |= s->warps[w].yielded;
        }
        if (yielded) return POLLING;
        if (!ready) return STUCK;
        s->converged = !arrivals && ready == s->threads && all_equal(b->state, s->threads);
    }
}
