/* Tensor-core instructions.
 *
 * PTX leaves the layout of wmma fragments open. Ours deals a matrix out in row-major order, a run of elements to
 * each lane, starting again if the fragments hold more than the matrix. mma and ldmatrix use the documented layouts.
 */
#include "runtime.h"

enum { MAX_ELEMENTS = 16 * 256 };

static u32 bits_of(u32 format) {
    switch (format) {
    case FORMAT_F64: return 64;
    case FORMAT_F16: case FORMAT_BF16: return 16;
    case FORMAT_S8: case FORMAT_U8: case FORMAT_E4M3: case FORMAT_E5M2: return 8;
    case FORMAT_S4: case FORMAT_U4: return 4;
    case FORMAT_B1: return 1;
    default: return 32;
    }
}

static f64 element(const u32 *words, u32 index, u32 format) {
    if (format == FORMAT_F64) return as_f64(words[2 * index] | (u64)words[2 * index + 1] << 32);
    u32 bits = bits_of(format), top = words[index * bits / 32] << (32 - bits - index * bits % 32);
    switch (format) {
    case FORMAT_S8: case FORMAT_S4: case FORMAT_S32: return (s32)top >> (32 - bits);
    case FORMAT_U8: case FORMAT_U4: case FORMAT_B1: return top >> (32 - bits);
    case FORMAT_TF32: return as_f32(top & ~0x1FFFu);
    case FORMAT_F32: return as_f32(top);
    default: return tenon_widen(top >> (32 - bits), format);
    }
}

static void set_element(u32 *words, u32 index, const Product *product, f64 value) {
    u32 format = product->d, saturate = product->saturate;
    if (format == FORMAT_F64) memcpy(words + 2 * index, &value, 8);
    else if (format == FORMAT_F16) ((u16 *)words)[index] = tenon_narrow(value, FORMAT_F16, ROUND_RN, saturate);
    else if (format == FORMAT_F32) words[index] = tenon_narrow(value, FORMAT_F32, ROUND_RN, saturate);
    else words[index] = (s64)(saturate ? fmax(-0x1p31, fmin(value, 0x1p31 - 1)) : value);
}

/* Where element `e` of a lane lies in a row-major matrix. mma keeps `run` neighbours of a row together, in tiles of
 * eight rows by four runs that go down the matrix and then across. */
static u32 position(const Product *product, u32 lane, u32 e, u32 rows, u32 columns, u32 run) {
    if (product->opaque) return lane * (rows * columns / 32) + e;
    u32 tile = e / run, down = rows / 8;
    return (tile % down * 8 + lane / 4) * columns + (tile / down * 4 + lane % 4) * run + e % run;
}

void multiply(Block *b, u32 first) {
    Fragments *lanes = b->fragments + first;
    const Product product = lanes->product, *p = &product;
    f64 left[MAX_ELEMENTS], right[MAX_ELEMENTS];
    u32 run = MAX(1, 32 / bits_of(p->a));
    /* The f16 fragments of wmma always have 16 elements, however small the matrix. */
    u32 a_count = p->opaque && p->a == FORMAT_F16 ? 16 : p->m * p->k / 32;
    u32 b_count = p->opaque && p->b == FORMAT_F16 ? 16 : p->n * p->k / 32;
    for (u32 lane = 0; lane < 32; lane++) {
        for (u32 e = 0; e < a_count; e++) {
            u32 at = p->opaque ? lane * a_count + e : position(p, lane, e, p->m, p->k, run);
            if (at < p->m * p->k) left[at] = element(lanes[lane].a, e, p->a);
        }
        for (u32 e = 0; e < b_count; e++) {
            u32 at = p->opaque ? lane * b_count + e : position(p, lane, e, p->n, p->k, run);
            if (at >= p->n * p->k) continue;
            right[p->opaque ? at % p->n * p->k + at / p->n : at] = element(lanes[lane].b, e, p->b);
        }
    }
    for (u32 lane = 0; lane < 32; lane++) {
        u32 result[8] = {0};
        for (u32 e = 0; e < p->m * p->n / 32u; e++) {
            u32 at = position(p, lane, e, p->m, p->n, 2);
            const f64 *row = left + at / p->n * p->k, *column = right + at % p->n * p->k;
            f64 sum = element(lanes[lane].c, e, p->c);
            for (u32 i = 0; i < p->k; i++) sum = p->differs ? sum + (row[i] != column[i]) : fma(row[i], column[i], sum);
            set_element(result, e, p, sum);
        }
        memcpy(lanes[lane].c, result, sizeof result);
    }
}

/* Loads or stores the `count` words of one lane's wmma fragment. */
void tenon_fragment(WHERE, u32 *words, u32 count, u64 address, u32 stride, u32 flags, u32 rows, u32 columns,
                    u32 format, u32 by_columns) {
    u32 bits = bits_of(format), elements = 32 * count / bits, size = MAX(1, bits / 8);
    if (bits < 8) memset(words, 0, 4 * count);
    for (u32 e = 0; e < elements; e++) {
        u32 at = (t % 32 * elements + e) % (rows * columns), row = at / columns, column = at % columns;
        u64 index = by_columns ? (u64)column * stride + row : (u64)row * stride + column;
        char *place = tenon_access(b, t, site, address + index * bits / 8, size, size, flags);
        if (bits < 8) words[e * bits / 32] |= (u32)(*place >> index * bits % 8 & ((1 << bits) - 1)) << e * bits % 32;
        else if (flags & ACCESS_WRITE) memcpy(place, (char *)words + e * size, size);
        else memcpy((char *)words + e * size, place, size);
    }
}

/* ldmatrix, whose lanes hold a row's address, the count and whether to transpose; and movmatrix. */
void move_matrices(Block *b, u32 first, const Point *point) {
    Thread *lanes = b->threads + first;
    u16 tiles[4][8][8];
    u32 count = 1, transpose = 1;
    if (point->operation == WARP_LOAD_MATRIX) {
        count = lanes->data[2], transpose = lanes->data[3];
        for (u32 lane = 0; lane < 8 * count; lane++) {
            const char *row = tenon_access(b, first + lane, point->site, lanes[lane].data[0], 16, 16, SPACE_SHARED);
            memcpy(tiles[lane / 8][lane % 8], row, 16);
        }
    } else {
        for (u32 lane = 0; lane < 32; lane++) memcpy(&tiles[0][lane / 4][lane % 4 * 2], lanes[lane].data, 4);
    }
    for (u32 lane = 0; lane < 32; lane++)
        for (u32 i = 0, row = lane / 4, column = lane % 4 * 2; i < count; i++)
            lanes[lane].data[i] = transpose ? tiles[i][column][row] | (u32)tiles[i][column + 1][row] << 16
                                            : tiles[i][row][column] | (u32)tiles[i][row][column + 1] << 16;
}
