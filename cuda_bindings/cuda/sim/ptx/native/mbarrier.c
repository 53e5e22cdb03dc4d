/* An mbarrier has three counts of 20 bits: pending and expected arrivals, and awaited bytes. Bit 63 is its phase. */
#include "runtime.h"

static const u64 COUNT_FIELD = 0xFFFFF, PHASE_BIT = 1ull << 63;

void tenon_mbarrier_init(Block *b, u64 *barrier, u32 count) {
    *barrier = (count & COUNT_FIELD) << 20 | (count & COUNT_FIELD);
    b->schedule->cluster->changes++;
}

/* Returns the bits as they were, which are an arrival's token. The barrier may be another block's. */
u64 tenon_mbarrier_update(Block *b, u64 *barrier, u32 arrivals, u32 drop, u32 bytes) {
    const u64 before = *barrier;
    u64 pending = (before - arrivals) & COUNT_FIELD, awaited = ((before >> 40) + bytes) & COUNT_FIELD;
    u64 expected = ((before >> 20) - (drop ? arrivals : 0)) & COUNT_FIELD;
    b->schedule->cluster->changes++;
    if (pending || awaited) {
        *barrier = (before & PHASE_BIT) | awaited << 40 | expected << 20 | pending;
    } else {
        *barrier = (~before & PHASE_BIT) | expected << 20 | expected;
        order_phase(b, barrier);
    }
    return before;
}

/* Returns whether the phase of this parity is over. Delayed operations complete only as far as that needs. */
int tenon_mbarrier_test(Block *b, u32 t, u64 *barrier, u32 parity, int acquires) {
    while (*barrier >> 63 == parity)
        if (!complete_next(b, barrier)) return 0;
    order_phase_wait(b, t, barrier, acquires);
    return 1;
}
