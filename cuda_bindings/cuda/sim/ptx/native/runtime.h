/* The run-time library's own state. Python mirrors the structs marked "ctypes" in build.py. */
#ifndef TENON_RUNTIME_H
#define TENON_RUNTIME_H

#define _GNU_SOURCE
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <sys/mman.h>
#include <time.h>

#include "kernel.h"

/* The library is loaded globally for the kernels' sake, so only names that start with tenon_ leave it. */
#define INTERNAL __attribute__((visibility("hidden")))
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define EACH_BIT(index, mask) \
    for (u32 rest_##index = (mask), index; rest_##index && (index = __builtin_ctz(rest_##index), 1); \
         rest_##index &= rest_##index - 1)
#define MIN(x, y) ((x) < (y) ? (x) : (y))
#define MAX(x, y) ((x) > (y) ? (x) : (y))

static inline u64 round_up(u64 size, u64 alignment) { return (size + alignment - 1) & -alignment; }

enum { MAX_WARPS = 32, MAX_CLUSTER_BLOCKS = 16, WARPGROUP = 128, BARRIERS = 16, FREED_RANGES = 256, RECENT = 4 };

typedef struct { u64 start, size, readers, writers; char *label; void *owner; int starts_unwritten; } Range;

enum { /* as Check in checking.py */
    CHECK_RACE = 1, CHECK_INIT = 2, CHECK_BOUNDS = 4, CHECK_SYNC = 8, CHECK_ASYNC = 16, CHECK_STREAMS = 32,
    CHECK_SHARED_RACE = 64,
    CHECKS_OF_ORDER = CHECK_RACE | CHECK_ASYNC | CHECK_SHARED_RACE,
    CHECKS_OF_GLOBAL = CHECK_RACE | CHECK_ASYNC | CHECK_INIT | CHECK_STREAMS,
};

enum { KIND_UNSIGNED, KIND_SIGNED, KIND_FLOAT };
enum { MODE_WRAP, MODE_CLAMP, MODE_MIRROR, MODE_BORDER };
enum { MAX_LEVELS = 18 }; /* enough for the widest array */

typedef struct { /* ctypes */
    u64 handle, address, row_pitch, slice_pitch;
    u32 extent[3], modes[3], kind, channel_bytes, channels, linear, normalized, as_integer, cubemap;
    f32 border[4];
    u32 layered, level_count, blends_levels;
    f32 level_bias, least_level, greatest_level;
    u64 smaller_levels[MAX_LEVELS - 1]; /* their addresses */
} Texture;

typedef struct {
    pthread_rwlock_t lock;
    Range *ranges; /* sorted by start */
    u64 count, capacity;
    Range freed[FREED_RANGES];
    u64 freed_count;
    Texture *textures; /* sorted by handle */
    u64 texture_count, texture_capacity, last_handle;
} Space;

typedef struct Heap Heap;

typedef struct { /* ctypes */
    const char *kind;
    u64 address, size, limit;
    u32 flags, site, thread, block[3], other_block[3], other_site, other_thread, other_flags, line;
    char text[3][512];
} Fault;

typedef struct { /* ctypes */
    const Kernel *kernel;
    Space *space;
    Heap *heap;
    const int *interrupt;
    const char *parameters;
    const u64 *symbols, *constants; /* the address and size of each constant variable, and then a zero */
    u64 parameter_bytes, access, stack_bytes;
    u32 grid[3], block[3], cluster[3], is_explicit_cluster;
    u32 dynamic_shared_bytes, cooperative, multiprocessors, workers, checks, delays_copies;
    u32 shared_array_count, taint_slots;
    const u32 *taint_steps;
    const u32 *shared_arrays; /* the offset and size of each */
    u8 *site_marks;
    void (*warned)(const Fault *fault);
    void (*touched)(u64 base, u32 use, const u64 *bits);
    Fault fault;
} Launch;

/* One run of a launch, shared by its workers. */
typedef struct {
    Launch *launch;
    char *parameters;
    u32 *tid;
    u32 threads, cluster_blocks, shape[3]; /* the shape, and all below, count clusters */
    u64 clusters, chunk, resident_limit, id;
    int failed;
    _Alignas(64) u64 next_cluster;
    _Alignas(64) u32 workspace[16]; /* what cooperative groups find through %envreg1 and %envreg2 */
} Grid;

/* Blocks that are resident together. In a launch without clusters, each block is one. */
typedef struct {
    Block *blocks[MAX_CLUSTER_BLOCKS];
    u32 count, running; /* `running` is a mask of ranks */
    u64 changes;        /* counts what could end a thread's wait */
    char *shared;       /* the mapping that holds the shared memories, if there are several */
} Cluster;

typedef struct Worker {
    _Alignas(64) int attention;
    u64 epoch; /* the last change to the address tables that this worker has seen */
    struct Worker *next;
    Grid *grid;
    Cluster **clusters; /* the first `running` are unfinished; the rest are kept for reuse */
    u64 running, allocated, next_cluster, end_cluster;
    struct Checker *checker;
    FILE *output;
    char *output_text;
    size_t output_size;
    jmp_buf escape;
} Worker;

/* Each field is a mask of lanes. */
typedef struct { u32 alive, ready, yielded, at_phase, at_barrier, at_warp, at_active, at_group, at_cluster, parked; } Warp;
typedef struct { u32 warps, arrived, expected; } Barrier;

typedef struct Schedule {
    Worker *worker;
    Cluster *cluster;
    u32 threads, warp_count, converged;
    Warp warps[MAX_WARPS];
    Barrier barriers[BARRIERS];
    Range recent[RECENT];
    u32 next_recent;
    Texture textures[RECENT];
    struct Queues *queues; /* NULL unless asynchronous operations have been delayed */
    u64 mapped_bytes;
} Schedule;

/* How a turn left a block or a cluster. One that is stuck needs an mbarrier or the cluster's barrier to change. */
typedef enum { FINISHED, POLLING, STUCK } Progress;

INLINE Grid *grid_of(const Block *b) { return b->schedule->worker->grid; }
INLINE Launch *launch_of(const Block *b) { return grid_of(b)->launch; }

/* launch.c */
INTERNAL FATAL void raise_fault(WHERE, Fault *fault);
INTERNAL FATAL void out_of_memory(Worker *worker);
INTERNAL void forget_ranges(int wait);
INTERNAL int claim_cluster(Worker *worker, u32 *ctaid);

/* block.c */
INTERNAL Block *create_block(Worker *worker);
INTERNAL void destroy_block(Block *b);
INTERNAL void forget_windows(Block *b);

/* cluster.c */
INTERNAL void fill_cluster(Worker *worker, Cluster *cluster);
INTERNAL void destroy_cluster(Cluster *cluster);
INTERNAL void start_cluster(Cluster *cluster, const u32 *ctaid);
INTERNAL Progress advance_cluster(Cluster *cluster);
INTERNAL Block *owner_of(Block *b, u64 address);

/* space.c */
INTERNAL int find_range(Space *space, u64 address, Range *found);
INTERNAL int remove_range(Space *space, u64 start);
INTERNAL int find_texture(Space *space, u64 handle, Texture *found);
int tenon_map(Space *space, u64 start, u64 size, u64 readers, u64 writers, const char *label, void *owner,
              int starts_unwritten);

/* schedule.c */
INTERNAL void start_block(Block *b);
INTERNAL Progress advance_block(Block *b);
INTERNAL FATAL void deadlock(Block *b);

/* async.c, reduce.c and tensor.c */
INTERNAL int complete_next(Block *b, const u64 *barrier);
INTERNAL void complete_all(Block *b);
INTERNAL void destroy_queues(Block *b);
INTERNAL void store_bytes(char *to, const char *from, u32 size, u32 reduction, u32 format);
INTERNAL u32 copy_tensor(WHERE, const Async *operation);

/* warp.c, matrix.c and matrix_moves.c */
INTERNAL void exchange(Block *b, u32 first, u32 lanes, const Point *point);
INTERNAL u32 bits_of(u32 format);
INTERNAL void multiply(Block *b, u32 first, u32 site);
INTERNAL void revisit_factors(WHERE, const Fragments *operands);
INTERNAL void move_matrices(Block *b, u32 first, const Point *point);

/* check_*.c. All but `create_watch` and `begin_checks` do nothing in a launch without checks. */
INTERNAL void create_watch(Block *b);
INTERNAL void destroy_watch(Block *b);
INTERNAL void destroy_checker(struct Checker *checker);
INTERNAL void begin_checks(Block *b);
INTERNAL void end_turn(Block *b, int has_finished);
INTERNAL void forget_accesses(Block *b, u64 start, u64 size);
INTERNAL void check_meeting(Block *b, u32 warp, int joins_block, int is_first);
INTERNAL void order_block(Block *b);
INTERNAL void order_lanes(Block *b, u32 first, u32 lanes);
INTERNAL void order_reads(Block *b, u32 first, u32 lanes);
INTERNAL void order_arrival(Block *b, u32 barrier, u32 warp);
INTERNAL void order_release(Block *b, u32 barrier, u32 warps);
INTERNAL void order_cluster_arrival(Block *b, u32 t, int releases);
INTERNAL void order_cluster_wait(Block *b, u32 t);
INTERNAL void begin_async(WHERE, u32 queue, const u64 *barrier);
INTERNAL void end_async(Block *b);
INTERNAL void order_signal(Block *b, u32 t, const u64 *barrier, int covers_copies);
INTERNAL void order_phase(Block *b, const u64 *barrier);
INTERNAL void order_phase_wait(Block *b, u32 t, const u64 *barrier, int acquires);
INTERNAL void order_commit(Block *b, u32 t, u32 queue);
INTERNAL void order_await(Block *b, u32 t, u32 queue, u32 newest, int reads_only);
void tenon_mark_written(u64 start, u64 size, int written);

/* output.c */
INTERNAL void flush_output(Worker *worker);

#endif
