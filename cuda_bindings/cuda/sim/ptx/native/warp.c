/* Warp collectives. Each lane leaves its operands in Thread.data and finds its results there. */
#include "runtime.h"

static void shuffle(Thread *threads, u32 lanes, u32 mode) {
    u32 values[32];
    memset(values, FRESH_BYTE, sizeof values); /* what a lane that takes no part supplies is undefined */
    EACH_BIT(lane, lanes) values[lane] = threads[lane].data[0];
    EACH_BIT(lane, lanes) {
        u32 *data = threads[lane].data;
        s32 own = lane, operand = data[1] & 31, segment = data[2] >> 8 & 31;
        s32 lowest = own & segment, bound = lowest | (data[2] & 31 & ~segment);
        s32 source = mode == WARP_UP     ? own - operand
                     : mode == WARP_DOWN ? own + operand
                     : mode == WARP_BFLY ? own ^ operand
                                         : lowest | (operand & ~segment);
        data[1] = mode == WARP_UP ? source >= bound : source <= bound;
        data[0] = values[data[1] ? source : own];
    }
}

static void match(Thread *threads, u32 lanes, u32 mode) {
    u64 values[32];
    EACH_BIT(lane, lanes) memcpy(&values[lane], threads[lane].data, sizeof(u64));
    EACH_BIT(lane, lanes) {
        u32 equal = 0;
        EACH_BIT(other, lanes) equal |= (u32)(values[other] == values[lane]) << other;
        threads[lane].data[0] = mode == WARP_MATCH_ANY || equal == lanes ? equal : 0;
        threads[lane].data[1] = equal == lanes;
    }
}

static u32 vote(const Thread *threads, u32 lanes, u32 mode) {
    u32 ballot = 0;
    EACH_BIT(lane, lanes) ballot |= threads[lane].data[0] << lane;
    switch (mode) {
    case WARP_ALL: return ballot == lanes;
    case WARP_ANY: return ballot != 0;
    case WARP_UNI: return ballot == lanes || !ballot;
    default: return ballot;
    }
}

/* -0 is less than 0. With `propagates` a NaN wins, and otherwise it loses. */
static u32 extreme(u32 x, u32 y, int least, int propagates) {
    f32 first = as_f32(x), second = as_f32(y);
    if (first == second) return least ? x | y : x & y;
    if (first == first && second == second) return (first < second) == least ? x : y;
    return propagates || (first != first && second != second) ? 0x7FFFFFFF : first == first ? x : y;
}

static u32 reduce(const Thread *threads, u32 lanes, u32 mode) {
    u32 total = threads[__builtin_ctz(lanes)].data[0];
    EACH_BIT(lane, lanes & (lanes - 1)) {
        u32 value = threads[lane].data[0];
        switch (mode) {
        case WARP_ADD: total += value; break;
        case WARP_AND: total &= value; break;
        case WARP_OR: total |= value; break;
        case WARP_XOR: total ^= value; break;
        case WARP_MIN_U32: total = MIN(total, value); break;
        case WARP_MAX_U32: total = MAX(total, value); break;
        case WARP_MIN_S32: total = MIN((s32)total, (s32)value); break;
        case WARP_MAX_S32: total = MAX((s32)total, (s32)value); break;
        default: total = extreme(total, value, mode == WARP_MIN_F32, threads[lane].data[1]);
        }
    }
    return total;
}

void exchange(Block *b, u32 first, u32 lanes, const Point *point) {
    Thread *threads = b->threads + first;
    u32 mode = point->operation;
    if (mode == WARP_SYNC) return order_lanes(b, first, lanes);
    if (mode <= WARP_IDX) {
        shuffle(threads, lanes, mode);
    } else if (mode == WARP_MATCH_ANY || mode == WARP_MATCH_ALL) {
        match(threads, lanes, mode);
    } else if (mode < WARP_MULTIPLY) {
        u32 result = mode <= WARP_UNI ? vote(threads, lanes, mode) : reduce(threads, lanes, mode);
        EACH_BIT(lane, lanes) threads[lane].data[0] = result;
    } else if (lanes != ~0u) {
        tenon_fault(b, first + __builtin_ctz(lanes), point->site, "partial warp");
    } else if (mode == WARP_MULTIPLY) {
        multiply(b, first, point->site);
    } else {
        move_matrices(b, first, point);
    }
    order_reads(b, first, lanes);
}
