/* The shared-memory race check.
 *
 * Every byte remembers its last writer and two of its readers. A barrier of the whole block starts a new epoch, which
 * orders everything. Within an epoch, vector clocks record what __syncwarp() and partial barriers have ordered,
 * and what atomics have handed over in a kernel that has fences. Other warp collectives publish no writes, but a
 * lane's read is over before its partners go on, and CUB relies on that.
 */
#include "runtime.h"

typedef struct { u64 time; u32 site; u16 thread, flags; } Touch;
typedef struct { Touch write, reads[2]; } Shadow;

typedef struct Races {
    u64 now, epoch_start;
    u32 threads, across_warps, any_released;
    Shadow *shadows;
    u64 *known;    /* known[t * threads + u]: what thread u did before this time is ordered before thread t */
    u64 *arrivals; /* the same, for each barrier */
    u64 *released; /* the same, for all atomics together */
    u64 (*met)[32]; /* met[t][lane]: when thread t was last in a collective with that lane of its warp */
} Races;

void destroy_races(Races *races) {
    if (!races) return;
    free(races->shadows), free(races->known), free(races->arrivals), free(races->released), free(races->met);
    free(races);
}

Races *create_races(u32 threads, u64 shared_bytes) {
    Races *races = malloc(sizeof *races);
    if (!races) return NULL;
    *races = (Races){
        .threads = threads,
        .shadows = calloc(shared_bytes, sizeof(Shadow)),
        .known = calloc((u64)threads * threads, sizeof(u64)),
        .arrivals = calloc(BARRIERS * threads, sizeof(u64)),
        .released = calloc(threads, sizeof(u64)),
        .met = calloc(threads, sizeof *races->met),
    };
    if (races->shadows && races->known && races->arrivals && races->released && races->met) return races;
    destroy_races(races);
    return NULL;
}

void order_block(Block *b) {
    Races *races = b->schedule->races;
    if (races) races->epoch_start = ++races->now, races->across_warps = races->any_released = 0;
}

static u64 *clock_of(Races *races, u32 t) { return races->known + (u64)t * races->threads; }

static void join(u64 *into, const u64 *from, u32 first, u32 end) {
    for (u32 u = first; u < end; u++) into[u] = MAX(into[u], from[u]);
}

void order_lanes(Block *b, u32 first, u32 lanes) {
    Races *races = b->schedule->races;
    if (!races) return;
    u32 low = races->across_warps ? 0 : first;
    u32 end = races->across_warps ? races->threads : MIN(first + 32, races->threads);
    u64 *joined = clock_of(races, first + __builtin_ctz(lanes));
    races->now++;
    EACH_BIT(lane, lanes) join(joined, clock_of(races, first + lane), low, end), joined[first + lane] = races->now;
    EACH_BIT(lane, lanes) join(clock_of(races, first + lane), joined, low, end);
}

void order_reads(Block *b, u32 first, u32 lanes) {
    Races *races = b->schedule->races;
    if (!races) return;
    u64 now = ++races->now;
    EACH_BIT(lane, lanes) EACH_BIT(other, lanes) races->met[first + lane][other] = now;
}

void order_arrival(Block *b, u32 barrier, u32 warp) {
    Races *races = b->schedule->races;
    if (!races) return;
    u32 lanes = b->schedule->warps[warp].alive;
    order_lanes(b, 32 * warp, lanes);
    const u64 *clock = clock_of(races, 32 * warp + __builtin_ctz(lanes));
    join(races->arrivals + barrier * races->threads, clock, 0, races->threads);
}

void order_release(Block *b, u32 barrier, u32 warps) {
    Races *races = b->schedule->races;
    if (!races) return;
    u64 *arrivals = races->arrivals + barrier * races->threads;
    races->across_warps = 1;
    EACH_BIT(w, warps)
        EACH_BIT(lane, b->schedule->warps[w].alive) join(clock_of(races, 32 * w + lane), arrivals, 0, races->threads);
    memset(arrivals, 0, races->threads * sizeof *arrivals);
}

static int is_unordered(Races *races, const Touch *earlier, u32 t) {
    if (earlier->time < races->epoch_start || earlier->thread == t) return 0;
    int read_in_warp = !(earlier->flags & ACCESS_WRITE) && earlier->thread / 32 == t / 32;
    if (read_in_warp && earlier->time < races->met[t][earlier->thread % 32]) return 0;
    return earlier->time >= clock_of(races, t)[earlier->thread];
}

static void compare(WHERE, const Touch *earlier, u64 offset, u32 flags) {
    /* Atomic and volatile accesses are how threads mean to communicate without a barrier. */
    if (!is_unordered(b->schedule->races, earlier, t) || earlier->flags & flags & ACCESS_STRONG) return;
    Fault fault = {.kind = "race", .address = offset, .flags = flags};
    fault.other_site = earlier->site, fault.other_thread = earlier->thread, fault.other_flags = earlier->flags;
    raise_fault(b, t, site, &fault);
}

void tenon_race(WHERE, const char *pointer, u32 size, u32 flags) {
    Races *races = b->schedule->races;
    u64 start = (u64)pointer - (u64)b->shared;
    if (start >= (u64)b->shared_bytes) return;
    if (flags & ACCESS_STRONG && races->any_released) join(clock_of(races, t), races->released, 0, races->threads);
    Touch touch = {races->now, site, t, flags};
    /* In the memory reserved for them, cooperative groups have all lanes write one value to one place. */
    for (u64 offset = MAX(start, launch_of(b)->kernel->reserved_shared_bytes); offset < start + size; offset++) {
        Shadow *shadow = &races->shadows[offset];
        compare(b, t, site, &shadow->write, offset, flags);
        if (flags & ACCESS_WRITE) {
            compare(b, t, site, &shadow->reads[0], offset, flags);
            compare(b, t, site, &shadow->reads[1], offset, flags);
            shadow->write = touch;
        } else {
            /* A read that is ordered before this one can tell nothing more. */
            shadow->reads[is_unordered(races, &shadow->reads[0], t)] = touch;
        }
    }
    if (flags & ACCESS_RELEASE) {
        join(races->released, clock_of(races, t), 0, races->threads);
        races->released[t] = ++races->now;
        races->across_warps = races->any_released = 1;
    }
}
