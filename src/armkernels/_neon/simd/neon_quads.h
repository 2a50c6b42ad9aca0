// NEON's moves, which every element type shares. vector.h states the contract.
#pragma once

#include <arm_neon.h>

typedef uint8x16_t quad;

INLINE quad quad_load(const void *p) { return vld1q_u8(p); }
INLINE void quad_store(void *p, quad q) { vst1q_u8(p, q); }

// Copies the members of one of NEON's structs of vectors.
#define UNPACK(quads, vectors, count)                                                                        \
    UNROLL                                                                                                   \
    for (int i = 0; i < count; i++)                                                                          \
    quads[i] = (quad)vectors.val[i]

// Transposes the 2x2 blocks that `a` and `b` make of elements `width` bytes wide.
INLINE void quad_trn(quad out[2], quad a, quad b, int width) {
    if (width == 1) {
        UNPACK(out, vtrnq_u8(a, b), 2);
    } else if (width == 2) {
        UNPACK(out, vtrnq_u16((uint16x8_t)a, (uint16x8_t)b), 2);
    } else if (width == 4) {
        UNPACK(out, vtrnq_u32((uint32x4_t)a, (uint32x4_t)b), 2);
    } else {
        out[0] = vcombine_u8(vget_low_u8(a), vget_low_u8(b));
        out[1] = vcombine_u8(vget_high_u8(a), vget_high_u8(b));
    }
}

// Blocks of 2x2 elements, then 2x2 of those blocks, and so on.
INLINE void quads_transpose(quad rows[], int size) {
    UNROLL
    for (int round = 0; round < __builtin_ctz(16 / size); round++) {
        UNROLL
        for (int i = 0; i < 16 / size; i++) {
            int other = i | 1 << round;
            quad pair[2];
            quad_trn(pair, rows[i], rows[other], size << round);
            if (other != i)
                rows[i] = pair[0], rows[other] = pair[1];
        }
    }
}

INLINE void quads_split(quad out[], const void *p, int ways, int size) {
    if (size == 1 && ways == 2) {
        uint8x16x2_t streams = vld2q_u8(p);
        UNPACK(out, streams, 2);
    } else if (size == 1 && ways == 3) {
        uint8x16x3_t streams = vld3q_u8(p);
        UNPACK(out, streams, 3);
    } else if (size == 1) {
        uint8x16x4_t streams = vld4q_u8(p);
        UNPACK(out, streams, 4);
    } else if (size == 2 && ways == 2) {
        uint16x8x2_t streams = vld2q_u16(p);
        UNPACK(out, streams, 2);
    } else if (size == 2 && ways == 3) {
        uint16x8x3_t streams = vld3q_u16(p);
        UNPACK(out, streams, 3);
    } else if (size == 2) {
        uint16x8x4_t streams = vld4q_u16(p);
        UNPACK(out, streams, 4);
    } else if (ways == 2) {
        uint32x4x2_t streams = vld2q_u32(p);
        UNPACK(out, streams, 2);
    } else if (ways == 3) {
        uint32x4x3_t streams = vld3q_u32(p);
        UNPACK(out, streams, 3);
    } else {
        uint32x4x4_t streams = vld4q_u32(p);
        UNPACK(out, streams, 4);
    }
}

INLINE void quads_merge(void *p, const quad in[], int ways, int size) {
    uint32x4_t a = (uint32x4_t)in[0], b = (uint32x4_t)in[1];

    if (size == 1 && ways == 2)
        vst2q_u8(p, ((uint8x16x2_t){{in[0], in[1]}}));
    else if (size == 1 && ways == 3)
        vst3q_u8(p, ((uint8x16x3_t){{in[0], in[1], in[2]}}));
    else if (size == 1)
        vst4q_u8(p, ((uint8x16x4_t){{in[0], in[1], in[2], in[3]}}));

    else if (size == 2 && ways == 2)
        vst2q_u16(p, ((uint16x8x2_t){{(uint16x8_t)a, (uint16x8_t)b}}));
    else if (size == 2 && ways == 3)
        vst3q_u16(p, ((uint16x8x3_t){{(uint16x8_t)a, (uint16x8_t)b, (uint16x8_t)in[2]}}));
    else if (size == 2)
        vst4q_u16(p, ((uint16x8x4_t){{(uint16x8_t)a, (uint16x8_t)b, (uint16x8_t)in[2], (uint16x8_t)in[3]}}));

    else if (ways == 2)
        vst2q_u32(p, ((uint32x4x2_t){{a, b}}));
    else if (ways == 3)
        vst3q_u32(p, ((uint32x4x3_t){{a, b, (uint32x4_t)in[2]}}));
    else
        vst4q_u32(p, ((uint32x4x4_t){{a, b, (uint32x4_t)in[2], (uint32x4_t)in[3]}}));
}

// Fewer than 16 bytes, in whole elements of `size`. The pieces pass through general registers.
INLINE quad quad_load_part(const void *p, ptrdiff_t bytes, int size) {
    uint64_t low = 0, rest = 0;
    UNROLL
    for (int bit = 0, width = 1; bit < 3; bit++, width *= 2)
        if (width >= size && bytes & width) {
            uint32_t piece = 0;
            memcpy(&piece, (const uint8_t *)p + (bytes & -2 * width), width);
            rest = rest << 8 * width | piece;
        }
    if (bytes & 8)
        memcpy(&low, p, 8);
    return vcombine_u8(vcreate_u8(bytes & 8 ? low : rest), vcreate_u8(bytes & 8 ? rest : 0));
}

INLINE void quad_store_part(void *p, quad q, ptrdiff_t bytes, int size) {
    if (bytes & 8)
        vst1_u8(p, vget_low_u8(q));
    uint64_t rest = vget_lane_u64((uint64x1_t)(bytes & 8 ? vget_high_u8(q) : vget_low_u8(q)), 0);
    UNROLL
    for (int bit = 0, width = 4; bit < 3; bit++, width /= 2)
        if (width >= size && bytes & width)
            memcpy((uint8_t *)p + (bytes & -2 * width), &rest, width), rest >>= 8 * width;
}

#ifdef __aarch64__

// Loads by halves, for in-order cores. Each is one instruction, and stays where it is written.
#define LOADS_HALVES
#define HALF_AT(p) "m"(*(const char (*)[8])(p))

INLINE uint64_t half_load(const void *p) {
    uint64_t half;
    __asm__ volatile("ldr %0, %1" : "=r"(half) : HALF_AT(p));
    return half;
}

// `q` is only there for its register.
INLINE quad quad_load_low(quad q, const void *p) {
    __asm__ volatile("ldr %d0, %1" : "+w"(q) : HALF_AT(p));
    return q;
}

INLINE quad quad_insert(quad q, uint64_t half, bool high) {
    if (high)
        __asm__ volatile("ins %0.d[1], %1" : "+w"(q) : "r"(half));
    else
        __asm__ volatile("ins %0.d[0], %1" : "+w"(q) : "r"(half));
    return q;
}

INLINE uintptr_t add_here(uintptr_t a, uintptr_t b) {
    __asm__ volatile("add %0, %0, %1" : "+r"(a) : "rI"(b));
    return a;
}

// The compiler would otherwise put it off until it is needed, and an in-order core would wait.
#define WORK_OUT_BY_NOW(vector) __asm__ volatile("" : "+w"(vector))

INLINE void prefetch_here(const void *p) { __asm__ volatile("prfm pldl1keep, %0" : : HALF_AT(p)); }
INLINE void idle_for_a_cycle(void) { __asm__ volatile("nop\n\tnop"); }

#endif
