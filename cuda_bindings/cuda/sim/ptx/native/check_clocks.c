/* Vector clocks over all the agents of a grid. Joining two costs only as much as they differ. */
#include "check.h"

static u64 key_of(u32 block, u32 agent, u32 thread) { return ((u64)block << AGENT_BITS | agent) << THREAD_BITS | thread; }

static void drop_clock(Checker *c, Clock *clock, u32 level) {
    if (!clock || --clock->references) return;
    for (u32 i = 0; level && i < 32; i++)
        if (clock->children[i]) drop_clock(c, clock->children[i], level - 1);
    give_piece(c, PIECE_CLOCK, clock);
}

/* Returns one of the two if that knows it all, and otherwise a node that nothing refers to yet. */
static Clock *joined(Checker *c, Clock *ours, Clock *theirs, u32 level) {
    if (!ours || !theirs || ours == theirs) return theirs ? theirs : ours;
    Clock both;
    both.references = 0, both.floor = MAX(ours->floor, theirs->floor);
    if (level) {
        for (u32 i = 0; i < 32; i++) {
            Clock *x = ours->children[i], *y = theirs->children[i];
            both.children[i] = x && y && x != y ? joined(c, x, y, level - 1) : y ? y : x;
        }
    } else {
        for (u32 i = 0; i < 32; i++) both.times[i] = MAX(ours->times[i], theirs->times[i]);
    }
    u64 size = level ? sizeof both.children : sizeof both.times;
    if (both.floor == theirs->floor && !memcmp(both.children, theirs->children, size)) return theirs;
    if (both.floor == ours->floor && !memcmp(both.children, ours->children, size)) return ours;
    for (u32 i = 0; level && i < 32; i++)
        if (both.children[i]) both.children[i]->references++;
    return memcpy(take_piece(c, PIECE_CLOCK), &both, offsetof(Clock, children) + size);
}

void unlearn(Checker *c, Clock **clock) {
    drop_clock(c, *clock, c->top_level);
    *clock = NULL;
}

void learn(Checker *c, Clock **into, Clock *from) {
    if (!from || from == *into) return;
    Clock *both = joined(c, *into, from, c->top_level);
    both->references++;
    unlearn(c, into);
    *into = both;
}

/* Learns the times of one kind of agent in the 32 lanes of a warp, and that of its whole block. */
void learn_times(Checker *c, Clock **into, u32 block, u32 agent, u32 warp, const u32 *times, u32 floor) {
    u64 key = key_of(block, agent, 32 * warp);
    Clock *path = take_piece(c, PIECE_CLOCK);
    path->references = 1;
    memcpy(path->times, times, sizeof path->times);
    for (u32 level = 1; level <= c->top_level; level++) {
        Clock *parent = take_piece(c, PIECE_CLOCK);
        parent->references = 1, parent->floor = level == 1 ? floor : 0;
        parent->children[key >> 5 * level & 31] = path;
        path = parent;
    }
    learn(c, into, path);
    unlearn(c, &path);
}

void learn_time(Checker *c, Clock **into, u32 block, u32 agent, u32 thread, u32 time, u32 floor) {
    u32 times[32] = {0};
    times[thread % 32] = time;
    learn_times(c, into, block, agent, thread / 32, times, floor);
}

/* What the agent did before this time is known. */
u32 known_time(const Checker *c, const Clock *clock, u32 block, u32 agent, u32 thread) {
    u64 key = key_of(block, agent, thread);
    u32 floor = 0;
    for (u32 level = c->top_level; level && clock; level--)
        floor = clock->floor, clock = clock->children[key >> 5 * level & 31];
    return clock ? MAX(floor, clock->times[thread % 32]) : floor;
}
