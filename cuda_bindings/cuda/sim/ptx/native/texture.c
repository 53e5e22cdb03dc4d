/* Texture sampling and surface access. A texture's storage is checked like any memory. */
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

static u32 major_axis(const f64 v[3]) {
    return fabs(v[0]) > fabs(v[1]) && fabs(v[0]) > fabs(v[2]) ? 0 : fabs(v[1]) > fabs(v[2]) ? 1 : 2;
}

/* Picks a cube's face from a direction, and leaves normalised coordinates on that face. */
static u32 project(f64 v[3]) {
    f64 x = v[0], y = v[1], z = v[2];
    u32 axis = major_axis(v), face = 2 * axis + (v[axis] < 0);
    f64 major = fabs(v[axis]), across[] = {-z, z, x, x, x, -x}, down[] = {-y, -y, z, -z, -y, -y};
    v[0] = (across[face] / major + 1) / 2;
    v[1] = (down[face] / major + 1) / 2;
    return face;
}

/* Returns one level as a texture of its own. */
static Texture level_of(const Texture *texture, u32 level) {
    Texture smaller = *texture;
    if (!(level = MIN(level, texture->level_count - 1))) return smaller;
    for (u32 d = 0; d < (texture->layered || texture->cubemap ? 2 : 3); d++)
        smaller.extent[d] = MAX(texture->extent[d] >> level, 1);
    smaller.address = texture->smaller_levels[level - 1];
    smaller.row_pitch = (u64)smaller.extent[0] * texture->channels * texture->channel_bytes;
    smaller.slice_pitch = smaller.row_pitch * smaller.extent[1];
    return smaller;
}

/* Returns how many of the largest level's texels a step along a gradient covers. */
static f64 footprint(const Texture *texture, u32 shape, const u32 *coordinates, const f32 gradient[3]) {
    f64 squares = 0;
    if (shape >= SHAPE_CUBE) {
        f64 v[3] = {as_f32(coordinates[0]), as_f32(coordinates[1]), as_f32(coordinates[2])};
        u32 axis = major_axis(v);
        for (u32 d = 0; d < 3; d++) /* the derivative of v[d] / v[axis], which spans 2 on a face */
            squares += pow((gradient[d] - v[d] * gradient[axis] / v[axis]) / v[axis] / 2 * texture->extent[0], 2);
    } else {
        for (u32 d = 0; d < dimensions_of(shape); d++) squares += pow((f64)gradient[d] * texture->extent[d], 2);
    }
    return sqrt(squares);
}

static void sample_level(WHERE, u32 *result, const Texture *texture, u32 shape, const u32 *coordinates, u32 integer,
                         s32 gather) {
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

/* `gather` is the channel for tld4, or negative for tex. Two `gradients` of three numbers replace `level`, if given. */
void tenon_sample(WHERE, u32 *result, u64 handle, u32 shape, const u32 *coordinates, u32 integer, s32 gather,
                  f32 level, const f32 *gradients) {
    const Texture *texture = lookup(b, t, site, handle);
    if (texture->level_count == 1 || gather >= 0) {
        sample_level(b, t, site, result, texture, shape, coordinates, integer, gather);
        return;
    }
    if (gradients) {
        const u32 *at = coordinates + is_layered(shape);
        level = log2(fmax(footprint(texture, shape, at, gradients), footprint(texture, shape, at, gradients + 3)));
    }
    if (!integer) level = fmin(fmax(level + texture->level_bias, texture->least_level), texture->greatest_level);
    level = fmin(fmax(level, 0), texture->level_count - 1);
    level = texture->blends_levels && gives_floats(texture) ? round(level * 256) / 256 : round(level);
    Texture larger = level_of(texture, level);
    sample_level(b, t, site, result, &larger, shape, coordinates, integer, gather);
    f64 weight = level - floor(level);
    if (!weight) return;
    Texture smaller = level_of(texture, level + 1);
    u32 texel[4];
    sample_level(b, t, site, texel, &smaller, shape, coordinates, integer, gather);
    for (u32 c = 0; c < 4; c++) result[c] = f32_bits((1 - weight) * as_f32(result[c]) + weight * as_f32(texel[c]));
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

u32 tenon_query(WHERE, u64 handle, u32 what, u32 level) {
    Texture texture = level_of(lookup(b, t, site, handle), level);
    if (what == QUERY_NUM_MIPMAP_LEVELS) return texture.level_count;
    return what == QUERY_ARRAY_SIZE ? texture.extent[2] / (texture.cubemap ? 6 : 1) : texture.extent[what];
}
