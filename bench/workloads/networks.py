"""Whole networks, with random weights. Batch normalisation is taken as folded."""

from bench.workloads.graphs import Graph


def resnet18() -> Graph:
    g = Graph([(3, 224, 224)])
    x = g.max_pool(g.conv(0, 64, 7, 2, act="relu"), 3, 2)
    for c, stride in [(64, 1), (64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), (512, 1)]:
        skip = g.conv(x, c, 1, stride) if stride == 2 else x
        x = g.add(g.conv(g.conv(x, c, 3, stride, act="relu"), c, 3), skip, act="relu")
    g.conv(g.mean(x), 1000, 1)
    return g


def resnet50() -> Graph:
    g = Graph([(3, 224, 224)])
    x = g.max_pool(g.conv(0, 64, 7, 2, act="relu"), 3, 2)
    for c, repeats, stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for i in range(repeats):
            skip = x if i else g.conv(x, 4 * c, 1, stride)
            y = g.conv(g.conv(x, c, 1, act="relu"), c, 3, 1 if i else stride, act="relu")
            x = g.add(g.conv(y, 4 * c, 1), skip, act="relu")
    g.conv(g.mean(x), 1000, 1)
    return g


def mobilenet_v2() -> Graph:
    g = Graph([(3, 224, 224)])
    x = g.conv(0, 32, 3, 2, act="relu6")
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for stage, (c, repeats, stride) in enumerate(stages):
        for i in range(repeats):
            y = g.conv(x, 6 * g.channels(x), 1, act="relu6") if stage else x
            wide = g.channels(y)
            y = g.conv(g.conv(y, wide, 3, 1 if i else stride, wide, act="relu6"), c, 1)
            x = g.add(y, x) if i else y
    g.conv(g.mean(g.conv(x, 1280, 1, act="relu6")), 1000, 1)
    return g


def efficientnet_b0() -> Graph:
    g = Graph([(3, 224, 224)])
    x = g.conv(0, 32, 3, 2, act="silu")
    stages = [(16, 1, 1), (24, 2, 2), (40, 2, 2), (80, 3, 2), (112, 3, 1), (192, 4, 2), (320, 1, 1)]
    kernels = [3, 3, 5, 3, 5, 5, 3]
    for stage, (c, repeats, stride) in enumerate(stages):
        for i in range(repeats):
            y = g.conv(x, 6 * g.channels(x), 1, act="silu") if stage else x
            wide = g.channels(y)
            y = g.conv(y, wide, kernels[stage], 1 if i else stride, wide, act="silu")
            squeezed = g.conv(g.mean(y), g.channels(x) // 4, 1, act="silu")
            y = g.conv(g.gate(y, g.conv(squeezed, wide, 1, act="sigmoid")), c, 1)
            x = g.add(y, x) if i else y
    g.conv(g.mean(g.conv(x, 1280, 1, act="silu")), 1000, 1)
    return g


def unet() -> Graph:
    """Five levels of 16 to 256 channels at 192x192, with nearest upsampling."""
    g = Graph([(3, 192, 192)])

    def twice(x: int, c: int) -> int:
        return g.conv(g.conv(x, c, 3, act="relu"), c, 3, act="relu")

    levels = [twice(0, 16)]
    for c in (32, 64, 128, 256):
        levels.append(twice(g.max_pool(levels[-1], 2, 2), c))
    x = levels.pop()
    for skip in reversed(levels):
        x = twice(g.concat(skip, g.upsample(x)), g.channels(skip))
    g.conv(x, 2, 1)
    return g


def yolo_stand_in() -> Graph:
    """YOLOv8n's convolutions at 320x320. The heads are pooled and joined, and no boxes are decoded."""
    g = Graph([(3, 320, 320)])

    def conv(x: int, c: int, kernel: int, stride: int = 1) -> int:
        return g.conv(x, c, kernel, stride, act="silu")

    def block(x: int, c: int, repeats: int, *, shortcut: bool = False) -> int:
        both = conv(x, c, 1)
        parts = [g.slice(both, c // 2, c // 2)]
        for _ in range(repeats):
            y = conv(conv(parts[-1], c // 2, 3), c // 2, 3)
            parts.append(g.add(y, parts[-1]) if shortcut else y)
        return conv(g.concat(both, *parts[1:]), c, 1)

    def head(x: int) -> int:
        return g.concat(*(g.conv(conv(conv(x, c, 3), c, 3), c, 1) for c in (64, 80)))

    levels = [conv(0, 16, 3, 2)]
    for c, repeats in (32, 1), (64, 2), (128, 2), (256, 1):
        levels.append(block(conv(levels[-1], c, 3, 2), c, repeats, shortcut=True))
    pools = [conv(levels[4], 128, 1)]
    for _ in range(3):
        pools.append(g.max_pool(pools[-1], 5, 1))
    top = conv(g.concat(*pools), 256, 1)
    middle = block(g.concat(g.upsample(top), levels[3]), 128, 1)
    fine = block(g.concat(g.upsample(middle), levels[2]), 64, 1)
    medium = block(g.concat(conv(fine, 64, 3, 2), middle), 128, 1)
    coarse = block(g.concat(conv(medium, 128, 3, 2), top), 256, 1)
    g.concat(g.max_pool(head(fine), 4, 4), g.max_pool(head(medium), 2, 2), head(coarse))
    return g
