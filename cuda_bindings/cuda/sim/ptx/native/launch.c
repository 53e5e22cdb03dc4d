/* Spreads the blocks of a grid over worker threads, and stops them on a fault or an interruption. */
#include "runtime.h"

enum {
    THREADS_WORTH_A_WORKER = 16384,
    ROUNDS_BEFORE_ANOTHER_BLOCK = 64,
    STACK_ALLOWANCE = 32, /* our frames are larger than a GPU's, so recursion gets this multiple of the stack limit */
    MAX_STACK_BYTES = 4 << 20,
    MAP_THRESHOLD = 1 << 20,
    GUARD_BYTES = 4096,
};

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static Worker *registry;
static u64 epoch, launches;

static void forget_workers(void) {
    registry = NULL;
    pthread_mutex_init(&registry_lock, NULL);
}

/* A forked child has none of its parent's workers, and would wait for them for ever. */
__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_workers); }

void tenon_alert(void) {
    pthread_mutex_lock(&registry_lock);
    for (Worker *worker = registry; worker; worker = worker->next) STORE(worker->attention, 1);
    pthread_mutex_unlock(&registry_lock);
}

/* Makes every worker drop what it remembers of the address tables, and optionally waits until it has. */
void forget_ranges(int wait) {
    u64 wanted = __atomic_add_fetch(&epoch, 1, __ATOMIC_SEQ_CST);
    tenon_alert();
    while (wait) {
        wait = 0;
        pthread_mutex_lock(&registry_lock);
        for (Worker *worker = registry; worker; worker = worker->next) wait |= LOAD(worker->epoch) < wanted;
        pthread_mutex_unlock(&registry_lock);
        if (wait) nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    }
}

static void record(Grid *grid, const Fault *fault) {
    if (!__atomic_exchange_n(&grid->failed, 1, __ATOMIC_SEQ_CST)) grid->launch->fault = *fault;
    tenon_alert();
}

static FATAL void stop(Worker *worker, const Fault *fault) {
    record(worker->grid, fault);
    _longjmp(worker->escape, 1);
}

void raise_fault(WHERE, Fault *fault) {
    fault->site = site;
    fault->thread = t;
    memcpy(fault->block, b->ctaid, sizeof fault->block);
    stop(b->schedule->worker, fault);
}

void tenon_fault(WHERE, const char *kind) { raise_fault(b, t, site, &(Fault){.kind = kind}); }

void out_of_memory(Worker *worker) { stop(worker, &(Fault){.kind = "resources"}); }

static void attend(Worker *worker) {
    const Launch *launch = worker->grid->launch;
    __atomic_store_n(&worker->attention, 0, __ATOMIC_SEQ_CST);
    u64 now = __atomic_load_n(&epoch, __ATOMIC_SEQ_CST);
    if (LOAD(worker->grid->failed)) _longjmp(worker->escape, 1);
    if (launch->interrupt && LOAD(*launch->interrupt)) stop(worker, &(Fault){.kind = "interrupted"});
    for (u64 i = 0; i < worker->allocated; i++) {
        Block *b = worker->blocks[i];
        memset(b->windows, 0, launch->kernel->window_count * sizeof(Window));
        memset(b->schedule->recent, 0, sizeof b->schedule->recent);
        memset(b->schedule->textures, 0, sizeof b->schedule->textures);
    }
    STORE(worker->epoch, now);
}

void tenon_attend(Block *b) { attend(b->schedule->worker); }

/* Claims `size` bytes at the end of a layout and returns their offset. */
static u64 claim(u64 *total, u64 size, u64 alignment) {
    u64 offset = round_up(*total, alignment);
    *total = offset + size;
    return offset;
}

static Block *create_block(Worker *worker) {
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
    u64 fragments = claim(&total, kernel->multiplies ? padded * sizeof(Fragments) : 0, 64);
    u64 frames = claim(&total, threads * kernel->frame_bytes, 64);
    u64 lockstep = claim(&total, 2 * kernel->lockstep_bytes, 64);
    u64 cleared = total;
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
    b->schedule->worker = worker;
    b->schedule->threads = threads;
    b->schedule->warp_count = padded / 32;
    b->schedule->mapped_bytes = total < MAP_THRESHOLD ? 0 : total;
    return b;
}

static void destroy_block(Block *b) {
    destroy_races(b->schedule->races);
    if (b->schedule->mapped_bytes) munmap(b, b->schedule->mapped_bytes);
    else free(b);
}

/* Starts the next block of the grid, if one is left. */
static int open_block(Worker *worker) {
    Grid *grid = worker->grid;
    const Launch *launch = grid->launch;
    if (worker->next_block == worker->end_block) {
        if (LOAD(grid->next_block) >= grid->blocks) return 0;
        u64 first = __atomic_fetch_add(&grid->next_block, grid->chunk, __ATOMIC_RELAXED);
        if (first >= grid->blocks) return 0;
        worker->next_block = first;
        worker->end_block = MIN(first + grid->chunk, grid->blocks);
    }
    if (worker->running == worker->allocated) {
        Block **blocks = realloc(worker->blocks, (worker->allocated + 1) * sizeof *blocks);
        if (!blocks) out_of_memory(worker);
        worker->blocks = blocks;
        Block *b = create_block(worker);
        blocks[worker->allocated++] = b;
        if (launch->race_check && b->shared_bytes) {
            b->schedule->races = create_races(grid->threads, b->shared_bytes);
            if (!b->schedule->races) out_of_memory(worker);
        }
    }
    Block *b = worker->blocks[worker->running++];
    u64 index = worker->next_block++, row = index < launch->grid[0] ? 0 : index / launch->grid[0];
    b->ctaid[0] = index - row * launch->grid[0];
    b->ctaid[1] = (u32)row % launch->grid[1];
    b->ctaid[2] = (u32)row / launch->grid[1];
    b->smid = (u32)index % launch->multiprocessors;
    start_block(b);
    return 1;
}

/* Blocks run one at a time. Only while they keep polling do more become resident, as they would be on a GPU. */
static void run_blocks(Worker *worker) {
    const Grid *grid = worker->grid;
    u32 patience = grid->launch->cooperative ? 0 : ROUNDS_BEFORE_ANOTHER_BLOCK, stalls = 0;
    while (worker->running || open_block(worker)) {
        if (LOAD(worker->attention)) attend(worker);
        stalls++;
        for (u64 i = 0; i < worker->running;) {
            Block *b = worker->blocks[i];
            if (advance_block(b)) {
                worker->blocks[i] = worker->blocks[--worker->running];
                worker->blocks[worker->running] = b;
                stalls = 0;
            } else {
                i++;
            }
        }
        if (worker->output) flush_output(worker);
        if (stalls > patience) {
            u64 opened = 0, wanted = worker->running;
            while (opened < wanted && worker->running < grid->resident_limit && open_block(worker)) opened++;
            if (!opened) sched_yield();
            stalls = 0;
        }
    }
}

static __attribute__((noinline)) void run_until_stopped(Worker *worker) {
    if (!_setjmp(worker->escape)) run_blocks(worker);
}

static void *work(void *grid) {
    Worker worker = {.attention = 1, .grid = grid};
    fenv_t callers; /* a library built with -ffast-math may have switched subnormal numbers off */
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    pthread_mutex_lock(&registry_lock);
    worker.next = registry;
    registry = &worker;
    pthread_mutex_unlock(&registry_lock);

    run_until_stopped(&worker);

    pthread_mutex_lock(&registry_lock);
    Worker **link = &registry;
    while (*link != &worker) link = &(*link)->next;
    *link = worker.next;
    pthread_mutex_unlock(&registry_lock);
    if (worker.output) flush_output(&worker);
    for (u64 i = 0; i < worker.allocated; i++) destroy_block(worker.blocks[i]);
    free(worker.blocks);
    fesetenv(&callers);
    return NULL;
}

static void run_grid(Grid *grid, u32 workers) {
    pthread_t helpers[workers];
    u32 started = 0;
    if (workers > 1) {
        sigset_t all, callers;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &callers);
        while (started < workers - 1 && !pthread_create(&helpers[started], NULL, work, grid)) started++;
        pthread_sigmask(SIG_SETMASK, &callers, NULL);
    }
    work(grid);
    while (started) pthread_join(helpers[--started], NULL);
}

/* Runs a launch to its end. Returns nonzero if `launch->fault` was filled in. */
int tenon_launch(Launch *launch) {
    const u32 *shape = launch->block;
    u32 threads = shape[0] * shape[1] * shape[2], tid[3 * threads];
    for (u32 z = 0, t = 0; z < shape[2]; z++)
        for (u32 y = 0; y < shape[1]; y++)
            for (u32 x = 0; x < shape[0]; x++, t++) tid[t] = x, tid[threads + t] = y, tid[2 * threads + t] = z;
    Grid grid = {
        .launch = launch,
        .tid = tid,
        .threads = threads,
        .blocks = (u64)launch->grid[0] * launch->grid[1] * launch->grid[2],
        .resident_limit = launch->cooperative ? ~0ull : (u64)launch->multiprocessors * MIN(32, 2048 / threads),
        .id = __atomic_add_fetch(&launches, 1, __ATOMIC_RELAXED),
        .workspace = {sizeof grid.workspace},
    };
    if (posix_memalign((void **)&grid.parameters, 1024, launch->parameter_bytes + 1)) {
        record(&grid, &(Fault){.kind = "resources"});
        return 1;
    }
    memcpy(grid.parameters, launch->parameters, launch->parameter_bytes);
    u64 workers = launch->kernel->loops ? grid.blocks : 1 + grid.blocks / (THREADS_WORTH_A_WORKER / threads);
    workers = MIN(workers, launch->workers);
    grid.chunk = MAX(1, MIN(grid.blocks / (64 * workers), THREADS_WORTH_A_WORKER / threads));
    run_grid(&grid, workers);
    free(grid.parameters);
    return grid.failed;
}

u64 tenon_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}
