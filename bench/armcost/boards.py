"""The boards that are modelled."""

from dataclasses import dataclass, replace

CORES = 4  # of each size
LANES = 4
LINE_BYTES = 64


@dataclass(frozen=True)
class Arch:
    machine: str  # as in a wheel's name
    debian: str
    triplet: str
    qemu: str
    features: str  # as in /proc/cpuinfo


AARCH64 = Arch("aarch64", "arm64", "aarch64-linux-gnu", "qemu-aarch64", "fp asimd")
ARMV7L = Arch(
    "armv7l", "armhf", "arm-linux-gnueabihf", "qemu-arm", "half thumb vfp edsp neon vfpv3 vfpv4 idiva vfpd32"
)


@dataclass(frozen=True)
class Board:
    title: str
    arch: Arch
    qemu_cpu: str
    pipeline: str  # a core that in_order.py knows, or the nearest of which LLVM has a good model
    part: int  # the MIDR part number that libraries read to pick their kernels
    ghz: float
    decode_width: int
    vector_ops_per_cycle: int  # 128-bit floating point
    l1_kib: int
    l1_ways: int
    l2_kib: int  # a core's own where there is an L3, otherwise shared
    l3_kib: int
    dram_gb_per_s: float  # fitted: see ../README.md
    extensions: str = ""  # as in /proc/cpuinfo, beyond the architecture's
    variant: int = 0  # of the core: XNNPACK denies sdot to an A55 of variant 0
    harsh: bool = False  # scattered pages, random replacement, and stores that read their lines first
    little_slowness: float = 0  # if it has little cores too: they run the same code, this many times slower

    @property
    def cores(self) -> int:
        return CORES * (2 if self.little_slowness else 1)

    @property
    def l1_miss_cycles(self) -> int:
        """Prefetchers hide the rest. One cycle fits the published times best."""
        return 3 if self.harsh else 1

    def last_level_kib(self, threads: int) -> int:
        """Private L2s are not simulated. The further cores' enlarge the L3, which holds their victims."""
        return self.l3_kib + (min(threads, CORES) - 1) * self.l2_kib if self.l3_kib else self.l2_kib

    @property
    def dram_line_cycles(self) -> float:
        return LINE_BYTES / self.dram_gb_per_s * self.ghz

    @property
    def peak_macs_per_s(self) -> float:
        """Of one core, in float32."""
        return self.ghz * 1e9 * self.vector_ops_per_cycle * LANES


_V82 = "atomics fphp asimdhp asimdrdm asimddp"
_PI3 = Board("Pi 3", AARCH64, "cortex-a53", "cortex-a53", 0xD03, 1.4, 2, 1, 32, 4, 512, 0, 3.0)
_PI4 = Board("Pi 4", AARCH64, "cortex-a72", "cortex-a72", 0xD08, 1.8, 3, 1, 32, 2, 1024, 0, 4.0)
_PI5 = Board("Pi 5", AARCH64, "cortex-a76", "neoverse-n1", 0xD0B, 2.4, 4, 2, 64, 4, 512, 2048, 8.4, _V82)
# This QEMU has no Cortex-A55. An A76 has the same instructions.
_RK3566 = Board("RK3566", AARCH64, "cortex-a76", "cortex-a55", 0xD05, 1.8, 2, 1, 32, 4, 512, 0, 5.0, _V82)

BOARDS = {
    "pi3": _PI3,
    "pi4": _PI4,
    "pi5": _PI5,
    "rk3566": replace(_RK3566, variant=2),
    "pi4-harsh": replace(_PI4, title="Pi 4, harsh caches", harsh=True),
    "pi5-harsh": replace(_PI5, title="Pi 5, harsh caches", harsh=True),
    "pi4-32": replace(_PI4, title="Pi 4, 32-bit", arch=ARMV7L, qemu_cpu="cortex-a15"),
}
# No such boards exist: they are a harsh Pi 5 with four more cores, much as an RK3588 has.
LITTLE = {
    f"little-{n:g}": replace(BOARDS["pi5-harsh"], title=f"Little cores {n:g} times slower", little_slowness=n)
    for n in (2.5, 4)
}
BOARDS |= LITTLE
