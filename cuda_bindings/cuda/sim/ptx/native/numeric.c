/* Arithmetic that C has no operator for: directed rounding, narrow floats and bit fields. */
#include "runtime.h"

static const int MODES[] = {
    [ROUND_RN] = FE_TONEAREST, [ROUND_RZ] = FE_TOWARDZERO, [ROUND_RM] = FE_DOWNWARD, [ROUND_RP] = FE_UPWARD,
};

/* The volatile copies pin the arithmetic between the two changes of mode. */
#define DIRECTED(type, fused, root) \
    type tenon_directed_##type(u32 operation, u32 rounding, type x, type y, type z) { \
        volatile type first = x, result; \
        fesetround(MODES[rounding]); \
        switch (operation) { \
        case DIRECTED_ADD: result = first + y; break; \
        case DIRECTED_MUL: result = first * y; break; \
        case DIRECTED_FMA: result = fused(first, y, z); break; \
        case DIRECTED_DIV: result = first / y; break; \
        default: result = root(first); \
        } \
        fesetround(FE_TONEAREST); \
        return result; \
    }
DIRECTED(f32, fmaf, sqrtf)
DIRECTED(f64, fma, sqrt)

/* x * y + z for narrow floats, whose product is exact. An inexact sum is made odd, so that narrowing it rounds once. */
f64 tenon_fma_odd(f64 x, f64 y, f64 z) {
    f64 product = x * y, sum = product + z, part = sum - product;
    f64 error = (product - (sum - part)) + (z - part);
    u64 bits = f64_bits(sum);
    if (!isfinite(sum) || error == 0 || bits & 1) return sum;
    return as_f64((error > 0) == (sum > 0) ? bits + 1 : bits - 1);
}

/* Drops the low `shift` bits of a magnitude (0 < shift < 64), rounding as asked. */
static u64 shift_rounding(u64 magnitude, u32 shift, u32 negative, u32 rounding) {
    u64 kept = magnitude >> shift, lost = magnitude - (kept << shift), half = 1ull << (shift - 1);
    switch (rounding) {
    case ROUND_RN: return kept + (lost > half || (lost == half && kept & 1));
    case ROUND_RNA: return kept + (lost >= half);
    case ROUND_RM: return kept + (lost && negative);
    case ROUND_RP: return kept + (lost && !negative);
    default: return kept;
    }
}

f64 tenon_from_integer(u64 magnitude, u32 negative, u32 rounding, u32 odd) {
    u32 shift = magnitude >> 53 ? 11 - __builtin_clzll(magnitude) : 0;
    u64 kept = magnitude >> shift;
    if (shift) kept = odd ? kept | (kept << shift != magnitude) : shift_rounding(magnitude, shift, negative, rounding);
    f64 value = (f64)kept * (1 << shift);
    return negative ? -value : value;
}

static const struct { u32 exponent, fraction, largest; } FORMATS[] = {
    [FORMAT_F16] = {5, 10, 0x7BFF},    [FORMAT_BF16] = {8, 7, 0x7F7F}, [FORMAT_TF32] = {8, 10, 0x3FBFF},
    [FORMAT_F32] = {8, 23, 0x7F7FFFFF}, [FORMAT_E4M3] = {4, 3, 0x7E},   [FORMAT_E5M2] = {5, 2, 0x7B},
    [FORMAT_E3M2] = {3, 2, 0x1F},      [FORMAT_E2M3] = {2, 3, 0x1F},   [FORMAT_E2M1] = {2, 1, 0x7},
};

/* A power of two with no sign, zero or infinity. It is rounded up or down. */
static u32 narrow_to_power(f64 x, u32 rounding, u32 finite) {
    if (x != x) return 0xFF;
    int exponent;
    f64 fraction = frexp(fmin(fmax(fabs(x), 0x1p-127), 0x1p128), &exponent);
    return MIN(exponent + 126 + (rounding == ROUND_RP && fraction > 0.5), finite ? 0xFE : 0xFF);
}

/* Rounds to a narrower format and returns its bits. With `finite`, overflow gives the largest finite value. */
u32 tenon_narrow(f64 x, u32 format, u32 rounding, u32 finite) {
    if (format == FORMAT_UE8M0) return narrow_to_power(x, rounding, finite);
    u32 fraction = FORMATS[format].fraction, width = FORMATS[format].exponent + fraction;
    u64 largest = FORMATS[format].largest, bits = f64_bits(x), result;
    u32 negative = bits >> 63, padding = format == FORMAT_TF32 ? 13 : 0;
    if (x != x) return ((1u << width) - 1) << padding;
    if (isinf(x)) {
        result = largest + !finite;
    } else {
        s32 stored = bits >> 52 & 0x7FF, exponent = MAX(stored, 1) - 1023 + (1 << (FORMATS[format].exponent - 1)) - 1;
        u64 significand = (bits & ((1ull << 52) - 1)) | (u64)(stored != 0) << 52;
        u32 shift = 52 - fraction + MAX(0, 1 - exponent);
        /* The leading bit of a normal significand adds the last unit to the exponent, as does a carry. */
        result = (u64)MAX(0, exponent - 1) << fraction;
        result += shift_rounding(significand, MIN(shift, 63), negative, rounding);
        int inward = rounding == ROUND_RZ || rounding == (negative ? ROUND_RP : ROUND_RM);
        if (result > largest) result = largest + !(finite || inward);
    }
    return (u32)(result | (u64)negative << width) << padding;
}

f32 tenon_widen(u32 bits, u32 format) {
    if (format == FORMAT_UE8M0) return bits == 0xFF ? as_f32(0x7FFFFFFF) : ldexpf(1, (int)bits - 127);
    u32 fraction = FORMATS[format].fraction, width = FORMATS[format].exponent + fraction;
    u32 magnitude = bits & ((1u << width) - 1), sign = (bits >> width & 1) << 31;
    if (magnitude == FORMATS[format].largest + 1 && format != FORMAT_E4M3) return as_f32(sign | 0x7F800000);
    if (magnitude > FORMATS[format].largest) return as_f32(0x7FFFFFFF);
    /* Read as an f32, the fields are right but for the exponent's bias. */
    u32 bias = (1u << (FORMATS[format].exponent - 1)) - 1;
    return as_f32(sign | magnitude << (23 - fraction)) * as_f32((254 - bias) << 23);
}

u64 tenon_brev(u64 x) {
    x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
    x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
    x = (x & 0x0F0F0F0F0F0F0F0F) << 4 | (x >> 4 & 0x0F0F0F0F0F0F0F0F);
    return __builtin_bswap64(x);
}

static u64 low_bits(u32 count) { return count < 64 ? (1ull << count) - 1 : ~0ull; }

u64 tenon_bfe(u64 x, u32 start, u32 length, u32 bits, u32 is_signed) {
    start &= 255, length &= 255;
    u32 taken = start < bits ? MIN(length, bits - start) : 0;
    u64 field = taken ? x >> start & low_bits(taken) : 0;
    return is_signed && length && x >> MIN(start + length - 1, bits - 1) & 1 ? field | ~low_bits(taken) : field;
}

u64 tenon_bfi(u64 field, u64 x, u32 start, u32 length, u32 bits) {
    start &= 255, length &= 255;
    if (start >= bits) return x;
    u64 mask = low_bits(length) << start;
    return (x & ~mask) | (field << start & mask);
}

u32 tenon_prmt(u32 x, u32 y, u32 selectors) {
    u64 bytes = x | (u64)y << 32;
    u32 result = 0;
    for (u32 i = 0; i < 4; i++, selectors >>= 4) {
        u8 byte = bytes >> (selectors & 7) * 8;
        result |= (u32)(u8)(selectors & 8 ? (s8)byte >> 7 : byte) << 8 * i;
    }
    return result;
}

u32 tenon_fns(u32 mask, u32 base, s32 offset) {
    if (!offset) return base < 32 && mask >> base & 1 ? base : ~0u;
    s32 step = offset > 0 ? 1 : -1;
    for (u32 at = base; at < 32; at += step)
        if (mask >> at & 1 && !(offset -= step)) return at;
    return ~0u;
}
