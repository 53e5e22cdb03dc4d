/* Follows values from unwritten memory through a thread's registers to their first use: see emit/taints.py. */
#include "check.h"

/* A step works on one pending taint. STEP_UNLESS skips the next if the next condition holds and its slot is clean. */
enum { STEP_READ, STEP_UNLESS, STEP_TAKE, STEP_WRITE, STEP_USE, STEP_NEXT, STEP_BITS = 3 };

void taint_lane(WHERE, u32 lane, u64 address) {
    Lane *own = &watch_of(b)->lanes[t];
    const Launch *launch = launch_of(b);
    if (!own->taints && !(own->taints = calloc(launch->taint_slots, sizeof(Taint)))) out_of_memory(b->schedule->worker);
    own->taints[launch->kernel->sites[site].mailbox + lane] = (Taint){address, site};
    b->has_taints = 1;
}

void drop_taints(Block *b) {
    for (u32 t = 0; b->has_taints && t < b->schedule->threads; t++) {
        free(watch_of(b)->lanes[t].taints);
        watch_of(b)->lanes[t].taints = NULL;
    }
    b->has_taints = 0;
}

void tenon_follow_taints(Block *b, u32 t, u32 first, u32 end, u32 conditions) {
    Taint *taints = watch_of(b)->lanes[t].taints, pending = {0};
    const u32 *steps = launch_of(b)->taint_steps;
    for (u32 i = first; taints && i < end; i++) {
        u32 operand = steps[i] >> STEP_BITS;
        switch (steps[i] & ((1 << STEP_BITS) - 1)) {
        case STEP_READ: pending = pending.site ? pending : taints[operand]; break;
        case STEP_UNLESS: i += conditions & 1 && !taints[operand].site, conditions >>= 1; break;
        case STEP_TAKE: pending = taints[operand], taints[operand].site = 0; break;
        case STEP_WRITE: taints[operand] = pending; break;
        case STEP_USE: if (pending.site) report_unwritten(b, t, pending.site, pending.address, operand);
        default: pending.site = 0;
        }
    }
}
