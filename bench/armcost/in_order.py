"""Cycles of aarch64 code on the Cortex-A53 and A55, whose LLVM models miss what kernels are tuned to.

Up to two instructions issue in a cycle, in order. NEON has two 64-bit halves, and a 128-bit operation needs
both, and the first slot. The load-store pipe reads 64 bits a cycle, and writes 128. On the A53 a 64-bit
vector load or an insert takes a half, and a fused multiply-add takes NEON again four cycles later, when
nothing but another can start.
"""

import re
from dataclasses import dataclass, field

CORES = "cortex-a53", "cortex-a55"
_VECTOR = re.compile(r"\bv(\d+)\.|(?<![.\w])[qdshb](\d+)\b")
_INTEGER = re.compile(r"\b[xw](\d+)\b")
_WHOLE = re.compile(r"\.(4s|8h|16b|2d)\b|\bq\d")
_FUSED = re.compile(r"fml[as]|fn?m(add|sub)")
_ACCUMULATES = re.compile(r"f?ml[as]$|[su]ml[as]l|[su]dot|[su]adalp|[su]r?sra|bsl|bi[tf]$|tbx|\w+n2$|s[lr]i$")
_SLOW = re.compile(r"f(?!mov|neg|abs)|[su]cvtf|\w*mul|\w*ml[as]|[su]dot|[su]adalp|sq|uq")
_NO_RESULT = re.compile(
    r"(cmp|cmn|tst|ccm[pn]|fcmp|fccmp|b|bl|br|blr|ret|cbn?z|tbn?z|nop|yield|isb|dmb)(\.\w+)?$"
)
_BYTES = {"q": 16, "d": 8, "x": 8}


@dataclass
class Instruction:
    reads: list[str] = field(default_factory=list)
    results: list[tuple[str, int]] = field(default_factory=list)  # each register, with its latency
    sum: str | None = None  # what it accumulates into: that is read late
    halves: int = 0  # of NEON
    memory: bool = False
    cycles: int = 1  # that it holds the pipeline
    fused: bool = False


def _registers(text: str) -> list[str]:
    found = [(m.start(), f"v{m[1] or m[2]}") for m in _VECTOR.finditer(text)]
    return [name for _, name in sorted(found + [(m.start(), f"x{m[1]}") for m in _INTEGER.finditer(text)])]


def _transfer(mnemonic: str, operands: str, a55: bool) -> Instruction:
    data, _, address = re.sub(r"\}\[\d+\]", "}lane", operands).partition("[")
    registers, bases = _registers(data), _registers(address)
    vector = any(name[0] == "v" for name in registers)
    one_lane = "lane" in data or (mnemonic.endswith("r") and "{" in data)
    size = 4 if one_lane else 16 if _WHOLE.search(data) else 8 if "{" in data else _BYTES.get(data[:1], 4)
    total, shuffles = size * len(registers), mnemonic[2:3] in ("2", "3", "4")
    if mnemonic.startswith("st"):  # its data is read late, so it waits for its address alone
        cycles = _beats(total, 16) * (1 + shuffles)
        return Instruction(bases, halves=vector * (1 + (size == 16)), memory=True, cycles=cycles)
    cycles = _beats(total, 8) + shuffles
    results = [(name, 1 + vector + shuffles + _beats(size * i, 8)) for i, name in enumerate(registers, 1)]
    halves = 0 if not vector or (a55 and cycles == 1 and not one_lane) else 2 if one_lane else 1
    return Instruction(bases, results, halves=halves, memory=True, cycles=cycles)


def _beats(n_bytes: int, width: int) -> int:
    return max(1, -(-n_bytes // width))


def decode(text: str, a55: bool) -> Instruction:
    mnemonic, _, operands = text.partition(" ")
    if mnemonic.startswith("prf"):
        return Instruction(_registers(operands), memory=True)
    if mnemonic.startswith(("ld", "st")):
        return _transfer(mnemonic, operands, a55)
    registers = _registers(operands)
    if not registers or _NO_RESULT.match(mnemonic):
        return Instruction(registers)
    target, *sources = registers
    if not any(name[0] == "v" for name in registers):
        latency = 8 if "div" in mnemonic else 3 if re.search("mul|madd|msub", mnemonic) else 1
        return Instruction(sources, [(target, latency)])
    if target[0] == "v" and sources and sources[0][0] == "x" and "[" in operands:  # an insert
        return Instruction(sources, [(target, 2)], halves=int(not a55))
    halves, fused = 1 + bool(_WHOLE.search(operands)), bool(_FUSED.match(mnemonic))
    if mnemonic in ("fdiv", "fsqrt"):
        return Instruction(sources, [(target, 13)], halves=2, cycles=10)
    latency = 8 if fused and not a55 else 4 if _SLOW.match(mnemonic) else 2
    cycles = 2 if mnemonic.endswith("adalp") and halves == 2 else 1
    total = target if _ACCUMULATES.match(mnemonic) else None
    return Instruction(sources, [(target, latency)], total, halves, cycles=cycles, fused=fused)


def schedule(instructions: list[Instruction], a55: bool) -> list[int]:
    """The cycle in which each instruction's issue ends."""
    ready: dict[str, int] = {}
    summed: dict[str, int] = {}  # when a sum may next be added to
    accumulating: set[int] = set()  # the cycles in which a fused multiply-add takes NEON again
    now, slots, halves, memory, ends = 0, 0, 0, False, []
    for this in instructions:
        start = max([now, *(ready.get(name, 0) for name in this.reads)])
        if this.sum:
            start = max(start, summed.get(this.sum, ready.get(this.sum, 0)))
        overwrites = any(ready.get(name, 0) > now and name[0] == "v" for name, _ in this.results)
        needs_first_slot = this.halves == 2 or (this.halves and this.cycles > 1)
        is_full = slots == 2 or halves + this.halves > 2 or (memory and this.memory)
        if start == now and slots and (is_full or needs_first_slot or (overwrites and not (this.sum or a55))):
            start += 1
        while this.halves and not this.fused and accumulating & {*range(start, start + this.cycles)}:
            start += 1
        if start > now:
            slots, halves, memory = 0, 0, False
        for name, latency in this.results:
            ready[name] = start + latency
            summed.pop(name, None)
        if this.sum:
            summed[this.sum] = start + (4 if this.fused else 1)
        if this.fused and not a55:
            accumulating.add(start + 4)
        now, slots = start + this.cycles - 1, slots + 1
        halves, memory = halves + this.halves, memory or this.memory
        ends.append(now + 1)
    return ends


def cycles_per_run(listing: list[str], core: str) -> float:
    """Steady-state cycles of a block, run as if it were a loop's body."""
    a55 = core == "cortex-a55"
    body = [decode(text, a55) for text in listing]
    ends = schedule(body * 6, a55)
    return (ends[-1] - ends[2 * len(body) - 1]) / 4
