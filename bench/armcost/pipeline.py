"""Turns executed blocks of machine code into core cycles, with llvm-mca or in_order.py."""

import re
import subprocess
from collections import Counter
from collections.abc import Iterable

from bench.armcost import in_order
from bench.armcost.boards import AARCH64, Board
from bench.harness.process import output_of

Block = tuple[str, ...]  # one hex string per instruction, in memory order

LLVM = 19
MC, MCA = f"llvm-mc-{LLVM}", f"llvm-mca-{LLVM}"
ITERATIONS = 100
MODELLED_SHARE = 0.998  # colder blocks are charged one cycle per instruction
_FEATURES = {"aarch64": "+all", "armv8a": "+neon,+fp-armv8", "thumbv8a": "+neon,+fp-armv8"}
_ENCODED = re.compile(r"^\s*(.+?)\s*(?://|@).*?encoding: \[(.*)\]", re.M)
_SUMMARY = re.compile(r"Code Region - (\d+)\s+Iterations:.*\n.*\nTotal Cycles:\s+(\d+)")
# llvm-mca charges a call 100 cycles, and cannot assemble a lone IT block or a raw offset.
_CONTROL_FLOW = re.compile(r"(b|bl|blr|br|blx|bx|ret|cbn?z|tbn?z|tb[bh]|it[te]*|svc|adrp?)(\.\w+)?$")
_ARM_BRANCH = re.compile(r"b(l|x|lx)?(eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)(\.w)?$")
# LLVM's 32-bit A72 prices these at twice the core's real rate.
_VECTOR_OP = re.compile(
    r"v(ml[as]|fm[as]|add|sub|mul|max|min)\.f32 q"
    r"|f(ml[as]|add|sub|mul|max|min)\w* v\d+\.(4s|8h)"
    r"|[su]dot v"
)


class Prices:
    """The cycles and the assembly of the hot blocks met so far."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self.listings: dict[Block, list[str]] = {}
        self._cycles: dict[Block, float] = {}

    def learn(self, counts: Counter[Block]) -> None:
        listings = disassemble(set(hot_blocks(counts)) - self.listings.keys(), self.board)
        self.listings |= listings
        self._cycles |= cycles_per_run(listings, self.board)

    def of(self, block: Block) -> float:
        return self._cycles.get(block, len(block))


def hot_blocks(counts: Counter[Block]) -> list[Block]:
    """The blocks that together execute MODELLED_SHARE of the instructions."""
    left = MODELLED_SHARE * sum(n * len(block) for block, n in counts.items())
    hot = []
    for block in sorted(counts, key=lambda block: -counts[block] * len(block)):
        if left <= 0:
            break
        hot.append(block)
        left -= counts[block] * len(block)
    return hot


def disassemble(blocks: Iterable[Block], board: Board) -> dict[Block, list[str]]:
    listings = {}
    for triple, group in _by_triple(blocks, board).items():
        words = sorted({word for block in group for word in block})
        # An IT instruction would make the unrelated words after it conditional.
        words = [w for w in words if not (len(w) == 4 and w[2:] == "bf")]
        source = "\n".join(f"[{' '.join(f'0x{b:02x}' for b in bytes.fromhex(w))}]" for w in words)
        command = [MC, "--disassemble", "--show-encoding", f"-triple={triple}", f"-mattr={_FEATURES[triple]}"]
        # One word that it cannot decode makes llvm-mc fail, though it lists all the others.
        output = subprocess.run(command, input=source, capture_output=True, text=True, check=False).stdout
        text = {
            re.sub("0x|,", "", encoding): " ".join(assembly.split())
            for assembly, encoding in _ENCODED.findall(output)
        }
        listings.update({block: [text.get(word, "nop") for word in block] for block in group})
    return listings


def cycles_per_run(listings: dict[Block, list[str]], board: Board) -> dict[Block, float]:
    """Steady-state cycles of each block, run as if it were a loop's body."""
    if board.pipeline in in_order.CORES:
        return {block: in_order.cycles_per_run(lines, board.pipeline) for block, lines in listings.items()}
    cycles = {}
    for triple, group in _by_triple(listings, board).items():
        source = "".join(
            f"# LLVM-MCA-BEGIN {i}\n" + "\n".join(map(_schedulable, listings[block])) + "\n# LLVM-MCA-END\n"
            for i, block in enumerate(group)
        )
        core = [f"-mtriple={triple}", f"-mcpu={board.pipeline}", f"-iterations={ITERATIONS}"]
        options = ["-skip-unsupported-instructions=any", "-all-views=false", "-summary-view"]
        report = output_of(MCA, *core, *options, stdin=source)
        for i, total in _SUMMARY.findall(report):
            block = group[int(i)]
            vector_ops = sum(bool(_VECTOR_OP.match(line)) for line in listings[block])
            floor = max(len(block) / board.decode_width, vector_ops / board.vector_ops_per_cycle)
            cycles[block] = max(int(total) / ITERATIONS, floor)
    return cycles


def _schedulable(instruction: str) -> str:
    mnemonic = instruction.split()[0]
    return "nop" if _CONTROL_FLOW.match(mnemonic) or _ARM_BRANCH.match(mnemonic) else instruction


def _by_triple(blocks: Iterable[Block], board: Board) -> dict[str, list[Block]]:
    groups: dict[str, list[Block]] = {}
    for block in blocks:
        groups.setdefault(_triple(block, board), []).append(block)
    return groups


def _triple(block: Block, board: Board) -> str:
    if board.arch == AARCH64:
        return "aarch64"
    # A Thumb instruction is 2 bytes long, or 4 with a first halfword of 0xE800 or more.
    thumb = all(len(word) == 4 or int(word[2:4], 16) >= 0xE8 for word in block)
    return "thumbv8a" if thumb else "armv8a"
