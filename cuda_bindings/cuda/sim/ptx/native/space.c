/* The tables of the address ranges and the textures that kernels may use. */
#include "runtime.h"

Space *tenon_space_create(void) {
    Space *space = calloc(1, sizeof *space);
    if (space) pthread_rwlock_init(&space->lock, NULL);
    return space;
}

void tenon_space_destroy(Space *space) {
    for (u64 i = 0; i < space->count; i++) free(space->ranges[i].label);
    for (u64 i = 0; i < FREED_RANGES; i++) free(space->freed[i].label);
    free(space->ranges);
    free(space->textures);
    free(space);
}

/* The number of items whose leading u64 is at most `key`. */
static u64 count_up_to(const void *items, u64 count, u64 item_size, u64 key) {
    u64 low = 0, high = count;
    while (low < high) {
        u64 middle = (low + high) / 2;
        if (*(const u64 *)((const char *)items + middle * item_size) <= key) low = middle + 1;
        else high = middle;
    }
    return low;
}

static u64 ranges_up_to(const Space *space, u64 address) {
    return count_up_to(space->ranges, space->count, sizeof(Range), address);
}

static Range *range_at(Space *space, u64 start) {
    u64 i = ranges_up_to(space, start);
    return i && space->ranges[i - 1].start == start ? &space->ranges[i - 1] : NULL;
}

/* `items`, moved if need be so that one more fits, or NULL. */
static void *make_room(void *items, u64 count, u64 *capacity, u64 item_size) {
    if (count < *capacity) return items;
    items = realloc(items, (2 * count + 16) * item_size);
    if (items) *capacity = 2 * count + 16;
    return items;
}

/* Returns 0, or 1 if the range overlaps another, or 2 if memory ran out. */
int tenon_map(Space *space, u64 start, u64 size, u64 readers, u64 writers, const char *label, void *owner,
              int starts_unwritten) {
    pthread_rwlock_wrlock(&space->lock);
    u64 i = ranges_up_to(space, start);
    Range *ranges = space->ranges;
    int status = (i && start - ranges[i - 1].start < ranges[i - 1].size) ||
                 (i < space->count && ranges[i].start - start < size);
    if (!status && !(ranges = make_room(ranges, space->count, &space->capacity, sizeof *ranges))) status = 2;
    if (!status) {
        memmove(ranges + i + 1, ranges + i, (space->count++ - i) * sizeof *ranges);
        ranges[i] = (Range){start, size, readers, writers, strdup(label), owner, starts_unwritten};
        if (starts_unwritten) tenon_mark_written(start, size, 0);
        space->ranges = ranges;
    }
    pthread_rwlock_unlock(&space->lock);
    return status;
}

int remove_range(Space *space, u64 start) {
    pthread_rwlock_wrlock(&space->lock);
    Range *range = range_at(space, start);
    if (range) {
        Range *memory = &space->freed[space->freed_count++ % FREED_RANGES];
        free(memory->label);
        *memory = *range;
        memmove(range, range + 1, (space->ranges + --space->count - range) * sizeof *range);
    }
    pthread_rwlock_unlock(&space->lock);
    return range != NULL;
}

int tenon_unmap(Space *space, u64 start) {
    if (!remove_range(space, start)) return 0;
    forget_ranges(1);
    return 1;
}

int tenon_protect(Space *space, u64 start, u64 readers, u64 writers) {
    pthread_rwlock_wrlock(&space->lock);
    Range *range = range_at(space, start);
    int narrowed = range && ((range->readers & ~readers) || (range->writers & ~writers));
    if (range) range->readers = readers, range->writers = writers;
    pthread_rwlock_unlock(&space->lock);
    if (narrowed) forget_ranges(1);
    return range != NULL;
}

int find_range(Space *space, u64 address, Range *found) {
    pthread_rwlock_rdlock(&space->lock);
    u64 i = ranges_up_to(space, address);
    int inside = i && address - space->ranges[i - 1].start < space->ranges[i - 1].size;
    if (inside) *found = space->ranges[i - 1];
    pthread_rwlock_unlock(&space->lock);
    return inside;
}

static u64 distance(const Range *range, u64 address) {
    if (address < range->start) return range->start - address;
    return address - range->start < range->size ? 0 : address - range->start - range->size + 1;
}

/* Describes the range that best explains an address. Returns 0 if there is none, 1 if it is live and 2 if freed. */
int tenon_nearest(Space *space, u64 address, u64 bounds[2], char *label, u64 label_size) {
    pthread_rwlock_rdlock(&space->lock);
    u64 i = ranges_up_to(space, address);
    const Range *best = i ? &space->ranges[i - 1] : NULL;
    if (i < space->count && (!best || distance(&space->ranges[i], address) < distance(best, address)))
        best = &space->ranges[i];
    int status = best != NULL;
    for (u64 age = 1; age <= MIN(space->freed_count, FREED_RANGES) && (!best || distance(best, address)); age++) {
        const Range *freed = &space->freed[(space->freed_count - age) % FREED_RANGES];
        if (!distance(freed, address)) best = freed, status = 2;
    }
    if (best) {
        bounds[0] = best->start, bounds[1] = best->size;
        snprintf(label, label_size, "%s", best->label ? best->label : "range");
    }
    pthread_rwlock_unlock(&space->lock);
    return status;
}

/* Handles are never reused, so a stale one is always noticed. Returns 0 if memory ran out. */
u64 tenon_texture_create(Space *space, const Texture *texture) {
    pthread_rwlock_wrlock(&space->lock);
    u64 handle = 0;
    Texture *textures = make_room(space->textures, space->texture_count, &space->texture_capacity, sizeof *texture);
    if (textures) {
        space->textures = textures;
        textures[space->texture_count] = *texture;
        textures[space->texture_count++].handle = handle = ++space->last_handle;
    }
    pthread_rwlock_unlock(&space->lock);
    return handle;
}

static Texture *texture_at(Space *space, u64 handle) {
    u64 i = count_up_to(space->textures, space->texture_count, sizeof(Texture), handle);
    return i && space->textures[i - 1].handle == handle ? &space->textures[i - 1] : NULL;
}

int tenon_texture_destroy(Space *space, u64 handle) {
    pthread_rwlock_wrlock(&space->lock);
    Texture *texture = texture_at(space, handle);
    if (texture) memmove(texture, texture + 1, (space->textures + --space->texture_count - texture) * sizeof *texture);
    pthread_rwlock_unlock(&space->lock);
    if (texture) forget_ranges(0);
    return texture != NULL;
}

int find_texture(Space *space, u64 handle, Texture *found) {
    pthread_rwlock_rdlock(&space->lock);
    Texture *texture = texture_at(space, handle);
    if (texture) *found = *texture;
    pthread_rwlock_unlock(&space->lock);
    return texture != NULL;
}
