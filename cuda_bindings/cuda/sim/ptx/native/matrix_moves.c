/* Moves matrices between memory and the registers of a warp. */
#include "runtime.h"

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

/* What the lanes bring to ldmatrix and stmatrix, besides their registers in data[0] to data[3]. */
enum { ROW_ADDRESS = 4, FORM = 5 };
typedef struct { u8 registers, transposes, element_bytes, packed_bits; } Form;

/* Where byte `i` of a lane's register `r` lies among the rows, of 16 bytes each, that the lanes point at. */
static u32 place_of(const Form *form, int stores, u32 lane, u32 r, u32 i) {
    u32 group = lane / 4, member = lane % 4;
    if (!form->transposes) return (8 * r + group) * 16 + 4 * member + i;
    if (form->element_bytes == 2) return (8 * r + 2 * member + i / 2) * 16 + 2 * group + i % 2;
    if (stores) return (8 * r + 2 * member + i % 2) * 16 + group + 8 * (i / 2);
    return (r / 2 * 16 + 4 * member + i) * 16 + group + 8 * (r % 2);
}

/* Gives each of a row's sixteen packed elements a byte. */
static void unpack_row(u8 *row, u32 bits) {
    u128 packed;
    memcpy(&packed, row, 16);
    for (u32 i = 0; i < 16; i++) row[i] = packed >> i * bits & ((1 << bits) - 1);
}

/* ldmatrix, stmatrix and movmatrix. */
void move_matrices(Block *b, u32 first, const Point *point) {
    Thread *lanes = b->threads + first;
    u8 rows[32 * 16];
    Form form;
    memcpy(&form, &lanes->data[FORM], sizeof form);
    int stores = point->operation == WARP_STORE_MATRIX, loads = point->operation == WARP_LOAD_MATRIX;
    for (u32 lane = 0; lane < 32 && !loads && !stores; lane++) memcpy(rows + 4 * lane, lanes[lane].data, 4);
    for (u32 lane = 0; lane < 8u * form.registers && loads; lane++) {
        u32 address = lanes[lane].data[ROW_ADDRESS];
        memcpy(rows + 16 * lane, tenon_access(b, first + lane, point->site, address, 16, 16, SPACE_SHARED), 16);
        if (form.packed_bits) unpack_row(rows + 16 * lane, form.packed_bits);
    }
    for (u32 lane = 0; lane < 32; lane++)
        for (u32 r = 0; r < form.registers; r++)
            for (u32 i = 0; i < 4; i++) {
                u8 *held = (u8 *)&lanes[lane].data[r] + i, *kept = rows + place_of(&form, stores, lane, r, i);
                if (stores) *kept = *held;
                else *held = *kept;
            }
    for (u32 lane = 0; lane < 8u * form.registers && stores; lane++) {
        u32 address = lanes[lane].data[ROW_ADDRESS], flags = SPACE_SHARED | ACCESS_WRITE;
        memcpy(tenon_access(b, first + lane, point->site, address, 16, 16, flags), rows + 16 * lane, 16);
    }
}
