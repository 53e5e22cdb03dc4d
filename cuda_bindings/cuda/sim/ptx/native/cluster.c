/* Clusters: blocks that one worker runs in turns, and that can reach each other's shared memory.
 *
 * Their shared memories lie evenly spaced in one mapping. An address in .shared::cluster is the signed distance from
 * the block's own, so it becomes a generic address by one addition, as an address in .shared::cta does.
 */
#include "runtime.h"

void fill_cluster(Worker *worker, Cluster *cluster) {
    const Grid *grid = worker->grid;
    if (grid->cluster_blocks > 1) {
        u64 size = (u64)MAX_CLUSTER_BLOCKS << RANK_SHIFT;
        char *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (shared == MAP_FAILED) out_of_memory(worker);
        cluster->shared = shared;
    }
    while (cluster->count < grid->cluster_blocks) {
        Block *b = create_block(worker);
        b->rank = cluster->count;
        b->schedule->cluster = cluster;
        cluster->blocks[cluster->count++] = b;
        if (cluster->shared) b->shared = cluster->shared + ((u64)b->rank << RANK_SHIFT);
        if (grid->launch->checks) create_watch(b);
    }
}

void destroy_cluster(Cluster *cluster) {
    for (u32 rank = 0; rank < cluster->count; rank++) destroy_block(cluster->blocks[rank]);
    if (cluster->shared) munmap(cluster->shared, (u64)MAX_CLUSTER_BLOCKS << RANK_SHIFT);
    free(cluster);
}

void start_cluster(Cluster *cluster, const u32 *ctaid) {
    Block **next = cluster->blocks;
    const u32 *shape = (*next)->cluster_shape;
    cluster->running = (1u << cluster->count) - 1;
    for (u32 z = ctaid[2]; z < ctaid[2] + shape[2]; z++)
        for (u32 y = ctaid[1]; y < ctaid[1] + shape[1]; y++)
            for (u32 x = ctaid[0]; x < ctaid[0] + shape[0]; x++) {
                Block *b = *next++;
                b->ctaid[0] = x, b->ctaid[1] = y, b->ctaid[2] = z;
                b->smid = (x + b->nctaid[0] * (y + b->nctaid[1] * z)) % b->nsmid;
                start_block(b);
            }
}

/* The block of b's cluster whose shared memory holds a generic address, or NULL. */
Block *owner_of(Block *b, u64 address) {
    const Cluster *cluster = b->schedule->cluster;
    u64 rank = (address - (u64)cluster->blocks[0]->shared) >> RANK_SHIFT;
    Block *owner = rank < cluster->count ? cluster->blocks[rank] : NULL;
    return owner && address - (u64)owner->shared < (u64)owner->shared_bytes ? owner : NULL;
}

int tenon_is_cluster_shared(Block *b, u64 address) { return owner_of(b, address) != NULL; }

void tenon_cluster_arrive(Block *b, u32 t, int releases) {
    b->threads[t].cluster_arrivals++;
    order_cluster_arrival(b, t, releases);
}

/* How many times every thread that has not exited has arrived at the cluster's barrier. */
static u32 completed_rounds(const Cluster *cluster) {
    u32 rounds = ~0u;
    EACH_BIT(rank, cluster->running) {
        const Block *b = cluster->blocks[rank];
        for (u32 t = 0; t < b->schedule->threads; t++)
            if (b->state[t]) rounds = MIN(rounds, b->threads[t].cluster_arrivals);
    }
    return rounds;
}

static void release_cluster(Cluster *cluster) {
    u32 rounds = 0;
    EACH_BIT(rank, cluster->running) {
        Block *b = cluster->blocks[rank];
        for (u32 w = 0; w < b->schedule->warp_count; w++) {
            Warp *warp = &b->schedule->warps[w];
            if (warp->at_cluster && !rounds && !(rounds = completed_rounds(cluster))) return;
            EACH_BIT(lane, warp->at_cluster) {
                Thread *thread = &b->threads[32 * w + lane];
                if (thread->cluster_waits >= rounds) continue;
                thread->cluster_waits++;
                warp->at_cluster &= ~(1u << lane);
                warp->ready |= 1u << lane;
                cluster->changes++;
                order_cluster_wait(b, 32 * w + lane);
            }
        }
    }
}

/* Gives each block a turn. Returns FINISHED or POLLING. */
Progress advance_cluster(Cluster *cluster) {
    u64 before = cluster->changes;
    u32 stuck = 0;
    EACH_BIT(rank, cluster->running) {
        Progress progress = advance_block(cluster->blocks[rank]);
        end_turn(cluster->blocks[rank], progress == FINISHED);
        stuck |= (u32)(progress == STUCK) << rank;
        if (progress != FINISHED) continue;
        cluster->running &= ~(1u << rank);
        EACH_BIT(other, cluster->running) forget_windows(cluster->blocks[other]); /* its shared memory is gone */
    }
    if (!cluster->running) {
        for (u32 rank = 0; rank < cluster->count; rank++) complete_all(cluster->blocks[rank]);
        return FINISHED;
    }
    if (launch_of(cluster->blocks[0])->kernel->meets_cluster) release_cluster(cluster);
    if (stuck == cluster->running && cluster->changes == before) deadlock(cluster->blocks[__builtin_ctz(stuck)]);
    return POLLING;
}

/* clusterlaunchcontrol.try_cancel. The response is the first block's coordinates, and whether there was one. */
void tenon_cancel_cluster(Block *b, u32 *response) {
    memset(response, FRESH_BYTE, 3 * sizeof *response);
    response[3] = claim_cluster(b->schedule->worker, response);
}
