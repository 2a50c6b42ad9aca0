// The kind of core that a thread runs on, for the micro-kernel. Every kind's loop gives the same bits.
#pragma once

#include "common.h"

enum core { OUT_OF_ORDER, CORTEX_A53, CORTEX_A55 };

enum { LITTLE = 0x80 };

// Python reads the kinds from Linux's files: for each CPU its `enum core`, plus LITTLE if others are much
// faster. Until then all are alike, and out of order.
void core_set_kinds(const uint8_t kinds[], ptrdiff_t cpus);

bool core_is_little(int cpu);

// A thread calls this before a piece of work, since on a big.LITTLE chip it may have moved.
void core_notice(void);

enum core core_in_use(void);
