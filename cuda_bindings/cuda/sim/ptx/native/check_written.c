/* Which bytes have been written: a bit for each, by address, for the whole process.
 *
 * An access asks no more if its bytes' bits are set. So the gaps between shared arrays keep theirs clear, and memory
 * that the host can write unseen has its own set when a kernel first reads it.
 */
#include "check.h"

enum { LEAF_SHIFT = 28, LEAVES = 1 << (48 - LEAF_SHIFT), WIDEST_ELEMENT = 16 };

static u64 *leaves[LEAVES];

/* The bits of the region at `base`, or NULL if the host has no memory for them. Untouched bits take up none. */
u64 *written_bits(u64 base) {
    u64 **place = &leaves[(base >> LEAF_SHIFT) % LEAVES], *leaf = LOAD(*place), size = (1ull << LEAF_SHIFT) / 8;
    if (!leaf) {
        u64 *fresh = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (fresh == MAP_FAILED) return NULL;
        if (__atomic_compare_exchange_n(place, &leaf, fresh, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) leaf = fresh;
        else munmap(fresh, size);
    }
    return leaf + base % (1ull << LEAF_SHIFT) / 64;
}

static int is_written(u64 address) {
    const u64 *word = written_bits(address);
    return !word || *word >> address % 64 & 1;
}

static void set_bits(u64 *word, u64 mask, u64 values) {
    if (~*word & mask & values) __atomic_fetch_or(word, mask & values, __ATOMIC_RELAXED);
    if (*word & mask & ~values) __atomic_fetch_and(word, ~mask | values, __ATOMIC_RELAXED);
}

void tenon_mark_written(u64 start, u64 size, int written) {
    EACH_WORD(index, mask, start, size) {
        u64 *word = written_bits(64 * index);
        if (word) set_bits(word, mask, -(u64)written);
    }
}

/* A copy's target is as written as its source. Returns whether any of that is. */
int tenon_copy_written(u64 to, u64 from, u64 size) {
    u64 any = 0;
    EACH_WORD(index, mask, from, size) {
        const u64 *word = written_bits(64 * index);
        u64 bits = word ? *word & mask : mask, address = 64 * index + (to - from), shift = address % 64;
        any |= bits;
        for (u32 half = 0; to && half < 1 + !!shift; half++) {
            u64 part = (u128)mask << shift >> 64 * half, *target = part ? written_bits(address + 64 * half) : NULL;
            if (target) set_bits(target, part, (u128)bits << shift >> 64 * half);
        }
    }
    return any != 0;
}

static int any_written(u64 start, u64 end) {
    while (start < end && !is_written(start)) start++;
    return start < end;
}

void report_unwritten(WHERE, u64 address, u32 using_site) {
    const Block *owner = owner_of(b, address);
    Fault fault = {.kind = "unwritten", .address = address - (owner ? (u64)owner->shared : 0), .size = 1};
    fault.flags = owner ? SPACE_SHARED : SPACE_GLOBAL, fault.other_site = using_site;
    fail_check(b, t, site, &fault);
}

/* What the run-time library reads is a row or a tile of objects, which may have padding. ldmatrix deals them out to the
 * whole warp. */
static void read_row(WHERE, u64 address, u32 size) {
    for (u64 at = address; at < address + size; at += WIDEST_ELEMENT) {
        if (any_written(at, MIN(at + WIDEST_ELEMENT, address + size))) continue;
        if (!launch_of(b)->kernel->sites[site].mailbox) return report_unwritten(b, t, site, at, 0);
        for (u32 lane = 0; lane < 32; lane++) taint_lane(b, t / 32 * 32 + lane, site, 0, at);
    }
}

/* Bytes that a load only moves may be padding, so for them it is enough that some of the object is written. */
static void read_lanes(WHERE, u64 address, u32 size) {
    const Site *row = &launch_of(b)->kernel->sites[site];
    int is_blank = !any_written(address - row->before, address + size + row->after);
    if (!row->mailbox) return is_blank ? report_unwritten(b, t, site, address, 0) : (void)0;
    for (u32 byte = size; byte--;)
        if (is_blank || (row->computed >> byte & 1 && !is_written(address + byte)))
            taint_lane(b, t, site, byte * row->lanes / row->alignment, address + byte);
}

/* For an access of which some byte's bit is clear. */
void check_unwritten(WHERE, u64 address, u32 size, u32 flags) {
    const Launch *launch = launch_of(b);
    const Block *owner = owner_of(b, address);
    u64 origin = owner ? (u64)owner->shared : 0;
    if (owner && !is_in_array(launch, address - origin, size)) {
        Fault fault = {"between", address - origin, size, .flags = (flags & ~SPACE_MASK) | SPACE_SHARED};
        return fail_check(b, t, site, &fault);
    }
    int reads = !(flags & ACCESS_WRITE) || flags & ACCESS_UPDATE;
    if (reads && !owner) {
        Range range;
        int is_listed = find_range(launch->space, address, &range);
        if (!is_listed || !range.starts_unwritten) {
            u64 start = is_listed ? MAX(range.start, address & -PAGE_BYTES) : address;
            u64 end = is_listed ? MIN(range.start + range.size, round_up(address + size, PAGE_BYTES)) : address + size;
            return tenon_mark_written(start, end - start, 1);
        }
    }
    if (reads && launch->checks & CHECK_INIT && address - origin >= launch->kernel->reserved_shared_bytes)
        (launch->kernel->sites[site].size ? read_lanes : read_row)(b, t, site, address, size);
    if (flags & ACCESS_WRITE || !(launch->checks & CHECK_INIT)) tenon_mark_written(address, size, 1);
}
