/* Spreads the clusters of a grid over worker threads, and stops them on a fault or an interruption. */
#include "runtime.h"

enum { THREADS_WORTH_A_WORKER = 16384, ROUNDS_BEFORE_ANOTHER_CLUSTER = 64 };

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
    for (u64 i = 0; i < worker->allocated; i++)
        for (u32 rank = 0; rank < worker->clusters[i]->count; rank++) forget_windows(worker->clusters[i]->blocks[rank]);
    STORE(worker->epoch, now);
}

void tenon_attend(Block *b) { attend(b->schedule->worker); }

/* Takes the next cluster of the grid, if one is left, and gives the coordinates of its first block. */
int claim_cluster(Worker *worker, u32 *ctaid) {
    Grid *grid = worker->grid;
    if (worker->next_cluster == worker->end_cluster) {
        if (LOAD(grid->next_cluster) >= grid->clusters) return 0;
        u64 first = __atomic_fetch_add(&grid->next_cluster, grid->chunk, __ATOMIC_RELAXED);
        if (first >= grid->clusters) return 0;
        worker->next_cluster = first;
        worker->end_cluster = MIN(first + grid->chunk, grid->clusters);
    }
    const u32 *size = grid->launch->cluster;
    u64 index = worker->next_cluster++, row = index < grid->shape[0] ? 0 : index / grid->shape[0];
    ctaid[0] = (index - row * grid->shape[0]) * size[0];
    ctaid[1] = (u32)row % grid->shape[1] * size[1];
    ctaid[2] = (u32)row / grid->shape[1] * size[2];
    return 1;
}

static int open_cluster(Worker *worker) {
    u32 ctaid[3];
    if (!claim_cluster(worker, ctaid)) return 0;
    if (worker->running == worker->allocated) {
        Cluster **clusters = realloc(worker->clusters, (worker->allocated + 1) * sizeof *clusters);
        if (!clusters) out_of_memory(worker);
        worker->clusters = clusters;
        if (!(clusters[worker->allocated] = calloc(1, sizeof(Cluster)))) out_of_memory(worker);
        fill_cluster(worker, clusters[worker->allocated++]);
    }
    start_cluster(worker->clusters[worker->running++], ctaid);
    return 1;
}

/* Clusters run one at a time. Only while they keep polling do more become resident, as they would be on a GPU. */
static void run_clusters(Worker *worker) {
    const Grid *grid = worker->grid;
    u32 patience = grid->launch->cooperative ? 0 : ROUNDS_BEFORE_ANOTHER_CLUSTER, stalls = 0;
    while (worker->running || open_cluster(worker)) {
        if (LOAD(worker->attention)) attend(worker);
        stalls++;
        for (u64 i = 0; i < worker->running;) {
            Cluster *cluster = worker->clusters[i];
            if (advance_cluster(cluster) == FINISHED) {
                worker->clusters[i] = worker->clusters[--worker->running];
                worker->clusters[worker->running] = cluster;
                stalls = 0;
            } else {
                i++;
            }
        }
        if (worker->output) flush_output(worker);
        if (stalls > patience) {
            u64 opened = 0, wanted = worker->running;
            while (opened < wanted && worker->running < grid->resident_limit && open_cluster(worker)) opened++;
            if (!opened) sched_yield();
            stalls = 0;
        }
    }
}

static __attribute__((noinline)) void run_until_stopped(Worker *worker) {
    if (!_setjmp(worker->escape)) run_clusters(worker);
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
    for (u64 i = 0; i < worker.allocated; i++) destroy_cluster(worker.clusters[i]);
    free(worker.clusters);
    destroy_checker(worker.checker);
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
    u32 cluster_blocks = launch->cluster[0] * launch->cluster[1] * launch->cluster[2];
    u64 resident_blocks = (u64)launch->multiprocessors * MIN(32, 2048 / threads);
    Grid grid = {
        .launch = launch,
        .tid = tid,
        .threads = threads,
        .cluster_blocks = cluster_blocks,
        .clusters = (u64)launch->grid[0] * launch->grid[1] * launch->grid[2] / cluster_blocks,
        .resident_limit = launch->cooperative ? ~0ull : resident_blocks / cluster_blocks,
        .id = __atomic_add_fetch(&launches, 1, __ATOMIC_RELAXED),
        .workspace = {sizeof grid.workspace},
    };
    for (int axis = 0; axis < 3; axis++) grid.shape[axis] = launch->grid[axis] / launch->cluster[axis];
    if (posix_memalign((void **)&grid.parameters, 1024, launch->parameter_bytes + 1)) {
        record(&grid, &(Fault){.kind = "resources"});
        return 1;
    }
    memcpy(grid.parameters, launch->parameters, launch->parameter_bytes);
    u64 worthwhile = THREADS_WORTH_A_WORKER / (threads * cluster_blocks);
    u64 workers = MIN(launch->kernel->loops ? grid.clusters : 1 + grid.clusters / worthwhile, launch->workers);
    if (launch->checks & CHECKS_OF_GLOBAL) workers = 1; /* so that one checker sees every access */
    grid.chunk = MAX(1, MIN(grid.clusters / (64 * workers), worthwhile));
    run_grid(&grid, workers);
    free(grid.parameters);
    return grid.failed;
}

u64 tenon_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}
