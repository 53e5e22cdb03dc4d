/* Matrix products: wmma, mma and wgmma.
 *
 * PTX leaves the layout of wmma fragments open. Ours deals a matrix out in row-major order, a run of elements to
 * each lane, starting again if the fragments hold more than the matrix. The others use the documented layouts.
 * Both factors are unpacked with one row for each row or column of the result, and k elements in each.
 */
#include "runtime.h"

enum { WARP_ROWS = 16, MAX_K = 256, MAX_N = 256, PANEL = 8 };

u32 bits_of(u32 format) {
    switch (format) {
    case FORMAT_F64: case FORMAT_S64: case FORMAT_U64: return 64;
    case FORMAT_F16: case FORMAT_BF16: return 16;
    case FORMAT_S8: case FORMAT_U8: case FORMAT_E4M3: case FORMAT_E5M2: return 8;
    case FORMAT_S4: case FORMAT_U4: return 4;
    case FORMAT_B1: return 1;
    default: return 32;
    }
}

static f64 element(const u32 *words, u32 index, u32 format, u32 bits) {
    if (format == FORMAT_F64) return as_f64(words[2 * index] | (u64)words[2 * index + 1] << 32);
    u32 top = words[index * bits / 32] << (32 - bits - index * bits % 32);
    switch (format) {
    case FORMAT_S8: case FORMAT_S4: case FORMAT_S32: return (s32)top >> (32 - bits);
    case FORMAT_U8: case FORMAT_U4: case FORMAT_B1: return top >> (32 - bits);
    case FORMAT_TF32: return as_f32(top & ~0x1FFFu);
    case FORMAT_F32: return as_f32(top);
    case FORMAT_E2M1: return tenon_widen(top >> (bits == 8 ? 26 : 28), format); /* in the middle of a byte */
    default: return tenon_widen(top >> (32 - bits), format);
    }
}

static void set_element(u32 *words, u32 index, const Product *product, f64 value) {
    u32 format = product->d, saturate = product->saturate;
    if (format == FORMAT_F64) memcpy(words + 2 * index, &value, 8);
    else if (format == FORMAT_F16) ((u16 *)words)[index] = tenon_narrow(value, FORMAT_F16, ROUND_RN, saturate);
    else if (format == FORMAT_F32 && !saturate && value == value) words[index] = f32_bits(value);
    else if (format == FORMAT_F32) words[index] = tenon_narrow(value, FORMAT_F32, ROUND_RN, saturate);
    else words[index] = (s64)(saturate ? fmax(-0x1p31, fmin(value, 0x1p31 - 1)) : value);
}

typedef struct { u32 row, column; } Place;

/* Where element `e` of a lane lies. mma keeps `run` neighbours of a row together, in tiles of eight rows by four runs
 * that go down the matrix and then across. */
INLINE Place tiled(u32 lane, u32 e, u32 rows, u32 run) {
    u32 tile = e / run, tall = rows / 16;
    return (Place){(tile & tall) * 8 + lane / 4, ((tile >> tall) * 4 + lane % 4) * run + e % run};
}

static Place dealt(u32 lane, u32 e, u32 count, u32 columns) {
    return (Place){(lane * count + e) / columns, (lane * count + e) % columns};
}

/* Unpacks A or B from the registers of a warp. */
static void read_fragments(const Fragments *lanes, int is_b, u32 rows, u32 k, f64 *matrix) {
    const Product *p = &lanes->product;
    u32 format = is_b ? p->b : p->a, run = MAX(1, 32 / p->bits), opaque = p->layout == LAYOUT_WMMA;
    /* The f16 fragments of wmma always have 16 elements, however small the matrix. */
    u32 count = opaque && format == FORMAT_F16 ? 16 : rows * k / 32;
    for (u32 lane = 0; lane < rows * k / count; lane++)
        for (u32 e = 0; e < count; e++) {
            Place at = opaque ? dealt(lane, e, count, is_b ? rows : k) : tiled(lane, e, rows, run);
            matrix[opaque && is_b ? at.column * k + at.row : at.row * k + at.column] =
                element(is_b ? lanes[lane].b : lanes[lane].a, e, format, p->bits);
        }
}

/* Unpacks `rows` rows, from row `first` on, of the factor that a descriptor of wgmma names. With no `matrix`, only
 * makes the accesses. Memory holds groups of eight lines, each as wide as the swizzle, that run along k or else across. */
static void read_described(WHERE, const Fragments *operands, int is_b, u32 first, u32 rows, u32 k, f64 *matrix) {
    const Product *p = &operands->product;
    const u32 *descriptor = is_b ? operands->b : operands->a;
    u32 start = (descriptor[0] & 0x3FFF) << 4, leading = (descriptor[0] >> 16 & 0x3FFF) << 4;
    u32 stride = (descriptor[1] & 0x3FFF) << 4, phase = descriptor[1] >> 17 & 7, mode = descriptor[1] >> 30;
    u32 width = mode ? 256 >> mode : 16, transposed = is_b ? p->b_transposed : p->a_transposed;
    u32 next_group = transposed && !mode ? leading : stride, next_span = transposed && !mode ? stride : leading;
    u32 lines = transposed ? k : rows, length = transposed ? rows : k, chunk = 128 / p->bits;
    for (u32 i = 0; i < lines; i++)
        for (u32 j = 0; j < length; j += chunk) {
            u32 line = transposed ? i : first + i, byte = (transposed ? first + j : j) * p->bits / 8;
            u32 address = start + line / 8 * next_group + line % 8 * width + byte / width * next_span + byte % width;
            address ^= ((address >> 7) - phase & (width / 16 - 1)) << 4;
            const u32 *words = (const u32 *)tenon_access(b, t, site, address, 16, 16, SPACE_SHARED);
            for (u32 e = 0; matrix && e < chunk; e++)
                matrix[transposed ? (j + e) * k + i : i * k + j + e] = element(words, e, is_b ? p->b : p->a, p->bits);
        }
}

/* A wgmma has its result as soon as it is issued, but may read its factors until it completes. */
void revisit_factors(WHERE, const Fragments *operands) {
    const Product *p = &operands->product;
    if (p->a_in_memory) read_described(b, t, site, operands, 0, 0, p->m, p->k >> p->sparse, NULL);
    read_described(b, t, site, operands, 1, 0, p->n, p->k, NULL);
}

/* Spreads out the half of A that is stored. Four bits of metadata say which two of four units are not zero, a unit
 * being a byte for narrow types and otherwise 16 bits. One, two or all lanes of a quad hold those of its two rows. */
static void spread(const Fragments *lanes, const f64 *stored, f64 *matrix) {
    const Product *p = &lanes->product;
    u32 k = p->k, unit = p->bits <= 8 ? 8 : 16, holders = k * p->bits / unit / 16;
    memset(matrix, 0, WARP_ROWS * k * sizeof *matrix);
    for (u32 row = 0; row < WARP_ROWS; row++)
        for (u32 column = 0; column < k / 2; column++) {
            u32 bit = column * p->bits, index = bit / unit, lower = row / 8;
            u32 holder = unit == 8 ? index / 16 * 2 + lower : index / 8;
            u32 field = unit == 8 ? index % 16 : index % 8 + 8 * lower;
            u32 chosen = lanes[row % 8 * 4 + (p->selector * holders + holder) % 4].metadata >> 2 * field & 3;
            matrix[row * k + ((index / 2 * 4 + chosen) * unit + bit % unit) / p->bits] = stored[row * k / 2 + column];
        }
}

/* Multiplies each of the `scale_count` blocks in each row of a factor by its scale. */
static void scale_blocks(const Fragments *lanes, int is_b, u32 rows, f64 *matrix) {
    const Product *p = &lanes->product;
    u32 thread = lanes->scales[is_b].thread, byte = lanes->scales[is_b].byte, length = p->k / p->scale_count;
    for (u32 row = 0; row < rows; row++) {
        u32 data = lanes[row % 8 * 4 + (is_b ? thread : 2 * thread + row / 8) % 4].scales[is_b].data;
        for (u32 i = 0; i < p->k; i++)
            matrix[row * p->k + i] *= tenon_widen(data >> (byte + i / length) % 4 * 8 & 0xFF, p->scale_format);
    }
}

/* Adds the product to the `rows` rows of C that one warp holds. `right` is in panels: PANEL columns side by side. */
static void accumulate(Fragments *lanes, u32 rows, const f64 *left, const f64 *right) {
    const Product *p = &lanes->product;
    u32 n = p->n, k = p->k, count = rows * n / 32, opaque = p->layout == LAYOUT_WMMA, c_bits = bits_of(p->c);
    f64 sums[WARP_ROWS * MAX_N];
    for (u32 lane = 0; lane < 32; lane++)
        for (u32 e = 0; e < count; e++) {
            Place at = opaque ? dealt(lane, e, count, n) : tiled(lane, e, rows, 2);
            sums[at.row * n + at.column] = lanes[lane].accumulates ? element(lanes[lane].c, e, p->c, c_bits) : 0;
        }
    for (u32 row = 0; row < rows; row++)
        for (u32 column = 0; column < n; column += PANEL) {
            f64 sum[PANEL];
            memcpy(sum, sums + row * n + column, sizeof sum);
            for (u32 i = 0; i < k; i++) {
                const f64 x = p->negate ? -left[row * k + i] : left[row * k + i], *y = right + column * k + i * PANEL;
                if (p->differs) for (u32 j = 0; j < PANEL; j++) sum[j] += x != y[j];
                else for (u32 j = 0; j < PANEL; j++) sum[j] = fma(x, y[j], sum[j]);
            }
            memcpy(sums + row * n + column, sum, sizeof sum);
        }
    for (u32 lane = 0; lane < 32; lane++)
        for (u32 e = 0; e < count; e++) {
            Place at = opaque ? dealt(lane, e, count, n) : tiled(lane, e, rows, 2);
            set_element(lanes[lane].c, e, p, sums[at.row * n + at.column]);
        }
}

static void make_panels(f64 *right, u32 n, u32 k) {
    f64 columns[PANEL * MAX_K];
    for (f64 *panel = right; panel < right + n * k; panel += PANEL * k) {
        memcpy(columns, panel, PANEL * k * sizeof *panel);
        for (u32 j = 0; j < PANEL; j++)
            for (u32 i = 0; i < k; i++) panel[i * PANEL + j] = columns[j * k + i];
    }
}

/* Element i of row `row` of A, or of a column of B, in the product that `lane` shares with seven others. */
static f64 quad_element(const Fragments *lanes, u32 lane, int is_b, u32 row, u32 i) {
    int across = is_b ? lanes->product.b_transposed : lanes->product.a_transposed;
    const Fragments *holder = lanes + (lane & 12) + row / 4 * 16 + (across ? i : row % 4);
    return element(is_b ? holder->b : holder->a, across ? row % 4 : i, FORMAT_F16, 16);
}

static Place quad_place(u32 lane, u32 e, u32 format) {
    if (format == FORMAT_F16) return (Place){lane % 4 + lane / 16 * 4, e};
    return (Place){(lane & 1) + (e & 2) + lane / 16 * 4, (e & 5) + (lane & 2)};
}

/* mma.m8n8k4 of halves is four products, each by two quads. */
static void multiply_quads(Fragments *lanes) {
    const Product *p = &lanes->product;
    f64 sums[4][8][8];
    for (u32 lane = 0; lane < 32; lane++)
        for (u32 e = 0; e < 8; e++) {
            Place at = quad_place(lane, e, p->c);
            f64 sum = element(lanes[lane].c, e, p->c, bits_of(p->c));
            for (u32 i = 0; i < 4; i++)
                sum += quad_element(lanes, lane, 0, at.row, i) * quad_element(lanes, lane, 1, at.column, i);
            sums[lane / 4 % 4][at.row][at.column] = sum;
        }
    for (u32 lane = 0; lane < 32; lane++)
        for (u32 e = 0; e < 8; e++) {
            Place at = quad_place(lane, e, p->d);
            set_element(lanes[lane].c, e, p, sums[lane / 4 % 4][at.row][at.column]);
        }
}

/* Computes the product of the warp, or for wgmma the warpgroup, that starts at thread `first`. */
void multiply(Block *b, u32 first, u32 site) {
    Fragments *operands = b->fragments + first;
    const Product *p = &operands->product;
    if (p->layout == LAYOUT_QUADS) return multiply_quads(operands);
    int by_warpgroup = p->m == 64;
    u32 rows = by_warpgroup ? WARP_ROWS : p->m, stored_k = p->k >> p->sparse;
    f64 stored[WARP_ROWS * MAX_K], spread_out[WARP_ROWS * MAX_K], right[p->n * p->k];
    f64 *left = p->sparse ? spread_out : stored;
    if (by_warpgroup) read_described(b, first, site, operands, 1, 0, p->n, p->k, right);
    else read_fragments(operands, 1, p->n, p->k, right);
    if (p->scale_count) scale_blocks(operands, 1, p->n, right);
    make_panels(right, p->n, p->k);
    for (u32 row = 0; row < p->m; row += rows) {
        Fragments *lanes = operands + row / rows * 32;
        if (p->a_in_memory) read_described(b, first, site, operands, 0, row, rows, stored_k, stored);
        else read_fragments(lanes, 0, rows, stored_k, stored);
        if (p->sparse) spread(lanes, stored, left);
        if (p->scale_count) scale_blocks(lanes, 0, rows, left);
        accumulate(lanes, rows, left, right);
    }
    if (!by_warpgroup) return;
    Async product = {ASYNC_PRODUCT, QUEUE_PRODUCTS, .details = operands, .details_size = sizeof *operands};
    tenon_issue(b, first, site, &product);
}
