/* Sees each access to shared or global memory, and compares it with the earlier ones to the same bytes. */
#include "check.h"

static u32 fault_flags(const Touch *touch, u32 writes) {
    return writes * ACCESS_WRITE | (touch->scope ? ACCESS_STRONG : 0) | (touch->agent == AGENT_THREAD ? 0 : ACCESS_ASYNC);
}

static void report_race(Block *b, const char *kind, u64 address, const Touch *earlier, u32 wrote, const Touch *later,
                        u32 writes, u32 t) {
    const Launch *launch = launch_of(b);
    const Block *owner = owner_of(b, address);
    int is_async = earlier->agent != AGENT_THREAD;
    u32 wanted = CHECK_RACE | (is_async ? CHECK_ASYNC : 0) | (owner && !is_async ? CHECK_SHARED_RACE : 0);
    if (!strcmp(kind, "proxy")) wanted = CHECK_ASYNC;
    if (!(launch->checks & wanted) || is_excused(b, later->site, address) || is_excused(b, earlier->site, address)) return;
    /* Cooperative groups have all lanes write one value to one place. */
    if (!strcmp(kind, "same value") && is_reserved(b, address)) return;
    Fault fault = {.kind = kind, .address = address - (owner ? (u64)owner->shared : 0), .size = 1};
    fault.flags = fault_flags(later, writes) | (owner ? SPACE_SHARED : SPACE_GLOBAL);
    fault.other_site = earlier->site, fault.other_thread = earlier->thread, fault.other_flags = fault_flags(earlier, wrote);
    place_of_block(b, earlier->block, fault.other_block);
    if (!strcmp(kind, "same value") && owner && launch->checks & CHECK_SHARED_RACE) fault.kind = "race";
    if (!strcmp(fault.kind, "race") && has_observed(b, t, earlier)) fault.kind = "no acquire";
    int is_warning = !strcmp(fault.kind, "same value") || !strcmp(fault.kind, "volatile");
    (is_warning ? warn : fail_check)(b, t, later->site, &fault);
}

/* Called once the writes have been made, and before anything else is written. */
void settle_suspects(Checker *c) {
    u32 count = c->suspect_count;
    c->suspect_count = 0;
    for (const Suspect *s = c->suspects; s < c->suspects + count; s++) {
        const char *kind = memcmp(&s->before, (char *)s->address, s->size) ? "race" : "same value";
        report_race(s->b, kind, s->address, &s->earlier, 1, &s->later, 1, s->t);
    }
}

static void add_suspect(Checker *c, Suspect suspect) {
    if (c->suspect_count == c->suspect_capacity) {
        Suspect *more = realloc(c->suspects, (c->suspect_capacity = 2 * c->suspect_count + 16) * sizeof *more);
        if (!more) out_of_memory(c->worker);
        c->suspects = more;
    }
    memcpy(&suspect.before, (char *)suspect.address, suspect.size);
    c->suspects[c->suspect_count++] = suspect;
}

INLINE int is_plainly_ordered(const Watch *w, u32 t, const Touch *earlier) {
    if (earlier->block != w->block) return !earlier->block;
    return earlier->agent == AGENT_THREAD && (earlier->time < w->epoch || earlier->thread == t);
}

INLINE int knows_of_others(const Watch *w) { return w->has_views | w->has_met || w->common.known; }

INLINE int is_ordered(Block *b, const Watch *w, u32 t, const Touch *earlier, int is_read) {
    if (is_plainly_ordered(w, t, earlier)) return 1;
    return knows_of_others(w) && has_heard_of(b, t, earlier, is_read);
}

/* Volatile accesses never race in PTX's sense. But data that is read so is still stale unless a fence came before its
 * flag, and where there is no flag the kernel counts on its threads running in step. */
static const char *volatile_hazard(Block *b, u32 t, const Touch *earlier) {
    if (!(launch_of(b)->checks & CHECK_RACE) || has_observed(b, t, earlier)) return NULL;
    int in_warp = earlier->block == watch_of(b)->block && earlier->thread / 32 == t / 32;
    return launch_of(b)->kernel->reads_flags && !in_warp ? "race" : "volatile";
}

/* Whether a strong write is one that the thread has read as a flag, which puts it before all that the thread does next. */
static int has_read_flag(const Watch *w, u32 t, u64 address, const Touch *earlier, const Touch *last) {
    const Lane *lane = &w->lanes[t];
    return earlier->scope && lane->flag.address / 8 == address / 8 && !memcmp(&lane->flag.write, last, sizeof *last);
}

/* Two strong accesses do not race if the scope of each includes the other's thread. */
static __attribute__((noinline)) void conflict(Block *b, u32 t, u64 address, u32 size, const Page *page, u32 plane,
                                               Touch later, u32 writes) {
    Watch *w = watch_of(b);
    const Site *sites = launch_of(b)->kernel->sites;
    u32 cell = address % PAGE_BYTES / size, wrote = plane < FIRST_READ, role = sites[later.site].role;
    const Touch *earlier = page->planes[plane] + cell, *last = wrote ? page->planes[LAST_WRITE] + cell : NULL;
    u32 roles = 1 << sites[earlier->site].role | 1 << role;
    if (share_scope(b, earlier->block, later.block, MIN(earlier->scope, later.scope))) {
        const char *kind = roles >> ROLE_VOLATILE_DATA & 1 ? volatile_hazard(b, t, earlier) : NULL;
        if (kind) report_race(b, kind, address, earlier, wrote, &later, writes, t);
        if (!writes && role != ROLE_VOLATILE_DATA)
            w->lanes[t].flag.address = address, w->lanes[t].flag.write = *last, w->has_flags = 1;
    } else if (wrote && has_read_flag(w, t, address, earlier, last)) {
        return;
    } else if (!writes && role >= ROLE_VOLATILE && has_observed(b, t, earlier)) {
        return; /* CUDA's guide has volatile stand in for the reader's fence */
    } else if (wrote && writes && !(roles & (1 << ROLE_ATOMIC | 1 << ROLE_TICKET))) {
        add_suspect(w->checker, (Suspect){b, address, t, 0, size, *earlier, later});
    } else {
        int both_strong = earlier->scope && later.scope;
        report_race(b, both_strong ? "scope" : "race", address, earlier, wrote, &later, writes, t);
    }
}

/* Bulk copies and wgmma see a thread's writes to shared memory only through a proxy fence. */
static void check_proxy(Block *b, u32 t, const Page *page, u64 address, u32 shift, const Touch *touch) {
    const Touch *write = page->planes[LAST_WRITE] + (address % PAGE_BYTES >> shift);
    if (page->planes[LAST_WRITE] && write->block == b->watch->block && write->agent == AGENT_THREAD &&
        write->time >= known_time(b->watch->checker, b->watch->proxied, write->block, AGENT_THREAD, write->thread))
        report_race(b, "proxy", address, write, 1, touch, 0, t);
}

INLINE Touch *plane_of(Checker *c, Page *page, u32 plane) {
    if (RARELY(!page->planes[plane])) page->planes[plane] = take_piece(c, page->fineness);
    return page->planes[plane];
}

/* Makes a page's cells small enough for an access that is not of whole words. */
static COLD void refine(Checker *c, Page *page, u32 fineness) {
    for (u32 plane = 0; plane < PLANES; plane++) {
        Touch *coarse = page->planes[plane];
        if (!coarse) continue;
        page->planes[plane] = take_piece(c, fineness);
        for (u32 i = 0; i < PAGE_BYTES / 4 << fineness; i++) page->planes[plane][i] = coarse[i >> (fineness - page->fineness)];
        give_piece(c, page->fineness, coarse);
    }
    page->fineness = fineness, c->stamp++;
}

/* A strong write is about to become a cell's last. Returns whether it has also read the earlier ones, as a ticket. */
static int supersede(Block *b, Page *page, u32 cell, Touch touch) {
    const Touch *last = plane_of(b->watch->checker, page, LAST_WRITE) + cell;
    if (last->block && last->scope < touch.scope) plane_of(b->watch->checker, page, WEAKER_WRITE)[cell] = *last;
    if (launch_of(b)->kernel->sites[touch.site].role != ROLE_TICKET) return 0;
    if (page->planes[OTHER_WRITE]) page->planes[OTHER_WRITE][cell] = (Touch){0};
    return 1;
}

INLINE void touch_cell(Block *b, Watch *w, u32 t, Page *page, u64 address, u32 shift, Touch touch, u32 writes) {
    u32 cell = address % PAGE_BYTES >> shift, keeps_last = 0;
#pragma GCC unroll 5
    for (u32 plane = 0; plane < (writes ? PLANES : FIRST_READ); plane++) {
        if (!page->planes[plane] || is_ordered(b, w, t, page->planes[plane] + cell, plane >= FIRST_READ)) continue;
        conflict(b, t, address, 1 << shift, page, plane, touch, writes);
        keeps_last |= plane == LAST_WRITE;
    }
    /* An access that is ordered before this one can tell nothing more. */
    if (writes) {
        if (touch.scope && supersede(b, page, cell, touch)) keeps_last = 0;
        if (keeps_last) plane_of(w->checker, page, OTHER_WRITE)[cell] = page->planes[LAST_WRITE][cell];
        plane_of(w->checker, page, LAST_WRITE)[cell] = touch;
    } else {
        Touch *first = plane_of(w->checker, page, FIRST_READ) + cell;
        if (is_ordered(b, w, t, first, 1) && (!touch.scope || first->scope || !first->block)) *first = touch;
        else plane_of(w->checker, page, LAST_READ)[cell] = touch;
    }
}

INLINE Region *region_at(Checker *c, u64 address) {
    Region *region = *cached_region(c, address);
    return region->base == (address & -REGION_BYTES) ? region : find_region(c, address);
}

INLINE u64 *footprint_of(Checker *c, Region *region, u32 use) {
    if (RARELY(!region->footprint[use])) region->footprint[use] = take_piece(c, PIECE_FOOTPRINT);
    return region->footprint[use];
}

INLINE Touch touch_by(const Watch *w, u32 t, u32 site, u32 scope) {
    return (Touch){w->block, w->now, t, AGENT_THREAD, scope, site >> SITE_BITS ? 0 : site};
}

/* An access to the shared memory of another block, which must be known to have started. */
static void visit(WHERE, const Block *owner, u32 flags) {
    if (!has_heard_of(b, t, &(Touch){watch_of(owner)->block, .agent = AGENT_THREAD}, 0))
        fail_check(b, t, site, &(Fault){.kind = "unstarted", .address = owner->rank, .flags = flags});
    watch_of(owner)->has_visitors |= !(flags & ACCESS_MBARRIER) && !watch_of(b)->issuing.block;
}

/* A thread that exits counts as arriving at the cluster's barrier, and so is over for those who have waited there. */
static void check_visit(Block *b, const Touch *touch, u32 wrote, u32 waits) {
    if (!touch->block || touch->block == watch_of(b)->block || touch->agent != AGENT_THREAD) return;
    if (touch->scope && !launch_of(b)->kernel->sites[touch->site].role) return; /* it may be to an mbarrier */
    if (has_heard_of(b, 0, touch, 1)) return;
    Fault fault = {.kind = "unawaited", .address = b->rank, .flags = fault_flags(touch, wrote)};
    for (u32 rank = 0; rank < b->cluster_blocks; rank++) {
        Block *visitor = b->schedule->cluster->blocks[rank];
        if (watch_of(visitor)->block == touch->block && visitor->threads[touch->thread].cluster_arrivals >= waits)
            fail_check(visitor, touch->thread, touch->site, &fault);
    }
}

/* The block has ended, which must come after what other blocks did in its shared memory. */
void check_visitors(Block *b) {
    if (!watch_of(b)->has_visitors || !launch_of(b)->kernel->meets_cluster) return;
    order_block(b);
    u32 waits = 0;
    for (u32 t = 0; t < b->schedule->threads; t++) waits = MAX(waits, b->threads[t].cluster_waits);
    for (u64 at = (u64)b->shared; at < (u64)b->shared + b->shared_bytes; at += PAGE_BYTES) {
        const Page *page = &region_at(watch_of(b)->checker, at)->pages[at % REGION_BYTES / PAGE_BYTES];
        for (u32 plane = 0; plane < PLANES; plane++)
            for (u32 cell = 0; page->planes[plane] && cell < PAGE_BYTES / 4 << page->fineness; cell++)
                check_visit(b, page->planes[plane] + cell, plane < FIRST_READ, waits);
    }
}

void tenon_observe(WHERE, const char *pointer, u32 size, u32 flags) {
    Watch *w = watch_of(b);
    Checker *c = w->checker;
    u64 start = (u64)pointer, end = start + size;
    u32 writes = !!(flags & ACCESS_WRITE), checks = c->checks, is_written = 1;
    const Block *owner = owner_of(b, start);
    int is_shared = owner != NULL, is_local = start - (u64)b->locals < b->schedule->threads * b->local_stride;
    if (!is_shared && (is_local || !(checks & CHECKS_OF_GLOBAL))) return;
    if (writes && c->suspect_count) settle_suspects(c);
    c->stamp += writes & is_shared;
    if (owner && owner != b && checks & CHECK_RACE) visit(b, t, site, owner, flags);
    if (flags & ACCESS_MBARRIER && w->issuing.block) return;
    if (flags & ACCESS_STRONG && !(checks & CHECK_RACE)) { /* only that check is strict about scopes and acquiring */
        flags = (flags & ~(ACCESS_CTA | ACCESS_CLUSTER)) | ACCESS_ACQUIRE;
    }
    int hands_over = flags & ACCESS_STRONG && checks & CHECKS_OF_ORDER && !w->issuing.block;
    if (hands_over && !(flags & ACCESS_MBARRIER) && (!writes || flags & ACCESS_ATOMIC)) acquire_through(b, t, start, flags);
    Touch touch = touch_by(w, t, site, flags & ACCESS_MBARRIER && flags & ACCESS_STRONG ? SCOPE_GPU : scope_of(flags));
    if (w->issuing.block)
        touch = (Touch){w->issuing.block, w->issuing.time, w->issuing.thread, w->issuing.agent, touch.scope, touch.site};
    u32 fineness = (start | size) & 1 ? 2 : (start | size) & 2 ? 1 : 0;
    for (u64 at = start, stop; at < end; at = stop) {
        Region *region = region_at(c, at);
        Page *page = &region->pages[at % REGION_BYTES / PAGE_BYTES];
        stop = MIN(end, (at | (PAGE_BYTES - 1)) + 1);
        EACH_WORD(index, mask, at % REGION_BYTES, stop - at) {
            is_written &= !(mask & ~region->written[index]);
            /* A strong read is how a kernel means to see what others do meanwhile. */
            if (!is_shared && checks & CHECK_STREAMS && (writes || !touch.scope))
                footprint_of(c, region, touch.scope ? USE_ATOMIC : writes)[index] |= mask;
        }
        if (!(checks & (is_shared ? CHECKS_OF_ORDER : CHECK_RACE | CHECK_ASYNC))) continue;
        if (page->fineness < fineness) refine(c, page, fineness);
        for (u32 shift = 2 - page->fineness; at < stop; at += 1 << shift) {
            touch_cell(b, w, t, page, at, shift, touch, writes);
            if (w->issuing.block && is_shared && !writes) check_proxy(b, t, page, at, shift, &touch);
        }
    }
    if (!is_written && checks & (is_shared ? CHECK_INIT | CHECK_BOUNDS : CHECK_INIT))
        check_unwritten(b, t, site, start, size, flags);
    if (hands_over && writes) release_through(b, t, start, flags);
}

/* Whether the writes to a cell are before the block's last barrier, and so before any of its threads. */
INLINE int is_settled(const Watch *w, const Page *page, u32 cell) {
    if (page->planes[OTHER_WRITE] || page->planes[WEAKER_WRITE]) return 0;
    return page->planes[LAST_WRITE] && page->planes[LAST_WRITE][cell].time < w->epoch;
}

/* The same for the commonest accesses, which are weak and of one word.
 * Returns 0 if there is more to do than to note the access. */
INLINE int note_word(WHERE, u64 address, u32 is_shared, u32 writes) {
    Watch *w = watch_of(b);
    Checker *c = w->checker;
    Region *region = *cached_region(c, address);
    u64 offset = address % REGION_BYTES, mask = 15ull << offset % 64, cell = offset % PAGE_BYTES / 4;
    if (RARELY(region->base != address - offset || (writes && c->suspect_count))) return 0;
    u64 *written = &region->written[offset / 64];
    if (mask & ~*written) {
        if (!writes || (is_shared && !is_in_array(launch_of(b), address - (u64)b->shared, 4))) return 0;
        if (is_shared) *written |= mask;
        else __atomic_fetch_or(written, mask, __ATOMIC_RELAXED);
    }
    if (!is_shared && c->checks & CHECK_STREAMS) {
        if (RARELY(!region->footprint[writes])) return 0;
        region->footprint[writes][offset / 64] |= mask;
    }
    if (!(c->checks & (is_shared ? CHECKS_OF_ORDER : CHECK_RACE | CHECK_ASYNC))) return 1;
    const Page *page = &region->pages[offset / PAGE_BYTES];
    if (RARELY(page->fineness)) return 0;
#pragma GCC unroll 5
    for (u32 plane = 0; plane < (writes ? PLANES : FIRST_READ); plane++)
        if (page->planes[plane] && RARELY(!is_plainly_ordered(w, t, page->planes[plane] + cell))) return 0;
    Touch *plane = page->planes[writes ? LAST_WRITE : FIRST_READ];
    if (!writes && plane && !is_plainly_ordered(w, t, plane + cell)) {
        const Touch *first = plane + cell;
        int is_recent = first->time == w->now && first->block == w->block && first->agent == AGENT_THREAD;
        plane = is_recent || !knows_of_others(w) ? page->planes[LAST_READ] : NULL;
        if (is_shared && is_recent && plane && is_settled(w, page, cell))
            c->open_words[address / 4 % OPEN_WORDS] = (OpenWord){address, c->stamp, plane + cell, first->thread};
    }
    if (RARELY(!plane)) return 0;
    plane[cell] = touch_by(w, t, site, SCOPE_WEAK);
    return 1;
}

INLINE void observe_word(WHERE, const char *pointer, u32 flags) {
    if (!note_word(b, t, site, (u64)pointer, (flags & SPACE_MASK) == SPACE_SHARED, !!(flags & ACCESS_WRITE)))
        tenon_observe(b, t, site, pointer, 4, flags);
}

static __attribute__((noinline)) void read_shared(WHERE, const char *pointer) {
    observe_word(b, t, site, pointer, SPACE_SHARED);
}

void tenon_read_shared(WHERE, const char *pointer) {
    const Watch *w = watch_of(b);
    const OpenWord *word = &w->checker->open_words[(u64)pointer / 4 % OPEN_WORDS];
    if (word->address != (u64)pointer || word->stamp != w->checker->stamp || word->first == t)
        return read_shared(b, t, site, pointer);
    *word->last = touch_by(w, t, site, SCOPE_WEAK);
}

void tenon_write_shared(WHERE, const char *pointer) { observe_word(b, t, site, pointer, SPACE_SHARED | ACCESS_WRITE); }
void tenon_read_global(WHERE, const char *pointer) { observe_word(b, t, site, pointer, SPACE_GLOBAL); }
void tenon_write_global(WHERE, const char *pointer) { observe_word(b, t, site, pointer, SPACE_GLOBAL | ACCESS_WRITE); }
