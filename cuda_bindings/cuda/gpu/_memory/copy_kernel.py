"""The kernel that copies between any two layouts, and fills any layout. It is PTX, so it needs only the driver.

It is a single kernel so that it can be loaded in advance. Its parameter is the CopyPlan of strided.pxi. Each thread
moves one word at a time. With no source address, the word comes from the pattern, at the source's offset.
"""

_MOST_AXES = 64

_MOVES = "".join(
    f"""
    setp.eq.u64 %is_chosen, %word_bytes, {size};
    and.pred %loads, %is_chosen, %is_copy;
    @%loads ld.u{8 * size} %word, [%from];
    @%is_chosen st.u{8 * size} [%to], %word;"""
    for size in (1, 2, 4, 8)
)

PTX = f"""
.version 7.0
.target sm_50
.address_size 64
.visible .entry strided_copy(.param .align 8 .b8 plan[{56 + 24 * _MOST_AXES}]) {{
    .reg .u32 %thread, %threads, %block, %blocks, %shift;
    .reg .u64 %count, %target, %source, %word_bytes, %rank, %low_pattern, %high_pattern, %plan;
    .reg .u64 %index, %stride, %rest, %outer, %place, %to, %from, %word, %axis, %left, %length, %step, %bits;
    .reg .pred %finished, %is_last, %is_copy, %is_low, %is_chosen, %loads;
    ld.param.u64 %count, [plan];
    ld.param.u64 %target, [plan+8];
    ld.param.u64 %source, [plan+16];
    ld.param.u64 %word_bytes, [plan+24];
    ld.param.u64 %rank, [plan+32];
    ld.param.u64 %low_pattern, [plan+40];
    ld.param.u64 %high_pattern, [plan+48];
    mov.b64 %plan, plan;
    setp.ne.u64 %is_copy, %source, 0;
    mov.u32 %thread, %tid.x;
    mov.u32 %threads, %ntid.x;
    mov.u32 %block, %ctaid.x;
    mov.u32 %blocks, %nctaid.x;
    mad.lo.u32 %thread, %block, %threads, %thread;
    cvt.u64.u32 %index, %thread;
    mul.wide.u32 %stride, %blocks, %threads;
NEXT_WORD:
    setp.ge.u64 %finished, %index, %count;
    @%finished bra DONE;
    mov.u64 %rest, %index;
    mov.u64 %to, %target;
    mov.u64 %from, %source;
    mov.u64 %axis, %plan;
    mov.u64 %left, %rank;
NEXT_AXIS:
    mov.u64 %place, %rest;
    setp.eq.u64 %is_last, %left, 1;
    @%is_last bra STEP;
    ld.param.u64 %length, [%axis+56];
    div.u64 %rest, %place, %length;
    mul.lo.u64 %outer, %rest, %length;
    sub.u64 %place, %place, %outer;
STEP:
    ld.param.u64 %step, [%axis+64];
    mad.lo.u64 %to, %place, %step, %to;
    ld.param.u64 %step, [%axis+72];
    mad.lo.u64 %from, %place, %step, %from;
    add.u64 %axis, %axis, 24;
    sub.u64 %left, %left, 1;
    @!%is_last bra NEXT_AXIS;

    setp.lt.u64 %is_low, %from, 8;
    selp.b64 %word, %low_pattern, %high_pattern, %is_low;
    and.b64 %bits, %from, 7;
    cvt.u32.u64 %shift, %bits;
    shl.b32 %shift, %shift, 3;
    shr.u64 %word, %word, %shift;{_MOVES}
    add.u64 %index, %index, %stride;
    bra NEXT_WORD;
DONE:
    ret;
}}
"""
