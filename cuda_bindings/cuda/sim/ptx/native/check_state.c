/* Sets the checks up for each worker and block, and hands what they find to the launch. */
#include "check.h"

static u64 all_written[REGION_BYTES / 64] = {[0 ... REGION_BYTES / 64 - 1] = ~0ull};
static Region no_region = {.base = 1};

static Checker *create_checker(Worker *worker) {
    const Grid *grid = worker->grid;
    Checker *c = calloc(1, sizeof *c);
    if (!c) out_of_memory(worker);
    c->worker = worker, c->checks = grid->launch->checks, c->top_level = 2;
    for (u32 i = 0; i < 1 << CACHE_BITS; i++) c->cached[i] = &no_region;
    u64 keys = MIN(grid->clusters * grid->cluster_blocks, ~0u) << AGENT_BITS;
    while (keys >>= 5) c->top_level++;
    return c;
}

void destroy_checker(Checker *c) {
    if (!c) return;
    const Launch *launch = c->worker->grid->launch;
    for (u64 i = 0; i < c->regions.capacity; i++) {
        const Region *region = c->regions.entries[i].value;
        for (u32 use = 0; region && use < USES; use++)
            if (region->footprint[use]) launch->touched(region->base, use, region->footprint[use]);
    }
    free_slabs(c);
    free(c->regions.entries), free(c->handovers.entries), free(c->suspects), free(c);
}

void create_watch(Block *b) {
    Schedule *s = b->schedule;
    if (!s->worker->checker) s->worker->checker = create_checker(s->worker);
    u64 lanes = s->threads * sizeof(Lane), times = (u64)s->threads * launch_of(b)->kernel->product_registers * sizeof(u32);
    if (!(b->watch = calloc(1, sizeof(Watch) + lanes + times))) out_of_memory(s->worker);
    b->watch->checker = s->worker->checker;
    b->product_times = (u32 *)(b->watch->lanes + s->threads);
    if (launch_of(b)->checks & CHECK_BOUNDS) tenon_mark_written((u64)b->shared, b->shared_bytes, 0); /* the gaps */
}

void destroy_watch(Block *b) {
    if (!watch_of(b)) return;
    drop_taints(b);
    free(b->watch->handovers.entries), free(b->watch);
}

Region *find_region(Checker *c, u64 address) {
    u64 base = address & -REGION_BYTES;
    Region *region = find_value(&c->regions, base);
    if (!region) {
        region = add_value(c, &c->regions, base, PIECE_REGION);
        region->base = base;
        region->written = c->checks & (CHECK_INIT | CHECK_BOUNDS) ? written_bits(base) : all_written;
        if (!region->written) out_of_memory(c->worker);
    }
    return *cached_region(c, address) = region;
}

/* Makes memory new again: a block's shared memory, or what device malloc hands out and takes back. */
void forget_accesses(Block *b, u64 start, u64 size) {
    if (!watch_of(b)) return;
    Checker *c = watch_of(b)->checker;
    settle_suspects(c);
    for (u64 at = start, stop; at < start + size; at = stop) {
        Region *region = find_region(c, at);
        Page *page = &region->pages[at % REGION_BYTES / PAGE_BYTES];
        stop = MIN(start + size, (at | (PAGE_BYTES - 1)) + 1);
        u32 shift = 2 - page->fineness, first = at % PAGE_BYTES >> shift, count = ((stop - at - 1) >> shift) + 1;
        for (u32 plane = 0; plane < PLANES; plane++)
            if (page->planes[plane]) memset(page->planes[plane] + first, 0, count * sizeof(Touch));
        for (u32 use = 0; use < USES; use++)
            if (region->footprint[use]) EACH_WORD(index, mask, at % REGION_BYTES, stop - at) region->footprint[use][index] &= ~mask;
    }
    if (c->checks & (CHECK_INIT | CHECK_BOUNDS)) tenon_mark_written(start, size, 0);
}

void begin_checks(Block *b) {
    Watch *w = watch_of(b);
    w->block = 1 + b->ctaid[0] + b->nctaid[0] * (b->ctaid[1] + b->nctaid[1] * b->ctaid[2]);
    w->first_arrival = 0;
    const Launch *launch = launch_of(b);
    for (u32 t = 0; (launch->kernel->multiplies || w->has_flags) && t < b->schedule->threads; t++)
        w->lanes[t].product_fences = w->lanes[t].flag.address = 0;
    w->has_flags = w->has_visitors = 0;
    memset(b->product_times, 0, (u64)b->schedule->threads * launch->kernel->product_registers * sizeof(u32));
    reset_order(b);
    drop_taints(b);
    if (!(launch->checks & CHECK_BOUNDS)) return forget_accesses(b, (u64)b->shared, b->shared_bytes);
    for (u32 i = 0; i < launch->shared_array_count; i++)
        forget_accesses(b, (u64)b->shared + launch->shared_arrays[2 * i], launch->shared_arrays[2 * i + 1]);
}

void end_turn(Block *b, int has_finished) {
    if (!watch_of(b)) return;
    settle_suspects(watch_of(b)->checker);
    if (has_finished) check_bulk_stores(b), check_visitors(b);
}

void place_of_block(const Block *b, u32 block, u32 *ctaid) {
    u32 row = (block - 1) / b->nctaid[0];
    ctaid[0] = (block - 1) % b->nctaid[0], ctaid[1] = row % b->nctaid[1], ctaid[2] = row / b->nctaid[1];
}

/* Nothing uses some lanes of wide loads. */
int is_excused(const Block *b, u32 site, u64 address) {
    const Site *row = &launch_of(b)->kernel->sites[site];
    return row->unused && row->unused >> (address & (row->alignment - 1)) & 1;
}

static int is_marked(const Block *b, u32 site, u32 other_site, u32 marks) {
    const u8 *marked = launch_of(b)->site_marks;
    return marked[site] & marks || marked[other_site] & SITE_SUPPRESSED;
}

void fail_check(WHERE, Fault *fault) {
    if (!is_marked(b, site, fault->other_site, SITE_SUPPRESSED)) raise_fault(b, t, site, fault);
}

/* Each instruction warns once. */
void warn(WHERE, Fault *fault) {
    if (is_marked(b, site, fault->other_site, SITE_SUPPRESSED | SITE_WARNED)) return;
    launch_of(b)->site_marks[site] |= SITE_WARNED;
    fault->site = site, fault->thread = t;
    memcpy(fault->block, b->ctaid, sizeof fault->block);
    launch_of(b)->warned(fault);
}

/* The lanes of a warp have arrived at a barrier. If it is aligned, it must be one instruction for all of them, and for
 * __syncthreads() in all the block. */
void check_meeting(Block *b, u32 warp, int joins_block, int is_first) {
    const Launch *launch = launch_of(b);
    if (!(launch->checks & CHECK_SYNC)) return;
    Watch *w = watch_of(b);
    u32 in_warp = 0, *arrival = joins_block ? &w->first_arrival : &in_warp;
    if (is_first) *arrival = 0;
    EACH_BIT(lane, b->schedule->warps[warp].alive) {
        u32 t = 32 * warp + lane, site = launch->kernel->points[b->state[t]].site;
        if (launch->kernel->sites[site].role != ROLE_ALIGNED_BARRIER) continue;
        if (!*arrival) *arrival = t + 1;
        u32 first = *arrival - 1, other_site = launch->kernel->points[b->state[first]].site;
        if (site != other_site) fail_check(b, t, site, &(Fault){.kind = "sync", .other_thread = first, .other_site = other_site});
    }
}
