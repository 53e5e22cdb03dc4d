/* The state of the optional checks. A launch that asks for none has none of it.
 *
 * An agent is whatever makes accesses in an order of its own: a thread, one of a thread's queues of asynchronous
 * operations, or all that reports to one mbarrier. Each access is stamped with its agent's time, and it happens before
 * a thread's later access if that thread knows of a later time of the agent.
 */
#ifndef TENON_CHECK_H
#define TENON_CHECK_H

#include "runtime.h"

/* The first four are the queues. AGENT_READS stands for a thread's reads alone, which any warp collective orders, and
 * AGENT_BULK_READS for those of its bulk stores. */
enum { AGENT_THREAD = QUEUE_MBARRIER + 1, AGENT_READS, AGENT_BULK_READS, AGENT_BITS = 3, THREAD_BITS = 10, SITE_BITS = 17 };
enum { SCOPE_WEAK, SCOPE_CTA, SCOPE_CLUSTER, SCOPE_GPU, SCOPES };
enum { SITE_SUPPRESSED = 1, SITE_WARNED = 2 };
enum { PAGE_BYTES = 1 << 10, REGION_BYTES = 1 << 16, CACHE_BITS = 8, OPEN_GROUPS = 32, OPEN_WORDS = 4096 };

/* A vector clock, as a tree of which equal parts are shared and no part ever changes. NULL knows nothing.
 * A leaf has the times of one warp's agents. Its parent stands for a block, all of which is known before `floor`. */
typedef struct Clock {
    u32 references, floor;
    union { struct Clock *children[32]; u32 times[32]; };
} Clock;

/* What a thread knows; by scope, what its last fence makes a strong write publish; and what its next will acquire. */
typedef union {
    struct { Clock *known, *fenced[SCOPES - 1], *observed[SCOPES - 1]; };
    Clock *clocks[2 * SCOPES - 1];
} View;

/* What has been released through one address, by scope. For an mbarrier, `phases` is its agent's time. */
typedef struct {
    Clock *clocks[SCOPES - 1], *completed;
    u32 releasers[SCOPES - 1], agent, phases;
} Handover;

/* An access. `block` counts from 1, so that a zeroed one is none. */
typedef struct { u32 block, time, thread : THREAD_BITS, agent : AGENT_BITS, scope : 2, site : SITE_BITS; } Touch;

/* Two writes and two reads for each cell of 4 >> fineness bytes. A plane exists once something is in it.
 * WEAKER_WRITE is the last write that one of a wider scope followed: it still races with what that one does not. */
enum { LAST_WRITE, OTHER_WRITE, WEAKER_WRITE, FIRST_READ, LAST_READ, PLANES };
typedef struct { Touch *planes[PLANES]; u32 fineness; } Page;

enum { USE_READ, USE_WRITE, USE_ATOMIC, USES };

typedef struct {
    u64 base, *written, *footprint[USES]; /* a bit for each byte */
    Page pages[REGION_BYTES / PAGE_BYTES];
} Region;

typedef struct { struct { u64 key; void *value; } *entries; u64 count, capacity; } Map;

/* Two unordered writes, which are a failure or a warning once the later one's value is there to see. */
typedef struct { Block *b; u64 address; u32 t, before, size; Touch earlier, later; } Suspect;

/* The first three are planes, by fineness. */
enum { PIECE_CLOCK = 3, PIECE_HANDOVER, PIECE_REGION, PIECE_FOOTPRINT, PIECES };

/* A word of shared memory that any thread but its first reader may read with no more to do than to become its last. */
typedef struct { u64 address, stamp; Touch *last; u32 first; } OpenWord;

/* What the blocks of one worker share. */
typedef struct Checker {
    Worker *worker;
    u32 checks, top_level, suspect_count, suspect_capacity;
    Suspect *suspects;
    Region *cached[1 << CACHE_BITS];
    Map regions, handovers;
    struct Slab *slabs;
    u64 slab_used;
    void *spare[PIECES];
    u64 stamp; /* changes with anything that could close an open word */
    OpenWord open_words[OPEN_WORDS];
} Checker;

typedef struct { u32 time, waited, commits, groups[OPEN_GROUPS]; } QueueTimes;

/* A value that a load found unwritten. With a `site` of 0 it is none. */
typedef struct { u64 address; u32 site; } Taint;

typedef struct {
    View view;
    Taint *taints; /* NULL until the thread has one */
    u32 bulk_site, bulk_time; /* of its last bulk store */
    u32 product_fences, is_fenced; /* how many wgmma.fence it has made, and whether one since its last wait */
    struct { u64 address; Touch write; } flag; /* what its last strong read saw of another thread's */
    u32 met[32]; /* when the thread was last in a collective with each lane of its warp */
    QueueTimes queues[QUEUE_MBARRIER];
} Lane;

/* What one block has. Its times run on when the next block takes its place. */
typedef struct Watch {
    Checker *checker;
    u32 block, now, epoch; /* everything before `epoch` is before the last barrier of the whole block */
    u32 has_views, has_met, mbarriers, has_stored_bulk, has_flags, has_visitors;
    Clock *proxied; /* all that comes before a fence.proxy.async */
    Touch issuing; /* while an asynchronous operation makes its accesses, all of their touch but the site */
    View common, barriers[BARRIERS];
    Clock *cluster_arrivals;
    Map handovers;
    u32 first_arrival; /* one more than the first thread that is waiting at __syncthreads() */
    Lane lanes[];
} Watch;

INLINE Watch *watch_of(const Block *b) { return b->watch; }

INLINE int orders(const Block *b) { return watch_of(b) && watch_of(b)->checker->checks & CHECKS_OF_ORDER; }

/* Large allocations lie a power of two apart, so the low bits of the region's number would not do. */
INLINE Region **cached_region(Checker *c, u64 address) {
    return &c->cached[(u32)(address / REGION_BYTES) * 0x9E3779B1u >> (32 - CACHE_BITS)];
}

INLINE u32 scope_of(u32 flags) {
    if (!(flags & ACCESS_STRONG)) return SCOPE_WEAK;
    return flags & ACCESS_CTA ? SCOPE_CTA : flags & ACCESS_CLUSTER ? SCOPE_CLUSTER : SCOPE_GPU;
}

/* Whether an address is in the shared memory that is set aside for cooperative groups. */
INLINE int is_reserved(const Block *b, u64 address) { return address - (u64)b->shared < launch_of(b)->kernel->reserved_shared_bytes; }

INLINE int is_in_array(const Launch *launch, u64 offset, u32 size) {
    const u32 *array = launch->shared_arrays;
    for (u32 i = 0; i < launch->shared_array_count; i++, array += 2)
        if (offset >= array[0] && offset + size <= (u64)array[0] + array[1]) return 1;
    return !(launch->checks & CHECK_BOUNDS);
}

/* Gives each word of a bitmap that holds some of the bits [start, start + count), with the mask of those bits. */
#define EACH_WORD(index, mask, start, count) \
    for (u64 at_ = (start), end_ = at_ + (count), index, mask; \
         at_ < end_ && (index = at_ / 64, mask = ~0ull >> (64 - MIN(64, end_ - at_)) << at_ % 64, 1); at_ = 64 * index + 64)

/* check_storage.c */
INTERNAL void *take_piece(Checker *c, u32 kind);
INTERNAL void give_piece(Checker *c, u32 kind, void *piece);
INTERNAL void free_slabs(Checker *c);
INTERNAL void *find_value(const Map *map, u64 key);
INTERNAL void *add_value(Checker *c, Map *map, u64 key, u32 kind);

/* check_clocks.c */
INTERNAL void learn(Checker *c, Clock **into, Clock *from);
INTERNAL void learn_times(Checker *c, Clock **into, u32 block, u32 agent, u32 warp, const u32 *times, u32 floor);
INTERNAL void learn_time(Checker *c, Clock **into, u32 block, u32 agent, u32 thread, u32 time, u32 floor);
INTERNAL void unlearn(Checker *c, Clock **clock);
INTERNAL u32 known_time(const Checker *c, const Clock *clock, u32 block, u32 agent, u32 thread);

/* check_order.c */
INTERNAL void reset_order(Block *b);
INTERNAL View *own_view(Block *b, u32 t);
INTERNAL int has_heard_of(Block *b, u32 t, const Touch *earlier, int is_read);
INTERNAL int has_observed(Block *b, u32 t, const Touch *earlier);
INTERNAL u32 tick(Block *b);
INTERNAL int share_scope(const Block *b, u32 block, u32 other, u32 scope);
INTERNAL void acquire_through(Block *b, u32 t, u64 address, u32 flags);
INTERNAL void release_through(Block *b, u32 t, u64 address, u32 flags);
INTERNAL Handover *handover_at(Block *b, u64 address, int creates);
INTERNAL void publish(Block *b, u32 t, Clock **into);

/* check_written.c */
INTERNAL u64 *written_bits(u64 base);
INTERNAL void check_unwritten(WHERE, u64 address, u32 size, u32 flags);
INTERNAL void report_unwritten(WHERE, u64 address, u32 using_site);

/* check_taints.c */
INTERNAL void taint_lane(WHERE, u32 lane, u64 address);
INTERNAL void drop_taints(Block *b);

/* check_async.c */
INTERNAL void check_bulk_stores(Block *b);

/* check_races.c */
INTERNAL void settle_suspects(Checker *c);
INTERNAL void check_visitors(Block *b);

/* check_state.c */
INTERNAL Region *find_region(Checker *c, u64 address);
INTERNAL void place_of_block(const Block *b, u32 block, u32 *ctaid);
INTERNAL int is_excused(const Block *b, u32 site, u64 address);
INTERNAL void fail_check(WHERE, Fault *fault);
INTERNAL void warn(WHERE, Fault *fault);

#endif
