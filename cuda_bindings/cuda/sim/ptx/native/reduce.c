/* The last step of an asynchronous copy: storing its bytes, or combining them atomically with those that are there. */
#include "runtime.h"

static u64 combine_floats(u64 old, u64 x, u32 reduction, u32 format) {
    if (format == FORMAT_F64) return f64_bits(as_f64(old) + as_f64(x));
    if (format == FORMAT_F32) return f32_bits(as_f32(old) + as_f32(x));
    f64 first = tenon_widen(old, format), second = tenon_widen(x, format);
    f64 result = reduction == REDUCE_ADD   ? tenon_fma_odd(first, 1, second)
                 : first == second         ? tenon_widen(reduction == REDUCE_MIN ? old | x : old & x, format) /* zeros */
                 : reduction == REDUCE_MIN ? fmin(first, second)
                                           : fmax(first, second);
    return tenon_narrow(result, format, ROUND_RN, 0);
}

static u64 combine(u64 old, u64 x, u32 reduction, u32 format) {
    if (format <= FORMAT_F64) return combine_floats(old, x, reduction, format);
    u64 sign = format == FORMAT_S32 || format == FORMAT_S64 ? 1ull << (bits_of(format) - 1) : 0;
    switch (reduction) {
    case REDUCE_ADD: return old + x;
    case REDUCE_MIN: return MIN(old ^ sign, x ^ sign) ^ sign;
    case REDUCE_MAX: return MAX(old ^ sign, x ^ sign) ^ sign;
    case REDUCE_INC: return old >= x ? 0 : old + 1;
    case REDUCE_DEC: return !old || old > x ? x : old - 1;
    case REDUCE_AND: return old & x;
    case REDUCE_OR: return old | x;
    default: return old ^ x;
    }
}

#define REDUCE_EACH(type) \
    for (type *place = (type *)to; (char *)place < to + size; place++, from += sizeof(type)) { \
        type old = LOAD(*place), x = *(const type *)from; \
        while (!__atomic_compare_exchange_n(place, &old, combine(old, x, reduction, format), 1, __ATOMIC_RELAXED, \
                                            __ATOMIC_RELAXED)); \
    }

void store_bytes(char *to, const char *from, u32 size, u32 reduction, u32 format) {
    if (reduction == REDUCE_NONE) memmove(to, from, size);
    else if (bits_of(format) == 16) REDUCE_EACH(u16)
    else if (bits_of(format) == 32) REDUCE_EACH(u32)
    else REDUCE_EACH(u64)
}
