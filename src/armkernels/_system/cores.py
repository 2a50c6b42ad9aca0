"""Arm's cores by part number, with the caches that each has on the boards that most often carry it."""

from typing import NamedTuple

ARM = 0x41  # the implementer


class Core(NamedTuple):
    name: str
    cache_kib: tuple[int, ...] = ()  # L1 data, L2 and perhaps L3. With an L3, each core has its own L2
    cluster: int = 0  # the most cores that share the last cache; 0 if the whole chip does
    is_little: bool = False  # in order, and beside any other core several times slower
    loop: int = 0  # the micro-kernel's that suits it: `enum core` in C


# From little to big.
CORES = {
    0xB76: Core("ARM1176"),
    0xC05: Core("Cortex-A5"),
    0xC07: Core("Cortex-A7", (32, 512), 4, True),  # Pi 2, Allwinner H3
    0xC08: Core("Cortex-A8", (32, 256), 1),  # BeagleBone
    0xC09: Core("Cortex-A9", (32, 512), 4),  # Zynq-7000
    0xD04: Core("Cortex-A35", (32, 256), 4, True),  # RK3308
    0xD03: Core("Cortex-A53", (32, 512), 4, True, loop=1),  # Pi 3 and Zero 2
    0xD05: Core("Cortex-A55", (32, 512), 8, True, loop=2),  # RK3566: it has no L2, so Linux calls its L3 that
    0xD46: Core("Cortex-A510", is_little=True),
    0xD80: Core("Cortex-A520", is_little=True),
    0xC0D: Core("Cortex-A17", (32, 1024), 4),  # RK3288, whose cores have the A12's number
    0xC0E: Core("Cortex-A17", (32, 1024), 4),
    0xC0F: Core("Cortex-A15", (32, 2048), 4),  # Exynos 5422
    0xD07: Core("Cortex-A57", (32, 2048), 4),  # Jetson Nano
    0xD08: Core("Cortex-A72", (32, 1024), 4),  # Pi 4, RK3399
    0xD09: Core("Cortex-A73", (32, 1024), 4),  # S922X, A311D
    0xD0A: Core("Cortex-A75", (64, 256, 2048)),
    0xD0B: Core("Cortex-A76", (64, 512, 2048)),  # Pi 5
    0xD0C: Core("Neoverse-N1", (64, 1024, 32768)),  # Ampere Altra, Graviton2
    0xD0D: Core("Cortex-A77", (64, 256, 2048)),
    0xD41: Core("Cortex-A78", (32, 256, 2048)),
    0xD4B: Core("Cortex-A78C", (32, 256, 2048)),
    0xD42: Core("Cortex-A78AE", (64, 256, 2048), 4),  # Jetson Orin
    0xD47: Core("Cortex-A710"),
    0xD4D: Core("Cortex-A715"),
    0xD81: Core("Cortex-A720"),
    0xD87: Core("Cortex-A725"),
    0xD49: Core("Neoverse-N2"),
    0xD44: Core("Cortex-X1"),
    0xD40: Core("Neoverse-V1", (64, 1024, 32768)),  # Graviton3
    0xD48: Core("Cortex-X2"),
    0xD4E: Core("Cortex-X3"),
    0xD4F: Core("Neoverse-V2"),
    0xD82: Core("Cortex-X4"),
}
