"""The planner's constants, each with its reason. Costs are in operations: one vector multiply-add's time.

`python -m bench check constants` shows how little hangs on each.
"""

# Costs that were counted in the kernels' assembly
PASS_START = 400  # to set up a pass
LINK_START = 1200  # to cut a link's plan down to a band and start it
CALL = 60  # to start one of Winograd's products
GEMM_START = 6  # to start and store one vector of sums, beside its depth
STENCIL_STORE = 4  # to start, clamp and store one vector of a stencil's outputs
REQUANTISE = 7  # to turn a vector of sums into int8
TRANSPOSE = 3  # to transpose four floats
PACK = 2  # to copy a vector
BORDER_COPY = 3  # for each vector that an unchained stencil copies with its padding
INTERLEAVE_LINE = 40  # to gather a cache line of a first layer's planes into pixels
LOAD = 0.25  # loads mostly overlap the arithmetic
FEWEST_SUMS = 6  # that hide a multiply-add's latency

# Winograd's transforms take this many times their arithmetic, since they also load and store. Fitted to a
# hundred plans on each of a modelled Cortex-A72 and A53.
TRANSFORMS, TRANSFORMS_IN_ORDER = 1.5, 2.1

# Costs of memory and of threads
DRAM_BYTE = 0.5  # a Pi 4 does 1.8 G operations a second against 4 GB/s, and a Pi 5 4.8 G against 8.4
# Of this and BOARD_LINE. A Pi 3's 1.1 G against 3 GB/s would give 0.7, which overprices its modelled plans.
IN_ORDER_MEMORY = 0.6
READ_WEIGHT = 8  # to fetch a vector from DRAM: a product with fewer rows waits for that
BOARD_LINE = 3  # to bring a line from a board's last cache to L1
LAPTOP_LINE, LAPTOP_BYTE = 1.0, 0.1  # the same from a private L2, and a byte from L3; fitted on a Zen 5
HANDOVER = 6  # reads that it costs to pass a written byte between private caches; fitted there too
BARRIER = 5000  # lost when threads wait for each other
OPERATIONS_PER_THREAD = 40_000  # several times what the call that wakes one takes
STENCIL_WAITING = 4  # a stencil's time over its multiply-adds', since it also loads, stores and misses
UNEVEN = 0.06  # of an item: what is lost to unequal or busy cores, so that more items are slightly better

# Shares of a cache. The first three were fitted to those same plans.
USABLE_CACHE = 0.85  # the rest holds code, tables, and what the last layer left
DRIFT = 1.5  # threads that read the same block do so at different times, and fetch it this much more often
REFETCHED = 0.5  # of the weights of a pass that is half as large again as L1
BLOCK_SHARE = 0.5  # of its thread's share, what a block fills: the rest is for what streams past it
CHAIN_FITS = 0.7  # the most that a chain's bands and weights may fill
STAYS = 0.15  # an image of this size survives until its reader comes, unless weights displace it

# Sizes of blocks
PASS_DEPTH = 288  # 3x3 taps of 32 channels: NEON's panel of that depth takes about half of L1
MAX_PASS_DEPTH = 1024  # for large kernels, whose passes can't be cut by channel alone
MAX_PASS_DILATION = 4  # beyond it, a window for several taps would be mostly gaps
MAX_BLOCK = 256  # channels or pixels: what a block reads once is then about 1% of its work
SMALL_BLOCK = 128  # the same where that is cheap to read again, and a smaller block displaces less
WIDEST_STENCIL = 1024  # channels: whole pixels of all but the widest layers, so memory is read in order
STENCIL_WINDOW = 2  # L1s: a stencil comes back only to its last few rows, so the rest may leave L1
DILATED_OVERLAP = 0.5  # one window for all taps must have at most this share of the pixels of one for each
SHORTEST_PASS = 8  # rows of an unpacked matrix: fewer would do little but load and store sums
FLATTEST_BLOCK = 4  # a product's block has at most this many rows for each column, or packing is repeated
PRIVATE_ROOM = 384 << 10  # bytes a thread: under a large L3, a chain's bands should still fit a Pi 5's L2
PLANAR_WIDTH = 20  # rows this long fill their lanes well enough to beat transposing
ITEMS_PER_THREAD = 4  # with fewer, one item too many holds the others up for long
EVEN_ITEMS = 12  # with fewer than this a thread, it pays to look for items that come out even
