/* What a translated kernel and the run-time library share.
 *
 * This text starts every translated kernel, so it includes no header and keeps long helpers out of line:
 * both would be paid for at each build.
 */
#ifndef TENON_KERNEL_H
#define TENON_KERNEL_H

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef unsigned __int128 u128;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;
typedef __int128 s128;
typedef float f32;
typedef double f64;
typedef u128 Unaligned128 __attribute__((aligned(1)));
typedef u64 Untorn128 __attribute__((vector_size(16))); /* moved by one instruction */

#define INLINE static inline __attribute__((always_inline))
#define COLD __attribute__((cold))
#define FATAL __attribute__((cold, noreturn))
#define PURE __attribute__((const))
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define USUALLY(condition, value) __builtin_expect_with_probability(!!(condition), value, 0.95)
#define FRESH_BYTE 0xCD
#define RANK_SHIFT 24 /* the shared memories of a cluster's blocks are 1 << RANK_SHIFT bytes apart */

/* What a suspended thread waits for. */
enum {
    WAIT_EXITED,
    WAIT_STEP,    /* nothing: a call, a return, or a chance for the rest of the warp to catch up */
    WAIT_YIELD,   /* a turn for everyone else, in a loop that may be polling */
    WAIT_PHASE,   /* the same, in a loop that only an mbarrier can end */
    WAIT_BLOCK,   /* plain __syncthreads() */
    WAIT_BARRIER, /* any other barrier */
    WAIT_WARP,    /* the lanes in its mask */
    WAIT_ACTIVE,  /* whichever lanes come this way */
    WAIT_GROUP,   /* the four warps of its warpgroup, for wgmma */
    WAIT_CLUSTER, /* the arrival of every thread in its cluster */
};
enum { BARRIER_SYNC, BARRIER_ARRIVE, BARRIER_POPC, BARRIER_AND, BARRIER_OR };
enum {
    WARP_SYNC, WARP_UP, WARP_DOWN, WARP_BFLY, WARP_IDX, WARP_BALLOT, WARP_ALL, WARP_ANY, WARP_UNI,
    WARP_MATCH_ANY, WARP_MATCH_ALL, WARP_ADD, WARP_AND, WARP_OR, WARP_XOR, WARP_MIN_U32, WARP_MAX_U32,
    WARP_MIN_S32, WARP_MAX_S32, WARP_MIN_F32, WARP_MAX_F32, WARP_MULTIPLY, WARP_LOAD_MATRIX, WARP_STORE_MATRIX,
    WARP_TRANSPOSE,
};
enum { SPACE_GENERIC, SPACE_GLOBAL, SPACE_SHARED, SPACE_LOCAL, SPACE_MASK = 3 };
enum { ACCESS_WRITE = 4, ACCESS_STRONG = 8, ACCESS_RELEASE = 16, ACCESS_MBARRIER = 32 };
/* Only the optional checks tell these apart. An update depends on what was there, and the scope is else the GPU. */
enum { ACCESS_ACQUIRE = 64, ACCESS_ATOMIC = 128, ACCESS_UPDATE = 256, ACCESS_CTA = 512, ACCESS_CLUSTER = 1024 };
enum { ACCESS_ASYNC = 2048 };
/* A ticket is an atomic whose result enters a decision. */
enum { ROLE_NONE, ROLE_ALIGNED_BARRIER, ROLE_ATOMIC, ROLE_TICKET, ROLE_VOLATILE, ROLE_VOLATILE_DATA };
enum { ROUND_RN, ROUND_RZ, ROUND_RM, ROUND_RP, ROUND_RNA };
enum { DIRECTED_ADD, DIRECTED_MUL, DIRECTED_FMA, DIRECTED_DIV, DIRECTED_SQRT };
enum {
    FORMAT_F16, FORMAT_BF16, FORMAT_TF32, FORMAT_F32, FORMAT_E4M3, FORMAT_E5M2, FORMAT_E3M2, FORMAT_E2M3, FORMAT_E2M1,
    FORMAT_UE8M0, FORMAT_F64, FORMAT_S8, FORMAT_U8, FORMAT_S4, FORMAT_U4, FORMAT_B1, FORMAT_S32, FORMAT_U32,
    FORMAT_S64, FORMAT_U64,
};
enum { REDUCE_NONE, REDUCE_ADD, REDUCE_MIN, REDUCE_MAX, REDUCE_INC, REDUCE_DEC, REDUCE_AND, REDUCE_OR, REDUCE_XOR };
enum { LAYOUT_MMA, LAYOUT_WMMA, LAYOUT_QUADS };
enum { ASYNC_COPY, ASYNC_STORE, ASYNC_TENSOR_LOAD, ASYNC_TENSOR_STORE, ASYNC_ARRIVAL, ASYNC_PRODUCT };
enum { QUEUE_COPIES, QUEUE_BULK, QUEUE_PRODUCTS, QUEUE_MBARRIER };
enum { BOX_TILE, BOX_IM2COL, BOX_ROWS };
enum { SHAPE_1D, SHAPE_2D, SHAPE_3D, SHAPE_A1D, SHAPE_A2D, SHAPE_CUBE, SHAPE_ACUBE };
enum { OUTSIDE_TRAP, OUTSIDE_CLAMP, OUTSIDE_ZERO };
enum { QUERY_WIDTH, QUERY_HEIGHT, QUERY_DEPTH, QUERY_ARRAY_SIZE, QUERY_NUM_MIPMAP_LEVELS };

typedef struct Block Block;

/* A place where threads resume. `run` takes threads [first, end) from there to their next suspension. */
typedef struct { void (*run)(Block *, u64 first, u64 end); u8 wait, operation; u32 site; } Point;

/* An instruction that can fault. A memory access is checked together with the `followers` after it.
 * The rest is for the optional checks: emit/loads.py and emit/taints.py describe it. */
typedef struct {
    u32 offset;
    u8 alignment, size, flags, followers;
    u32 unused, computed, mailbox;
    u8 before, after, lanes, role;
} Site;

/* The addresses that a site may use without asking again: `count` aligned ones, from `low`. */
typedef struct { u64 low, count; } Window;

typedef struct { u64 address; u32 signature, entry, frame_bytes, local_bytes; } Callee;

/* Starts each function's frame of saved registers, where the kernel's own stores cannot reach. */
typedef struct { char *frame; u32 local, resume; } Link;

typedef struct { char *frame; u32 local, mask, data[6], cluster_arrivals, cluster_waits; } Thread;

/* One matrix product: D (m by n) = A (m by k) B (k by n) + C. With `differs`, xor replaces multiplication. */
typedef struct {
    u16 m, n, k;
    u8 a, b, c, d, bits; /* formats, and the width that an element of A or B takes up */
    u8 layout, saturate, differs, negate, a_transposed, b_transposed;
    u8 a_in_memory, sparse, selector, scale_format, scale_count;
} Product;

/* A thread's operands. Of a factor in shared memory, the first two words hold the descriptor. */
typedef struct {
    u32 a[16], b[8], metadata, accumulates;
    struct { u32 data, byte, thread; } scales[2];
    Product product;
    u32 c[128];
} Fragments;

/* What a CUtensorMap holds here. Libraries clear a bit of `spare`, to work around a fault in some drivers. */
typedef struct { /* ctypes */
    u64 address, spare, global_stride[4];
    u32 global_dim[5], box_dim[5]; /* for im2col, box_dim starts with the channels and the pixels */
    s16 lower[3], upper[3];
    u8 element_stride[5], rank /* less one */, elemtype, interleave_layout, swizzle_mode, swizzle_atomicity;
    u8 fill_mode, im2col, unused[16];
} TensorMap;

/* The part of a tensor that one copy moves. For BOX_ROWS, `start` is a column and then four rows. */
typedef struct { TensorMap map; s32 start[5]; u16 offsets[3]; u8 rank, mode; } Box;

/* An asynchronous operation. It writes `size` bytes, of which it reads `read_size` and makes the rest zero. */
typedef struct {
    u8 kind, queue, to_space, from_space, alignment, reduction, format;
    u32 size, read_size;
    u64 to, from, mbarrier; /* the last is a generic address, for QUEUE_MBARRIER */
    const void *details;    /* the value of ASYNC_STORE, a tensor copy's Box, or the Fragments of ASYNC_PRODUCT */
    u32 details_size;
} Async;

typedef struct {
    const Point *points; /* 0 is the exit and 1 the entry */
    const Site *sites;
    const Callee *callees;
    u32 window_count, callee_count;
    u32 frame_bytes, lockstep_bytes, local_bytes, local_alignment, shared_bytes, reserved_shared_bytes;
    u32 product_registers;
    u64 callee_frame_bytes, callee_local_bytes;
    u8 suspends, grows_stack, loops, multiplies, meets_cluster, reads_flags;
} Kernel;

struct Block {
    u32 ctaid[3], ntid[3], nctaid[3], is_linear, nsmid, smid, dynamic_shared_bytes;
    u32 cluster_shape[3], cluster_blocks, rank, is_explicit_cluster, has_taints;
    const u32 *tid[3];
    const char *parameters;
    const u64 *symbols;
    u64 parameter_bytes, workspace, gridid;
    char *shared, *frames, *lockstep, *locals, *stacks;
    s64 shared_bytes;
    u64 local_stride, stack_stride;
    u32 *state, *product_times;
    Thread *threads;
    Fragments *fragments;
    const volatile int *attention;
    struct Schedule *schedule;
    struct Watch *watch; /* NULL unless checks are asked for */
    Window windows[];
};

#define WHERE Block *b, u32 t, u32 site
COLD void tenon_attend(Block *b);
void tenon_set_states(Block *b, u32 first, u32 end, u32 state);
COLD void tenon_miss(WHERE, u64 address, Window *window);
FATAL void tenon_outside(WHERE, u64 address, u64 limit);
FATAL void tenon_fault(WHERE, const char *kind);
FATAL void tenon_assert(WHERE, u64 message, u64 file, u32 line, u64 function);
char *tenon_access(WHERE, u64 address, u32 size, u32 alignment, u32 flags);
void tenon_observe(WHERE, const char *pointer, u32 size, u32 flags);
void tenon_read_shared(WHERE, const char *pointer);
void tenon_write_shared(WHERE, const char *pointer);
void tenon_read_global(WHERE, const char *pointer);
void tenon_write_global(WHERE, const char *pointer);
void tenon_fence(Block *b, u32 t, u32 flags);
u32 tenon_product_time(Block *b, u32 t);
u32 tenon_change_time(Block *b, u32 t);
void tenon_feed_product(WHERE, u32 time);
void tenon_use_product(WHERE, u32 time, u32 is_result);
void tenon_fence_proxy(Block *b, u32 t);
void tenon_fence_products(Block *b, u32 t);
COLD void tenon_follow_taints(Block *b, u32 t, u32 first, u32 end, u32 conditions);
u64 tenon_constant(Block *b, u64 address);
int tenon_is_constant(Block *b, u64 address);
u32 tenon_callee(WHERE, u64 address, u32 signature);
void tenon_call(WHERE, u32 callee, char *frame, u32 local, u32 resume);
u32 tenon_alloca(WHERE, u32 top, u64 size);
u32 tenon_stack_restore(WHERE, u64 saved, u32 lowest, u32 top);
u32 tenon_printf(WHERE, u64 format, u64 arguments);
u64 tenon_malloc(WHERE, u64 size);
u64 tenon_aligned_malloc(WHERE, u64 size, u64 alignment);
void tenon_free(WHERE, u64 address);
void tenon_mbarrier_init(Block *b, u64 *barrier, u32 count);
u64 tenon_mbarrier_update(Block *b, u64 *barrier, u32 arrivals, u32 drop, u32 bytes);
int tenon_mbarrier_test(Block *b, u32 t, u64 *barrier, u32 parity, int acquires);
void tenon_issue(WHERE, const Async *operation);
void tenon_multicast(WHERE, const Async *operation, u32 ranks);
void tenon_commit(Block *b, u32 t, u32 queue);
void tenon_await(Block *b, u32 t, u32 queue, u32 newest, int reads_only);
void tenon_cluster_arrive(Block *b, u32 t, int releases);
void tenon_cancel_cluster(Block *b, u32 *response);
int tenon_is_cluster_shared(Block *b, u64 address);
void tenon_fragment(WHERE, u32 *words, u32 count, u64 address, u32 stride, u32 flags, u32 rows, u32 columns,
                    u32 format, u32 by_columns);
void tenon_sample(WHERE, u32 *result, u64 handle, u32 shape, const u32 *coordinates, u32 integer, s32 gather,
                  f32 level, const f32 *gradients);
void tenon_surface(WHERE, void *value, u32 size, u64 handle, u32 shape, const u32 *coordinates, u32 outside, u32 flags);
u32 tenon_query(WHERE, u64 handle, u32 what, u32 level);
u64 tenon_clock(void);
PURE f32 tenon_directed_f32(u32 operation, u32 rounding, f32 x, f32 y, f32 z);
PURE f64 tenon_directed_f64(u32 operation, u32 rounding, f64 x, f64 y, f64 z);
PURE f64 tenon_fma_odd(f64 x, f64 y, f64 z);
PURE f64 tenon_from_integer(u64 magnitude, u32 negative, u32 rounding, u32 odd);
PURE u32 tenon_narrow(f64 x, u32 format, u32 rounding, u32 finite);
PURE f32 tenon_widen(u32 bits, u32 format);
PURE u64 tenon_brev(u64 x);
PURE u64 tenon_bfe(u64 x, u32 start, u32 length, u32 bits, u32 is_signed);
PURE u64 tenon_bfi(u64 field, u64 x, u32 start, u32 length, u32 bits);
PURE u32 tenon_prmt(u32 x, u32 y, u32 selectors);
PURE u32 tenon_fns(u32 mask, u32 base, s32 offset);

#define ROTATE(type, x, k) ((type)(x) >> (k) | (type)(x) << (-(k) & (8 * sizeof(type) - 1)))

/* Rotating the low bits to the top lets one comparison test both alignment and bounds. */
#define MISSES(window, address, k) (ROTATE(u64, address - b->windows[window].low, k) >= b->windows[window].count)
#define CHECK_WINDOW(site, window, address, k) \
    if (RARELY(MISSES(window, address, k))) tenon_miss(b, t, site, address, &b->windows[window]);
#define CHECK_OFFSET(site, limit, address, k, span) \
    if (RARELY((s64)ROTATE(u32, address, k) > (limit - span) >> k)) tenon_outside(b, t, site, address, limit);

/* The generic address of the same place in the shared memory of another block of the cluster. */
#define IN_BLOCK(address, other) \
    ((u64)b->shared + ((u64)(other) - b->rank << RANK_SHIFT) + ((address) - (u64)b->shared & (1 << RANK_SHIFT) - 1))

INLINE f32 as_f32(u32 x) { union { u32 bits; f32 value; } both = {x}; return both.value; }
INLINE f64 as_f64(u64 x) { union { u64 bits; f64 value; } both = {x}; return both.value; }
INLINE u32 f32_bits(f32 x) { union { f32 value; u32 bits; } both = {x}; return both.bits; }
INLINE u64 f64_bits(f64 x) { union { f64 value; u64 bits; } both = {x}; return both.bits; }
INLINE f32 ftz_f32(f32 x) { return __builtin_fabsf(x) < 0x1p-126f ? __builtin_copysignf(0, x) : x; }
INLINE f64 ftz_f64(f64 x) { return __builtin_fabs(x) < 0x1p-1022 ? __builtin_copysign(0, x) : x; }
INLINE u16 ftz_f16(u16 x) { return x & 0x7C00 ? x : x & 0x8000; }
INLINE u16 ftz_bf16(u16 x) { return x & 0x7F80 ? x : x & 0x8000; }

#endif
