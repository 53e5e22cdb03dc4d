/* The malloc and free of kernels. Each block is a range of its own in the address tables. */
#include "runtime.h"

enum { HEAP_GAP = 64, HEAP_ALIGNMENT = 16, HEAP_CLASSES = 64 };

/* A chunk stays with its heap when freed, because another worker may not yet have forgotten its range. */
typedef struct Chunk { struct Chunk *next, *next_free; Heap *heap; u64 class, address, size; } Chunk;
_Static_assert(sizeof(Chunk) <= HEAP_GAP, "the header must fit before the memory");

static const char HEAP_LABEL[] = "block from device malloc";

struct Heap {
    pthread_mutex_t lock;
    Space *space;
    u64 limit, used;
    Chunk *chunks, *free[HEAP_CLASSES];
};

Heap *tenon_heap_create(Space *space) {
    Heap *heap = calloc(1, sizeof *heap);
    if (heap) pthread_mutex_init(&heap->lock, NULL), heap->space = space;
    return heap;
}

void tenon_heap_limit(Heap *heap, u64 limit) { STORE(heap->limit, MIN(limit, 1ull << 62)); }

/* Frees every block. The heap stays usable. */
void tenon_heap_clear(Heap *heap) {
    pthread_mutex_lock(&heap->lock);
    Chunk *chunks = heap->chunks;
    for (Chunk *chunk = chunks; chunk; chunk = chunk->next)
        if (chunk->size) remove_range(heap->space, chunk->address);
    heap->chunks = NULL, heap->used = 0;
    memset(heap->free, 0, sizeof heap->free);
    pthread_mutex_unlock(&heap->lock);
    if (chunks) forget_ranges(1);
    for (Chunk *next; chunks; chunks = next) next = chunks->next, free(chunks);
}

void tenon_heap_destroy(Heap *heap) {
    tenon_heap_clear(heap);
    free(heap);
}

/* An unused chunk with room for `size` bytes, or NULL. It stays at the head of its list. */
static Chunk *spare_chunk(Heap *heap, u64 size) {
    u32 class = 64 - __builtin_clzll((size - 1) | 15);
    Chunk *chunk = heap->free[class];
    if (!chunk && (chunk = malloc(HEAP_GAP + (1ull << class)))) {
        *chunk = (Chunk){.next = heap->chunks, .heap = heap, .class = class};
        heap->free[class] = heap->chunks = chunk;
    }
    return chunk;
}

u64 tenon_aligned_malloc(WHERE, u64 size, u64 alignment) {
    Heap *heap = launch_of(b)->heap;
    if (!heap || __builtin_popcountll(alignment) != 1) return 0;
    u64 limit = LOAD(heap->limit), address = 0;
    int is_watched = !!(launch_of(b)->checks & CHECK_INIT);
    size = MAX(size, 1), alignment = MAX(alignment, HEAP_ALIGNMENT);
    if (size > limit || alignment > limit) return 0;
    pthread_mutex_lock(&heap->lock);
    Chunk *chunk = heap->used + size <= limit ? spare_chunk(heap, size + alignment - HEAP_ALIGNMENT) : NULL;
    if (chunk) {
        chunk->address = ((u64)chunk + HEAP_GAP + alignment - 1) & -alignment;
        if (!tenon_map(heap->space, chunk->address, size, ~0ull, ~0ull, HEAP_LABEL, chunk, is_watched)) {
            heap->free[chunk->class] = chunk->next_free;
            heap->used += chunk->size = size;
            address = (u64)memset((char *)chunk->address, FRESH_BYTE, size);
        }
    }
    pthread_mutex_unlock(&heap->lock);
    return address;
}

u64 tenon_malloc(WHERE, u64 size) { return tenon_aligned_malloc(b, t, site, size, HEAP_ALIGNMENT); }

static int free_block(Heap *heap, u64 address) {
    Range range;
    pthread_mutex_lock(&heap->lock);
    Chunk *chunk = find_range(heap->space, address, &range) && range.start == address ? range.owner : NULL;
    int valid = chunk && chunk->heap == heap;
    if (valid) {
        remove_range(heap->space, address);
        heap->used -= chunk->size;
        chunk->size = 0;
        chunk->next_free = heap->free[chunk->class];
        heap->free[chunk->class] = chunk;
    }
    pthread_mutex_unlock(&heap->lock);
    return valid;
}

void tenon_free(WHERE, u64 address) {
    Heap *heap = launch_of(b)->heap;
    if (!address) return;
    Range range;
    if (heap && b->watch && find_range(heap->space, address, &range) && range.owner)
        forget_accesses(b, range.start, range.size);
    if (!heap || !free_block(heap, address)) raise_fault(b, t, site, &(Fault){.kind = "free", .address = address});
    forget_ranges(0);
    tenon_attend(b);
}
