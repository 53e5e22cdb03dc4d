/* The slow side of checked memory access, of calls and of the stack. */
#include "runtime.h"

static FATAL void bad_access(WHERE, const char *kind, u64 address, u32 size, u32 flags, u64 limit) {
    raise_fault(b, t, site, &(Fault){.kind = kind, .address = address, .size = size, .flags = flags, .limit = limit});
}

static int holds(const Range *range, u64 address) { return address - range->start < range->size; }

/* Finds the range around a generic or global address. */
static int locate(Block *b, u32 t, u64 address, u32 flags, Range *range) {
    Schedule *schedule = b->schedule;
    Grid *grid = grid_of(b);
    if ((flags & SPACE_MASK) == SPACE_GENERIC) {
        const Block *owner = owner_of(b, address);
        if (owner) return *range = (Range){(u64)owner->shared, owner->shared_bytes, ~0ull, ~0ull, NULL, NULL}, 1;
        *range = (Range){(u64)b->locals + t * b->local_stride, b->local_stride, ~0ull, ~0ull, NULL, NULL};
        if (holds(range, address)) return 1;
    }
    for (int i = 0; i < RECENT; i++)
        if (holds(&schedule->recent[i], address)) return *range = schedule->recent[i], 1;
    *range = (Range){(u64)grid->parameters, grid->launch->parameter_bytes, ~0ull, 0, NULL, NULL};
    if (holds(range, address)) return 1;
    *range = (Range){(u64)grid->workspace, sizeof grid->workspace, ~0ull, ~0ull, NULL, NULL};
    if (holds(range, address)) return 1;
    if (!find_range(grid->launch->space, address, range)) return 0;
    schedule->recent[schedule->next_recent++ % RECENT] = *range;
    return 1;
}

/* A generic address just off the end of shared or local memory is best explained in those terms. */
static FATAL void unmapped(WHERE, u64 address, u32 size, u32 flags) {
    enum { NEAR = 4096 };
    u64 from_first = address - (u64)b->schedule->cluster->blocks[0]->shared, rank = from_first >> RANK_SHIFT;
    u64 shared = from_first - (rank << RANK_SHIFT), local = address - (u64)b->locals - t * b->local_stride;
    if ((flags & SPACE_MASK) == SPACE_GENERIC) {
        if (b->local_stride && local < b->local_stride + NEAR)
            bad_access(b, t, site, "outside", local, size, flags | SPACE_LOCAL, b->local_stride);
        if (b->shared_bytes && shared < (u64)b->shared_bytes + NEAR && rank < b->cluster_blocks)
            bad_access(b, t, site, "outside", shared, size, flags | SPACE_SHARED, b->shared_bytes);
        if (shared < (u64)b->shared_bytes && rank <= MAX_CLUSTER_BLOCKS)
            bad_access(b, t, site, "rank", rank, size, flags, b->cluster_blocks);
    }
    bad_access(b, t, site, "outside", address, size, flags, 0);
}

/* Well-known kernels arrive at the mbarrier of a block that may have exited, and GPUs seem to bear that. */
static void check_presence(WHERE, u64 address, u32 size, u32 flags) {
    const Block *owner = owner_of(b, address);
    u32 running = b->schedule->cluster->running;
    if (owner && running >> b->rank & 1 && !(running >> owner->rank & 1) && !(flags & ACCESS_MBARRIER))
        bad_access(b, t, site, "exited", owner->rank, size, flags, 0);
}

/* Checks an access, which may run over adjacent ranges, and returns the range of its last byte. */
static Range check(WHERE, u64 address, u32 size, u32 alignment, u32 flags) {
    Range range;
    if (address & (alignment - 1)) bad_access(b, t, site, "misaligned", address, size, flags, alignment);
    if (b->cluster_blocks > 1) check_presence(b, t, site, address, size, flags);
    for (u64 at = address;; at = range.start + range.size) {
        if (!locate(b, t, at, flags, &range)) unmapped(b, t, site, address, size, flags);
        if (!(launch_of(b)->access & (flags & ACCESS_WRITE ? range.writers : range.readers)))
            bad_access(b, t, site, "forbidden", address, size, flags, 0);
        if (range.start + range.size - address >= size) return range;
    }
}

void tenon_miss(WHERE, u64 address, Window *window) {
    const Site *leader = &launch_of(b)->kernel->sites[site];
    u64 low = 0, high = ~0ull, span = 0;
    for (u32 i = 0; i <= leader->followers; i++) {
        const Site *member = leader + i;
        Range range = check(b, t, site + i, address + member->offset, member->size, member->alignment,
                            member->flags);
        low = MAX(low, range.start);
        high = MIN(high, range.start + range.size);
        span = MAX(span, (u64)member->offset + member->size);
    }
    low = (low + leader->alignment - 1) & -(u64)leader->alignment;
    if (low + span <= high) *window = (Window){low, (high - span - low) / leader->alignment + 1};
}

static void check_offset(WHERE, u64 offset, u32 size, u32 alignment, u32 flags, u64 limit) {
    if (offset & (alignment - 1)) bad_access(b, t, site, "misaligned", offset, size, flags, alignment);
    if (offset + size > limit) bad_access(b, t, site, "outside", offset, size, flags, limit);
}

void tenon_outside(WHERE, u64 address, u64 limit) {
    const Site *leader = &launch_of(b)->kernel->sites[site];
    for (u32 i = 0; i <= leader->followers; i++)
        check_offset(b, t, site + i, (u32)(address + leader[i].offset), leader[i].size, leader[i].alignment,
                     leader[i].flags, limit);
    bad_access(b, t, site, "outside", address, leader->size, leader->flags, limit);
}

char *tenon_access(WHERE, u64 address, u32 size, u32 alignment, u32 flags) {
    char *pointer = (char *)address;
    if ((flags & SPACE_MASK) == SPACE_SHARED) {
        check_offset(b, t, site, (u32)address, size, alignment, flags, b->shared_bytes);
        pointer = b->shared + (u32)address;
    } else {
        check(b, t, site, address, size, alignment, flags);
    }
    if (b->watch) tenon_observe(b, t, site, pointer, size, flags);
    return pointer;
}

/* Restores the upper half of an address in constant memory, which PTX may keep in 32 bits. */
u64 tenon_constant(Block *b, u64 address) {
    for (const u64 *constant = launch_of(b)->constants; *constant && !(address >> 32); constant += 2)
        if ((u32)(address - constant[0]) <= constant[1]) return constant[0] + (u32)(address - constant[0]);
    return address;
}

int tenon_is_constant(Block *b, u64 address) {
    for (const u64 *constant = launch_of(b)->constants; *constant; constant += 2)
        if (address - constant[0] < constant[1]) return 1;
    return 0;
}

u32 tenon_callee(WHERE, u64 address, u32 signature) {
    const Kernel *kernel = launch_of(b)->kernel;
    for (u32 i = 0; i < kernel->callee_count; i++) {
        if (kernel->callees[i].address != address) continue;
        if (kernel->callees[i].signature == signature) return i;
        raise_fault(b, t, site, &(Fault){.kind = "signature", .address = address});
    }
    raise_fault(b, t, site, &(Fault){.kind = "function", .address = address});
}

void tenon_call(WHERE, u32 index, char *frame, u32 local, u32 resume) {
    const Callee *callee = &launch_of(b)->kernel->callees[index];
    Thread *thread = &b->threads[t];
    if (frame + callee->frame_bytes > b->stacks + (t + 1) * b->stack_stride ||
        (u64)local + callee->local_bytes > b->local_stride)
        tenon_fault(b, t, site, "stack");
    *(Link *)frame = (Link){thread->frame, thread->local, resume};
    thread->frame = frame;
    thread->local = local;
    b->state[t] = callee->entry;
}

u32 tenon_alloca(WHERE, u32 top, u64 size) {
    if (size > b->local_stride - top) tenon_fault(b, t, site, "stack");
    size = round_up(size, launch_of(b)->kernel->local_alignment);
    memset(b->locals + t * b->local_stride + top, FRESH_BYTE, size);
    return top + size;
}

u32 tenon_stack_restore(WHERE, u64 saved, u32 lowest, u32 top) {
    if (saved < lowest || saved > top || saved % launch_of(b)->kernel->local_alignment)
        raise_fault(b, t, site, &(Fault){.kind = "stack pointer", .address = saved});
    return saved;
}
