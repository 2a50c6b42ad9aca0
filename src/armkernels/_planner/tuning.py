"""The planner's constants, each with its reason. Costs are in operations: one vector multiply-add's time."""

# Costs that were counted in the kernels' assembly
PASS_START = 400  # to set up a pass
LINK_START = 1200  # to cut a link's plan down to a band and start it
CALL = 100  # to start one GEMM
GEMM_START = 6  # to start and store one vector of sums, beside its depth
STENCIL_STORE = 4  # to start, clamp and store one vector of a stencil's outputs
REQUANTISE = 7  # to turn a vector of sums into int8
TRANSPOSE = 3  # to transpose four floats
PACK = 2  # to copy a vector
BORDER_COPY = 3  # for each vector that an unchained stencil copies with its padding
INTERLEAVE_LINE = 40  # to gather a cache line of a first layer's planes into pixels
LOAD = 0.25  # loads mostly overlap the arithmetic
FEWEST_SUMS = 6  # that hide a multiply-add's latency

# Costs of memory and of threads
DRAM_BYTE = 0.5  # a Pi 4 does 1.8 G operations a second against 4 GB/s, and a Pi 5 4.8 G against 8.4
READ_WEIGHT = 8  # to fetch a vector from DRAM: a product with fewer rows waits for that
BOARD_LINE = 1.5  # to bring a line from a board's last cache to L1
LAPTOP_LINE, LAPTOP_BYTE = 1.0, 0.1  # the same from a private L2, and a byte from L3; fitted on a Zen 5
HANDOVER = 6  # reads that it costs to pass a written byte between private caches; fitted there too
BARRIER = 5000  # lost when threads wait for each other
OPERATIONS_PER_THREAD = 40_000  # several times what the call that wakes one takes
STENCIL_WAITING = 4  # a stencil's time over its multiply-adds', since it also loads, stores and misses
UNEVEN = 0.06  # of an item: what is lost to unequal or busy cores, so that more items are slightly better

# Shares of the cache. These were fitted on the modelled Pi 4, whose LRU cache is kinder than a board's.
FITS, THRASHES = 0.85, 1.2  # the working sets at which none and all of it is missed
FITS_TOGETHER = 0.75  # a margin: threads drift apart, and all of them wait for a miss
CHAIN_FITS = 0.7  # what a chain's bands and weights may fill
STAYS = 0.15  # an image of this size survives until its reader comes
REFETCHED = 0.6  # of the weights of a pass that overflows L1

# Sizes of blocks
PASS_DEPTH = 288  # 3x3 taps of 32 channels: NEON's panel of that depth takes about half of L1
MAX_PASS_DEPTH = 1024  # for large kernels, whose passes can't be cut by channel alone
MAX_PASS_DILATION = 4  # beyond it, a window for several taps would be mostly gaps
MAX_BLOCK = 256  # channels or pixels: what a block reads once is then about 1% of its work
PRIVATE_ROOM = 384 << 10  # bytes a thread: under a large L3, a chain's bands should still fit a Pi 5's L2
PLANAR_WIDTH = 20  # rows this long fill their lanes well enough to beat transposing
ITEMS_PER_THREAD = 4  # so that big and little cores finish together
EVEN_ITEMS = 12  # with fewer than this a thread, it pays to look for items that come out even
