/* Lays out the memory of one block: its threads' states and frames, and its shared and local memory. */
#include "runtime.h"

enum {
    STACK_ALLOWANCE = 32, /* our frames are larger than a GPU's, so recursion gets this multiple of the stack limit */
    MAX_STACK_BYTES = 4 << 20,
    MAP_THRESHOLD = 1 << 20,
    GUARD_BYTES = 4096,
};

/* Claims `size` bytes at the end of a layout and returns their offset. */
static u64 claim(u64 *total, u64 size, u64 alignment) {
    u64 offset = round_up(*total, alignment);
    *total = offset + size;
    return offset;
}

Block *create_block(Worker *worker) {
    const Grid *grid = worker->grid;
    const Launch *launch = grid->launch;
    const Kernel *kernel = launch->kernel;
    u64 threads = grid->threads, shared_bytes = (u64)kernel->shared_bytes + launch->dynamic_shared_bytes;
    u64 spare = kernel->grows_stack ? MIN(STACK_ALLOWANCE * launch->stack_bytes, MAX_STACK_BYTES) : 0;
    u64 local_stride = round_up(kernel->local_bytes + kernel->callee_local_bytes + spare, kernel->local_alignment);
    u64 stack_stride = round_up(kernel->callee_frame_bytes + spare, 16);
    u64 padded = round_up(threads, 32), total = sizeof(Block) + kernel->window_count * sizeof(Window);
    u64 schedule = claim(&total, sizeof(Schedule), 64);
    u64 state = claim(&total, padded * sizeof(u32), 64);
    u64 records = claim(&total, kernel->suspends ? padded * sizeof(Thread) : 0, 64);
    u64 frames = claim(&total, threads * kernel->frame_bytes, 64);
    u64 lockstep = claim(&total, 2 * kernel->lockstep_bytes, 64);
    u64 cleared = total;
    u64 fragments = claim(&total, kernel->multiplies ? padded * sizeof(Fragments) : 0, 64);
    u64 stacks = claim(&total, threads * stack_stride, 64);
    /* The gaps keep a small overrun through a generic pointer from landing in something else that is valid. */
    u64 shared = claim(&total, shared_bytes + GUARD_BYTES, 1024);
    u64 locals = claim(&total, threads * local_stride + GUARD_BYTES, 1024);

    char *memory = NULL;
    if (total < MAP_THRESHOLD) {
        if (posix_memalign((void **)&memory, 1024, total)) out_of_memory(worker);
        memset(memory, 0, cleared);
    } else {
        memory = mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (memory == MAP_FAILED) out_of_memory(worker);
    }
    Block *b = (Block *)memory;
    *b = (Block){
        .is_linear = threads == launch->block[0],
        .nsmid = launch->multiprocessors,
        .dynamic_shared_bytes = launch->dynamic_shared_bytes,
        .cluster_blocks = grid->cluster_blocks,
        .is_explicit_cluster = launch->is_explicit_cluster,
        .tid = {grid->tid, grid->tid + threads, grid->tid + 2 * threads},
        .parameters = grid->parameters,
        .symbols = launch->symbols,
        .parameter_bytes = launch->parameter_bytes,
        .workspace = launch->cooperative ? (u64)grid->workspace : 0,
        .gridid = grid->id,
        .shared = memory + shared,
        .frames = memory + frames,
        .lockstep = memory + lockstep,
        .locals = memory + locals,
        .stacks = memory + stacks,
        .shared_bytes = shared_bytes,
        .local_stride = local_stride,
        .stack_stride = stack_stride,
        .state = (u32 *)(memory + state),
        .threads = (Thread *)(memory + records),
        .fragments = (Fragments *)(memory + fragments),
        .attention = &worker->attention,
        .schedule = (Schedule *)(memory + schedule),
    };
    memcpy(b->ntid, launch->block, sizeof b->ntid);
    memcpy(b->nctaid, launch->grid, sizeof b->nctaid);
    memcpy(b->cluster_shape, launch->cluster, sizeof b->cluster_shape);
    b->schedule->worker = worker;
    b->schedule->threads = threads;
    b->schedule->warp_count = padded / 32;
    b->schedule->mapped_bytes = total < MAP_THRESHOLD ? 0 : total;
    return b;
}

void destroy_block(Block *b) {
    destroy_queues(b);
    destroy_watch(b);
    if (b->schedule->mapped_bytes) munmap(b, b->schedule->mapped_bytes);
    else free(b);
}

/* Makes the block look up each address again. */
void forget_windows(Block *b) {
    memset(b->windows, 0, launch_of(b)->kernel->window_count * sizeof(Window));
    memset(b->schedule->recent, 0, sizeof b->schedule->recent);
    memset(b->schedule->textures, 0, sizeof b->schedule->textures);
}
