/* Tensor copies: a box of a tensor in global memory moves to or from rows in shared memory. */
#include "runtime.h"

_Static_assert(sizeof(TensorMap) == 128, "a CUtensorMap");

#define ALLOWS(name) (1 << REDUCE_##name)
enum {
    EXTREMES = ALLOWS(MIN) | ALLOWS(MAX),
    ARITHMETIC = ALLOWS(ADD) | EXTREMES,
    BITWISE = ALLOWS(AND) | ALLOWS(OR) | ALLOWS(XOR),
    FILL_NAN = 0x7FF7, /* in every 16 bits of an element */
};

/* In the order of tensormap.replace.elemtype. */
static const struct { u8 bytes, format, rounds_to_tf32; u16 reductions; } ELEMENTS[] = {
    {1, FORMAT_U8},
    {2, FORMAT_U32},
    {4, FORMAT_U32, 0, ARITHMETIC | BITWISE | ALLOWS(INC) | ALLOWS(DEC)},
    {4, FORMAT_S32, 0, ARITHMETIC | BITWISE},
    {8, FORMAT_U64, 0, ARITHMETIC | BITWISE},
    {8, FORMAT_S64, 0, EXTREMES | BITWISE},
    {2, FORMAT_F16, 0, ARITHMETIC},
    {4, FORMAT_F32, 0, ALLOWS(ADD)},
    {4, FORMAT_F32, 0, ALLOWS(ADD)},
    {8, FORMAT_F64, 0, ALLOWS(ADD)},
    {2, FORMAT_BF16, 0, ARITHMETIC},
    {4, FORMAT_F32, 1, ALLOWS(ADD)},
    {4, FORMAT_F32, 1, ALLOWS(ADD)},
};

static u32 row_bytes(const TensorMap *map) { return map->box_dim[0] * ELEMENTS[map->elemtype].bytes; }

static u32 swizzle_span(const TensorMap *map) { return 16 << map->swizzle_mode; }

/* The rows that a tile has along an axis. */
static u32 steps(const TensorMap *map, u32 axis) { return (map->box_dim[axis] - 1) / map->element_stride[axis] + 1; }

/* Returns the kind of fault, if the map is one that the driver would not make or does not suit the instruction. */
static const char *flaw(const Async *operation, const Box *box) {
    const TensorMap *map = &box->map;
    if (map->rank > 4 || map->elemtype > 15 || map->interleave_layout > 2 || !map->box_dim[0]) return "tensor map";
    if (map->interleave_layout || map->elemtype > 12 || map->swizzle_mode > 3 || map->swizzle_atomicity)
        return "tensor layout";
    if (map->rank + 1 != box->rank || map->im2col != (box->mode == BOX_IM2COL)) return "tensor mode";
    for (u32 axis = 0; axis < box->rank; axis++) {
        if (map->box_dim[axis] - 1 >= (map->im2col && axis ? 1024 : 256)) return "tensor map";
        if (axis && (map->element_stride[axis] - 1u >= 8 || map->global_stride[axis - 1] % 16)) return "tensor map";
        if (operation->kind == ASYNC_TENSOR_STORE && box->mode == BOX_TILE && box->start[axis] < 0) return "tensor start";
    }
    if (map->address % 16 || row_bytes(map) % 16 || (map->swizzle_mode && row_bytes(map) > swizzle_span(map)))
        return "tensor map";
    if (box->mode == BOX_ROWS && map->box_dim[1] != 1) return "tensor mode";
    if (box->start[0] * ELEMENTS[map->elemtype].bytes % 16) return "tensor start";
    if (operation->reduction && !(ELEMENTS[map->elemtype].reductions >> operation->reduction & 1))
        return "tensor reduction";
    return NULL;
}

static u32 row_count(const Box *box) {
    if (box->mode != BOX_TILE) return box->mode == BOX_ROWS ? 4 : box->map.box_dim[1];
    u64 rows = 1;
    for (u32 axis = 1; axis < box->rank; axis++) rows *= steps(&box->map, axis);
    return MIN(rows, 1 << 20); /* more than any shared memory holds */
}

/* Moves from the coordinates of one row to those of the next. An im2col copy wraps at the corners of its bounding
 * box, and then goes on in the next image. */
static void next_row(const Box *box, u32 row, s64 *at) {
    const TensorMap *map = &box->map;
    if (box->mode == BOX_ROWS) at[1] = box->start[1 + (row + 1) % 4];
    for (u32 axis = 1; axis < box->rank && box->mode != BOX_ROWS; axis++) {
        int is_image = map->im2col && axis == map->rank;
        at[axis] += is_image ? 1 : map->element_stride[axis];
        if (is_image) return;
        s64 end = map->im2col ? (s64)map->global_dim[axis] + map->upper[axis - 1]
                              : (s64)box->start[axis] + map->box_dim[axis];
        if (at[axis] < end) return;
        at[axis] = map->im2col ? map->lower[axis - 1] : box->start[axis];
    }
}

/* The address of a row's element 0, or 0 if the row is outside the tensor. */
static u64 row_address(const Box *box, const s64 *at) {
    u64 address = box->map.address;
    for (u32 axis = 1; axis < box->rank; axis++) {
        u64 index = at[axis] + (axis < box->map.rank ? box->offsets[axis - 1] : 0);
        if (index >= box->map.global_dim[axis]) return 0;
        address += index * box->map.global_stride[axis - 1];
    }
    return address;
}

/* Moves a row between `staged` and shared memory, where the swizzle moves each 16 bytes within their line of 128. */
static void move_swizzled(WHERE, const TensorMap *map, u64 address, u32 flags, char *staged) {
    u32 size = row_bytes(map), piece = map->swizzle_mode ? 16 : size;
    for (u32 i = 0; i < size; i += piece) {
        u64 place = (address + i) ^ ((address + i) >> 7 & (swizzle_span(map) / 16 - 1)) << 4;
        char *cells = tenon_access(b, t, site, place, piece, 16, flags);
        memcpy(flags & ACCESS_WRITE ? cells : staged + i, flags & ACCESS_WRITE ? staged + i : cells, piece);
    }
}

static void round_to_tf32(u32 *words, u32 count) {
    for (u32 i = 0; i < count; i++) words[i] = tenon_narrow(as_f32(words[i]), FORMAT_TF32, ROUND_RN, 0);
}

/* Returns the size of the box, all of which counts as transferred even where it lies outside the tensor. */
u32 copy_tensor(WHERE, const Async *operation) {
    const Box *box = operation->details;
    const TensorMap *map = &box->map;
    const char *kind = flaw(operation, box);
    if (kind) tenon_fault(b, t, site, kind);
    int loads = operation->kind == ASYNC_TENSOR_LOAD;
    u64 shared = loads ? operation->to : operation->from;
    u32 flags = loads ? operation->to_space | ACCESS_WRITE : operation->from_space;
    if (shared % 128) tenon_fault(b, t, site, "tensor alignment");
    u32 size = row_bytes(map), pitch = MAX(size, swizzle_span(map)), rows = row_count(box);
    s64 bytes = ELEMENTS[map->elemtype].bytes, start = box->start[0] * bytes, at[5];
    s64 low = MAX(start, 0), inside = MIN(start + size, map->global_dim[0] * bytes) - low;
    for (u32 axis = 0; axis < 5; axis++) at[axis] = box->start[axis];
    _Alignas(16) char staged[256 * 8];
    for (u32 row = 0; row < rows; next_row(box, row++, at)) {
        u64 address = inside > 0 ? row_address(box, at) : 0;
        if (loads) {
            for (u32 i = 0; i < size / 2; i++) ((u16 *)staged)[i] = map->fill_mode ? FILL_NAN : 0;
            if (address) {
                char *part = staged + (low - start);
                memcpy(part, tenon_access(b, t, site, address + low, inside, 16, SPACE_GLOBAL), inside);
                if (ELEMENTS[map->elemtype].rounds_to_tf32) round_to_tf32((u32 *)part, inside / 4);
            }
        }
        move_swizzled(b, t, site, map, shared + row * pitch, flags, staged);
        if (!loads && address) {
            u32 writing = SPACE_GLOBAL | ACCESS_WRITE | (operation->reduction ? ACCESS_STRONG : 0);
            store_bytes(tenon_access(b, t, site, address + low, inside, 16, writing), staged + (low - start), inside,
                        operation->reduction, ELEMENTS[map->elemtype].format);
        }
    }
    return rows * size;
}
