/* The checks' memory. It comes in slabs that all go together, so that a fault in the middle of anything leaks nothing. */
#include "check.h"

enum { SLAB_BYTES = 1 << 20, KEPT_SLABS = 64 };

typedef struct Slab { struct Slab *next; _Alignas(16) char bytes[SLAB_BYTES]; } Slab;

static const u32 PIECE_BYTES[PIECES] = {
    PAGE_BYTES / 4 * sizeof(Touch), PAGE_BYTES / 2 * sizeof(Touch), PAGE_BYTES * sizeof(Touch),
    sizeof(Clock), sizeof(Handover), sizeof(Region), REGION_BYTES / 8,
};

/* Some are kept for the next launch, because faulting fresh pages in takes longer than the checks themselves. */
static pthread_mutex_t slab_lock = PTHREAD_MUTEX_INITIALIZER;
static Slab *kept_slabs[KEPT_SLABS];
static u32 kept_slab_count;

static void add_slab(Checker *c) {
    pthread_mutex_lock(&slab_lock);
    Slab *slab = kept_slab_count ? kept_slabs[--kept_slab_count] : malloc(sizeof *slab);
    pthread_mutex_unlock(&slab_lock);
    if (!slab) out_of_memory(c->worker);
    slab->next = c->slabs;
    c->slabs = slab, c->slab_used = 0;
}

void free_slabs(Checker *c) {
    pthread_mutex_lock(&slab_lock);
    for (Slab *slab; (slab = c->slabs);) {
        c->slabs = slab->next;
        if (kept_slab_count < KEPT_SLABS) kept_slabs[kept_slab_count++] = slab;
        else free(slab);
    }
    pthread_mutex_unlock(&slab_lock);
}

/* Returns zeroed memory. */
void *take_piece(Checker *c, u32 kind) {
    void *piece = c->spare[kind];
    if (piece) {
        c->spare[kind] = *(void **)piece;
    } else {
        if (!c->slabs || c->slab_used + PIECE_BYTES[kind] > SLAB_BYTES) add_slab(c);
        piece = c->slabs->bytes + c->slab_used;
        c->slab_used += PIECE_BYTES[kind];
    }
    return memset(piece, 0, PIECE_BYTES[kind]);
}

void give_piece(Checker *c, u32 kind, void *piece) {
    *(void **)piece = c->spare[kind];
    c->spare[kind] = piece;
}

/* Where a key is, or else where it belongs. */
static u64 probe(const Map *map, u64 key) {
    u64 index = key * 0x9E3779B97F4A7C15ull >> 32;
    while (index &= map->capacity - 1, map->entries[index].value && map->entries[index].key != key) index++;
    return index;
}

void *find_value(const Map *map, u64 key) { return map->count ? map->entries[probe(map, key)].value : NULL; }

/* Gives a key that the map lacks a zeroed piece. */
void *add_value(Checker *c, Map *map, u64 key, u32 kind) {
    if (2 * map->count == map->capacity) {
        Map larger = {NULL, map->count, MAX(16, 2 * map->capacity)};
        if (!(larger.entries = calloc(larger.capacity, sizeof *larger.entries))) out_of_memory(c->worker);
        for (u64 i = 0; i < map->capacity; i++)
            if (map->entries[i].value) larger.entries[probe(&larger, map->entries[i].key)] = map->entries[i];
        free(map->entries);
        *map = larger;
    }
    u64 index = probe(map, key);
    map->entries[index].key = key;
    map->count++;
    return map->entries[index].value = take_piece(c, kind);
}
