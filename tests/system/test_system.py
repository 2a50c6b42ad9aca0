"""Other machines, as /sys and /proc trees composed from device trees, not copied from boards."""

import pytest

import armkernels as ak
from armkernels._system import core_kinds, cpu_quota, processor

K = 1024
A53, A55, A72, A73, A76, A78AE, N1 = 0xD03, 0xD05, 0xD08, 0xD09, 0xD0B, 0xD42, 0xD0C
V8, V82 = "fp asimd evtstrm crc32", "fp asimd atomics fphp asimdhp asimdrdm asimddp"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def machine(root, *clusters, features=V8, implementer=0x41):
    """A cluster is (part, CPUs, [(KiB, shared_cpu_list) for each level], capacity). None omits a file."""
    cpus = [(part, caches, capacity) for part, count, caches, capacity in clusters for _ in range(count)]
    files = {"proc/cpuinfo": ""}
    for cpu, (part, caches, capacity) in enumerate(cpus):
        files["proc/cpuinfo"] += (
            f"processor\t: {cpu}\nmodel name\t: ARMv8 Processor rev 1 (v8l)\nFeatures\t: {features}\n"
            f"CPU implementer\t: {implementer:#x}\nCPU architecture: 8\nCPU part\t: {part:#x}\n\n"
        )
        here = f"sys/devices/system/cpu/cpu{cpu}"
        files[f"{here}/cpu_capacity"] = capacity
        entries = [(level, "Unified" if level > 1 else "Data", *c) for level, c in enumerate(caches, 1)]
        entries[1:1] = [(1, "Instruction", 48, "own")] if caches else []
        for index, (level, kind, kib, shared) in enumerate(entries):
            facts = {"level": level, "type": kind, "size": kib and f"{kib}K"}
            facts["shared_cpu_list"] = cpu if shared == "own" else shared
            files |= {f"{here}/cache/index{index}/{name}": text for name, text in facts.items()}
    return write(root, {name: text for name, text in files.items() if text is not None})


def found(root, allowed=range(256)):
    cpu = processor(root, frozenset(allowed))
    return cpu.name, [(cache.level, cache.size / K, cache.sharers) for cache in cpu.caches]


def sizeless(*lists):
    return [(None, shared) for shared in ("own", *lists)]


PI4 = "Cortex-A72", [(1, 32, 1), (2, 1024, 4)]
PI5 = "Cortex-A76", [(1, 64, 1), (2, 512, 1), (3, 2048, 4)]
ORIN = "Cortex-A78AE", [(1, 64, 1), (2, 256, 1), (3, 2048, 4)]
ALTRA = "Neoverse-N1", [(1, 64, 1), (2, 1024, 1), (3, 32768, 80)]
RK3588 = [
    (A55, 4, [(32, "own"), (128, "own"), (3072, "0-7")], 530),
    (A76, 4, [(64, "own"), (512, "own"), (3072, "0-7")], 1024),
]
MACHINES = {
    "Pi 3 without sizes": ([(A53, 4, sizeless("0-3"), 1024)], ("Cortex-A53", [(1, 32, 1), (2, 512, 4)])),
    "Pi 4": ([(A72, 4, [(32, "own"), (1024, "0-3")], 1024)], PI4),
    "Pi 4 on a 32-bit kernel": ([(A72, 4, [], None)], PI4),
    "Pi 5": ([(A76, 4, [(64, "own"), (512, "own"), (2048, "0-3")], 1024)], PI5),
    "Pi 5 on an early kernel": ([(A76, 4, sizeless("0-3", "0-3"), 1024)], PI5),
    "RK3399": (
        [(A53, 4, sizeless("0-5"), 381), (A72, 2, sizeless("0-5"), 1024)],
        ("Cortex-A72", [(1, 32, 1), (2, 1024, 2)]),
    ),
    "S922X": (
        [(A53, 2, sizeless("0-5"), None), (A73, 4, sizeless("0-5"), None)],
        ("Cortex-A73", [(1, 32, 1), (2, 1024, 4)]),
    ),
    "RK3566": ([(A55, 4, [(32, "own"), (512, "0-3")], 1024)], ("Cortex-A55", [(1, 32, 1), (2, 512, 4)])),
    "RK3588": (RK3588, ("Cortex-A76", [(1, 64, 1), (2, 512, 1), (3, 3072, 8)])),
    "an A53 with a larger L2 than a Pi's": (
        [(A53, 4, [(32, "own"), (1024, "0-3")], None)],
        ("Cortex-A53", [(1, 32, 1), (2, 1024, 4)]),
    ),
    "Orin with one L3 listed": ([(A78AE, 6, [(64, "own"), (256, "own"), (2048, "0-5")], 1024)], ORIN),
    "Orin with an L3 for each core": ([(A78AE, 12, [(64, "own"), (256, "own"), (2048, "own")], 1024)], ORIN),
    "Altra with an L3 for each core": ([(N1, 80, [(64, "own"), (1024, "own"), (32768, "own")], 1024)], ALTRA),
    "Altra with no L3 listed": ([(N1, 80, [(64, "own"), (1024, "own")], 1024)], ALTRA),
}


@pytest.mark.parametrize("name", MACHINES)
def test_the_biggest_core_and_its_caches(name, tmp_path):
    clusters, expected = MACHINES[name]
    assert found(machine(tmp_path, *clusters)) == expected


def test_only_the_allowed_cpus_count(tmp_path):
    little = "Cortex-A55", [(1, 32, 1), (2, 128, 1), (3, 3072, 8)]
    assert found(machine(tmp_path, *RK3588), allowed=[1, 2]) == little


def test_another_makers_cores_are_ranked_by_capacity_and_taken_at_their_word(tmp_path):
    clusters = (A76, 4, [(32, "own"), (128, "0-3")], 400), (A53, 2, [(128, "own"), (4096, "4,5")], 1024)
    expected = "part 0xd03 of implementer 0x51", [(1, 128, 1), (2, 4096, 2)]
    assert found(machine(tmp_path, *clusters, implementer=0x51)) == expected


@pytest.mark.parametrize("fault", ["missing", "unreadable", "garbled"])
@pytest.mark.parametrize("name", ["level", "type", "size", "shared_cpu_list"])
def test_one_bad_file_leaves_the_rest(name, fault, tmp_path):
    path = machine(tmp_path, *RK3588) / "sys/devices/system/cpu/cpu4/cache/index2" / name
    path.unlink()
    if fault == "unreadable":
        path.mkdir()  # permissions would not stop root
    elif fault == "garbled":
        path.write_bytes(b"\xff?")
    assert found(tmp_path) == MACHINES["RK3588"][1]


@pytest.mark.parametrize(
    ("listed", "expected"),
    [(V8, ("asimd",)), (V82, ("asimd", "asimdhp", "asimddp")), ("half vfp neon vfpv4", ("neon", "vfpv4"))],
)
def test_features(listed, expected, tmp_path):
    assert processor(machine(tmp_path, (A72, 1, [], None), features=listed)).features == expected


def test_x86(tmp_path):
    machine(tmp_path, (0, 2, [(48, "0-1"), (1024, "0-1"), (32768, "0-7,16-23")], None))
    paragraph = "processor\t: {}\nmodel name\t: Some CPU\nflags\t\t: fpu fma avx2\nvmx flags\t: ept\n"
    write(tmp_path, {"proc/cpuinfo": "\n".join(map(paragraph.format, range(2)))})
    assert found(tmp_path) == ("Some CPU", [(1, 48, 2), (2, 1024, 2), (3, 32768, 16)])
    assert processor(tmp_path).features == ("avx2", "fma")


def test_a_system_that_says_nothing(tmp_path):
    assert processor(tmp_path) == ("unknown", (), (), False, 0)
    assert cpu_quota(tmp_path) is None


@pytest.mark.quick
def test_info_describes_this_processor():
    info = ak.info()
    assert (info.core, info.features, info.caches) == processor()[:3]
    assert all(cache.size > 0 and cache.sharers > 0 for cache in info.caches)


def v2(group, limits, top="/"):
    mounts = (
        f"22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 {top} /sys/fs/cgroup rw shared:4 - cgroup2 none rw"
    )
    files = {f"sys/fs/cgroup/{folder}/cpu.max": limit for folder, limit in limits.items()}
    return files | {"proc/self/cgroup": f"0::{group}", "proc/self/mountinfo": mounts}


def v1(group, limits, top="/"):
    files = {
        "proc/self/cgroup": f"5:cpuset:/other\n4:cpu,cpuacct:{group}\n0::/",
        "proc/self/mountinfo": "31 22 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
        f"32 22 0:28 {top} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
        "33 22 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw",
    }
    for folder, quota in limits.items():
        files[f"sys/fs/cgroup/cpu,cpuacct/{folder}/cpu.cfs_quota_us"] = quota
        files[f"sys/fs/cgroup/cpu,cpuacct/{folder}/cpu.cfs_period_us"] = 100000
    return files


QUOTAS = {
    "v2 unlimited": (v2("/a", {"a": "max 100000"}), None),
    "v2 container": (v2("/", {"": "150000 100000"}), 1.5),
    "v2 parent is tighter": (v2("/a/b/c", {"a": "100000 50000", "a/b/c": "300000 100000"}), 2),
    "v2 child is tighter": (v2("/a/b", {"a": "400000 100000", "a/b": "50000 100000"}), 0.5),
    "v2 sibling": (v2("/a", {"b": "100000 100000"}), None),
    "v2 outside the namespace": (v2("/../b", {"": "100000 100000"}), None),
    "v2 garbled child": (v2("/a/b", {"a": "200000 100000", "a/b": "1 0"}), 2),
    "v2 escaped name": (v2(r"/a\x2db/c", {"c": "200000 100000"}, top=r"/a\134x2db"), 2),
    "v1 unlimited": (v1("/a", {"": -1, "a": -1}), None),
    "v1 container": (v1("/docker/1f", {"": 250000}, top="/docker/1f"), 2.5),
    "v1 nested": (v1("/pods/a/b", {"pods/a": 100000, "pods/a/b": -1}), 1),
}


@pytest.mark.parametrize("name", QUOTAS)
def test_cpu_quota(name, tmp_path):
    files, expected = QUOTAS[name]
    assert cpu_quota(write(tmp_path, files)) == expected


@pytest.mark.skipif(not ak.info().openmp, reason="built without OpenMP")
@pytest.mark.parametrize(
    ("quota", "variable", "expected"), [(None, "", 8), (0.2, "", 1), (2.5, "", 3), (16, "", 8), (1, "5", 5)]
)
def test_the_default_threads_obey_the_quota(quota, variable, expected, monkeypatch):
    monkeypatch.setattr("armkernels._core.usable_cpus", lambda: 8)
    monkeypatch.setattr("armkernels._runtime.cpu_quota", lambda: quota)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert ak._runtime._default_threads() == expected


@pytest.mark.parametrize(
    ("clusters", "implementer", "loops", "little"),
    [
        (RK3588, 0x41, [2] * 4 + [0] * 4, 4),
        ([(A53, 2, [], None), (A73, 4, [], None)], 0x41, [1, 1, 0, 0, 0, 0], 2),
        ([(A55, 2, [], 500), (A55, 2, [], 1024)], 0x41, [2] * 4, 0),
        ([(A76, 1, [], 700), (A78AE, 1, [], 1024)], 0x41, [0, 0], 0),
        ([(A53, 2, [], None)], 0x51, [0, 0], 0),
        ([(0x805, 2, [], 380), (0x804, 1, [], 870), (0x804, 1, [], 1024)], 0x51, [0] * 4, 2),
    ],
)
def test_each_cpu_gets_its_own_cores_loop_and_little_ones_are_marked(
    clusters, implementer, loops, little, tmp_path
):
    root = machine(tmp_path, *clusters, implementer=implementer)
    assert list(core_kinds(root)) == [loop + 0x80 * (cpu < little) for cpu, loop in enumerate(loops)]
    assert processor(root, frozenset(range(8))).big_cpus == (len(loops) - little if little else 0)


@pytest.mark.parametrize(
    ("allowed", "big", "in_order"), [({0, 1}, 0, True), ({4, 5}, 0, False), ({0, 1, 7}, 1, False)]
)
def test_cores_are_big_only_beside_little_ones_that_the_process_may_use(allowed, big, in_order, tmp_path):
    cpu = processor(machine(tmp_path, *RK3588), frozenset(allowed))
    assert (cpu.big_cpus, cpu.is_in_order) == (big, in_order)
