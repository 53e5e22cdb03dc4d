/* Texture sampling and surface access. A texture has one level, and its storage is checked like any memory. */
#include "runtime.h"

static const Texture *lookup(WHERE, u64 handle) {
    Texture *cached = &b->schedule->textures[handle % RECENT];
    if (!handle || (cached->handle != handle && !find_texture(launch_of(b)->space, handle, cached)))
        raise_fault(b, t, site, &(Fault){.kind = "texture", .address = handle});
    return cached;
}

static u32 dimensions_of(u32 shape) { return shape == SHAPE_3D ? 3 : shape == SHAPE_1D || shape == SHAPE_A1D ? 1 : 2; }

static int is_layered(u32 shape) { return shape == SHAPE_A1D || shape == SHAPE_A2D || shape == SHAPE_ACUBE; }

static s64 modulo(s64 x, s64 n) { return (x % n + n) % n; }

/* Brings an index inside the extent, or returns -1 for the border. */
static s64 resolve(s64 index, s64 extent, u32 mode) {
    switch (mode) {
    case MODE_WRAP: return modulo(index, extent);
    case MODE_MIRROR: return index = modulo(index, 2 * extent), index < extent ? index : 2 * extent - 1 - index;
    case MODE_BORDER: return index < extent ? MAX(index, -1) : -1;
    default: return MAX(0, MIN(index, extent - 1));
    }
}

static int gives_floats(const Texture *texture) {
    return texture->kind == KIND_FLOAT || (!texture->as_integer && texture->channel_bytes < 4);
}

static void fetch(WHERE, const Texture *texture, const s64 at[3], u32 texel[4]) {
    u32 size = texture->channel_bytes, unused = 32 - 8 * size;
    memset(texel, 0, 16);
    if (at[0] < 0 || at[1] < 0 || at[2] < 0) {
        memcpy(texel, texture->border, 4 * texture->channels);
        return;
    }
    u64 row = texture->address + at[2] * texture->slice_pitch + at[1] * texture->row_pitch;
    u64 address = row + at[0] * size * texture->channels;
    const char *stored = tenon_access(b, t, site, address, size * texture->channels, 1, SPACE_GLOBAL);
    for (u32 c = 0; c < texture->channels; c++) {
        u32 value = 0;
        memcpy(&value, stored + c * size, size);
        if (texture->kind == KIND_SIGNED) value = (s32)(value << unused) >> unused;
        if (texture->kind == KIND_FLOAT) value = size == 2 ? f32_bits(tenon_widen(value, FORMAT_F16)) : value;
        else if (gives_floats(texture))
            value = f32_bits(fmaxf(-1, (s32)value / (f32)(~0u >> (unused + (texture->kind == KIND_SIGNED)))));
        texel[c] = value;
    }
}

/* Picks a cube's face from a direction, and leaves normalised coordinates on that face. */
static u32 project(f64 v[3]) {
    f64 x = v[0], y = v[1], z = v[2];
    u32 axis = fabs(x) > fabs(y) && fabs(x) > fabs(z) ? 0 : fabs(y) > fabs(z) ? 1 : 2;
    u32 face = 2 * axis + (v[axis] < 0);
    f64 major = fabs(v[axis]), across[] = {-z, z, x, x, x, -x}, down[] = {-y, -y, z, -z, -y, -y};
    v[0] = (across[face] / major + 1) / 2;
    v[1] = (down[face] / major + 1) / 2;
    return face;
}

/* `gather` is the channel for tld4, or negative for tex. */
void tenon_sample(WHERE, u32 *result, u64 handle, u32 shape, const u32 *coordinates, u32 integer, s32 gather) {
    const Texture *texture = lookup(b, t, site, handle);
    u32 dimensions = dimensions_of(shape), cube = shape >= SHAPE_CUBE;
    u64 layer = is_layered(shape) ? *coordinates++ : 0;
    s64 corners[2][3] = {{0}};
    f64 position[3], weights[3] = {0};
    for (u32 d = 0; d < (cube ? 3 : dimensions); d++)
        position[d] = integer ? (f64)(s32)coordinates[d] : as_f32(coordinates[d]);
    if (cube) layer = 6 * MIN(layer, MAX(texture->extent[2] / 6, 1) - 1) + project(position);
    corners[0][2] = corners[1][2] = MIN(layer, texture->extent[2] - 1);
    int blends = gather >= 0 || (!integer && texture->linear && gives_floats(texture));
    for (u32 d = 0; d < dimensions; d++) {
        int normalized = cube || (texture->normalized && !integer);
        u32 mode = cube ? MODE_CLAMP : texture->modes[d];
        if (!normalized && mode != MODE_BORDER) mode = MODE_CLAMP;
        if (integer && shape == SHAPE_1D) mode = MODE_BORDER; /* tex1Dfetch gives zero out of range */
        f64 x = (normalized ? position[d] * texture->extent[d] : position[d]) - (blends ? 0.5 : 0);
        x = x != x ? 0 : fmax(-0x1p40, fmin(x, 0x1p40));
        weights[d] = round((x - floor(x)) * 256) / 256; /* the hardware's weights have eight fractional bits */
        corners[0][d] = resolve(floor(x), texture->extent[d], mode);
        corners[1][d] = resolve(floor(x) + 1, texture->extent[d], mode);
    }
    if (!blends) {
        fetch(b, t, site, texture, corners[0], result);
        return;
    }
    f64 sums[4] = {0};
    for (u32 corner = 0; corner < 1u << dimensions; corner++) {
        static const u32 GATHER_ORDER[] = {3, 2, 0, 1};
        u32 texel[4];
        s64 at[3];
        f64 weight = 1;
        for (u32 d = 0; d < 3; d++) {
            at[d] = corners[corner >> d & 1][d];
            weight *= corner >> d & 1 ? weights[d] : 1 - weights[d];
        }
        fetch(b, t, site, texture, at, texel);
        if (gather >= 0) result[GATHER_ORDER[corner % 4]] = texel[gather];
        else if (weight) for (u32 c = 0; c < 4; c++) sums[c] += weight * as_f32(texel[c]);
    }
    if (gather < 0) for (u32 c = 0; c < 4; c++) result[c] = f32_bits(sums[c]);
}

/* The first coordinate of a surface counts bytes. */
void tenon_surface(WHERE, void *value, u32 size, u64 handle, u32 shape, const u32 *coordinates, u32 outside,
                   u32 flags) {
    const Texture *surface = lookup(b, t, site, handle);
    s64 at[3] = {0, 0, is_layered(shape) ? *coordinates++ : 0};
    s64 row_bytes = (s64)surface->extent[0] * surface->channel_bytes * surface->channels;
    s64 last[3] = {(row_bytes / size - 1) * size, surface->extent[1] - 1, surface->extent[2] - 1};
    for (u32 d = 0; d < dimensions_of(shape); d++) at[d] = (s32)coordinates[d];
    if (at[0] % size) raise_fault(b, t, site, &(Fault){.kind = "surface alignment", .address = at[0], .size = size});
    for (u32 d = 0; d < 3; d++) {
        if (at[d] >= 0 && at[d] <= last[d]) continue;
        if (outside == OUTSIDE_TRAP || last[d] < 0)
            raise_fault(b, t, site, &(Fault){.kind = "surface", .address = at[d], .size = d, .limit = last[d]});
        if (outside == OUTSIDE_ZERO) {
            if (!(flags & ACCESS_WRITE)) memset(value, 0, size);
            return;
        }
        at[d] = at[d] < 0 ? 0 : last[d];
    }
    u64 address = surface->address + at[2] * surface->slice_pitch + at[1] * surface->row_pitch + at[0];
    char *stored = tenon_access(b, t, site, address, size, 1, SPACE_GLOBAL | flags);
    if (flags & ACCESS_WRITE) memcpy(stored, value, size);
    else memcpy(value, stored, size);
}

u32 tenon_query(WHERE, u64 handle, u32 what) {
    const Texture *texture = lookup(b, t, site, handle);
    return what == QUERY_ARRAY_SIZE ? texture->extent[2] / (texture->cubemap ? 6 : 1) : texture->extent[what];
}
