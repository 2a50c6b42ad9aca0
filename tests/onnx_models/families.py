"""A network of each usual family, in PyTorch. With `full`, those that have a published size take it."""

import torch
from torch import nn
from torch.nn import functional


def conv(inputs, outputs, kernel=1, stride=1, groups=1, activation=nn.ReLU):
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), activation())


class Wired(nn.Module):
    """Named layers, and a function of `(self, x)` that joins them."""

    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x):
        return self.function(self, x)


def residual(*layers):
    return Wired(lambda m, x: x + m.body(x), body=nn.Sequential(*layers))


def classifier(features, width, *head):
    pooled = nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*features, *pooled, *(head or [nn.Linear(width, 1000)]))


def resnet18():
    """Its layers have the names of the published weights."""

    def block(inputs, width):
        stride = width // inputs
        return Wired(
            lambda m, x: (m.bn2(m.conv2(m.bn1(m.conv1(x)).relu())) + m.downsample(x)).relu(),
            conv1=nn.Conv2d(inputs, width, 3, stride, 1, bias=False),
            bn1=nn.BatchNorm2d(width),
            conv2=nn.Conv2d(width, width, 3, 1, 1, bias=False),
            bn2=nn.BatchNorm2d(width),
            downsample=nn.Identity() if stride == 1 else conv(inputs, width, 1, 2, activation=nn.Identity),
        )

    def forward(m, x):
        x = functional.max_pool2d(m.bn1(m.conv1(x)).relu(), 3, 2, 1)
        x = m.layer4(m.layer3(m.layer2(m.layer1(x))))
        return m.fc(functional.adaptive_avg_pool2d(x, 1).flatten(1))

    stages = {
        f"layer{i + 1}": nn.Sequential(block(max(64, width // 2), width), block(width, width))
        for i, width in enumerate([64, 128, 256, 512])
    }
    stem = {"conv1": nn.Conv2d(3, 64, 7, 2, 3, bias=False), "bn1": nn.BatchNorm2d(64)}
    return Wired(forward, **stem, **stages, fc=nn.Linear(512, 1000))


def inverted(inputs, wide, outputs, kernel, stride, activation, gate=None):
    """An inverted bottleneck. `gate` is the squeeze-excite's width and two activations."""
    layers = [conv(inputs, wide, activation=activation)] if wide != inputs else []
    layers.append(conv(wide, wide, kernel, stride, wide, activation))
    if gate:
        narrow, inner, outer = gate
        weights = nn.AdaptiveAvgPool2d(1), nn.Conv2d(wide, narrow, 1), inner(), nn.Conv2d(narrow, wide, 1)
        layers.append(Wired(lambda m, x: x * m.gate(x), gate=nn.Sequential(*weights, outer())))
    layers.append(conv(wide, outputs, activation=nn.Identity))
    return residual(*layers) if stride == 1 and inputs == outputs else nn.Sequential(*layers)


def mobilenet_v3(full):
    # MobileNetV3-Small: kernel, expanded width, width, stride and whether there is a gate.
    rows = [(3, 16, 16, 2, 1), (3, 72, 24, 2, 0), (3, 88, 24, 1, 0), (5, 96, 40, 2, 1), (5, 240, 40, 1, 1)]
    if full:
        rows += [(5, 240, 40, 1, 1), (5, 120, 48, 1, 1), (5, 144, 48, 1, 1), (5, 288, 96, 2, 1)]
        rows += [(5, 576, 96, 1, 1)] * 2
    layers, inputs = [conv(3, 16, 3, 2, activation=nn.Hardswish)], 16
    for kernel, wide, outputs, stride, gated in rows:
        gate = gated and (-(-wide // 32) * 8, nn.ReLU, nn.Hardsigmoid)
        activation = nn.ReLU if kernel == 3 else nn.Hardswish
        layers.append(inverted(inputs, wide, outputs, kernel, stride, activation, gate))
        inputs = outputs
    layers.append(conv(inputs, 576, activation=nn.Hardswish))
    return classifier(layers, 576, nn.Linear(576, 1024), nn.Hardswish(), nn.Dropout(), nn.Linear(1024, 1000))


def efficientnet(full):
    # EfficientNet-B0: expansion, kernel, stride, width and repeats.
    rows = [(1, 3, 1, 16, 1), (6, 3, 2, 24, 2)]
    if full:
        rows += [(6, 5, 2, 40, 2), (6, 3, 2, 80, 3), (6, 5, 1, 112, 3), (6, 5, 2, 192, 4), (6, 3, 1, 320, 1)]
    layers, inputs = [conv(3, 32, 3, 2, activation=nn.SiLU)], 32
    for expansion, kernel, stride, outputs, repeats in rows:
        for step in [stride] + [1] * (repeats - 1):
            gate = inputs // 4, nn.SiLU, nn.Sigmoid
            layers.append(inverted(inputs, inputs * expansion, outputs, kernel, step, nn.SiLU, gate))
            inputs = outputs
    return classifier([*layers, conv(inputs, 4 * inputs, activation=nn.SiLU)], 4 * inputs)


def shufflenet(full):
    def shuffled(left, right):
        x = torch.cat([left, right], 1)
        n, c, h, w = x.shape
        return x.view(n, 2, c // 2, h, w).transpose(1, 2).contiguous().view(n, c, h, w)

    def spatial(inputs, outputs, stride):
        return nn.Sequential(conv(inputs, inputs, 3, stride, inputs, nn.Identity), conv(inputs, outputs))

    def plain_unit(m, x):
        left, right = x.chunk(2, 1)
        return shuffled(left, m.right(right))

    layers, inputs = [conv(3, 24, 3, 2), nn.MaxPool2d(3, 2, 1)], 24
    for half, repeats in [(58, 3), (116, 7), (232, 3)] if full else [(58, 2)]:
        right = nn.Sequential(conv(inputs, half), spatial(half, half, 2))
        layers.append(Wired(lambda m, x: shuffled(m.a(x), m.b(x)), a=spatial(inputs, half, 2), b=right))
        for _ in range(repeats):
            layers.append(Wired(plain_unit, right=nn.Sequential(conv(half, half), spatial(half, half, 1))))
        inputs = 2 * half
    return classifier([*layers, conv(inputs, 1024)], 1024)


def unet(full):
    def twice(inputs, outputs):
        return nn.Sequential(conv(inputs, outputs, 3), conv(outputs, outputs, 3))

    def level(inputs, width, depth):
        if not depth:
            return twice(inputs, width)
        up = nn.ConvTranspose2d(2 * width, width, 2, 2)
        if depth % 2:
            up = nn.Sequential(conv(2 * width, width), nn.UpsamplingBilinear2d(scale_factor=2))
        below = nn.Sequential(nn.MaxPool2d(2), level(width, 2 * width, depth - 1), up)
        joined = Wired(lambda m, x: torch.cat([x, m.below(x)], 1), below=below)
        return nn.Sequential(twice(inputs, width), joined, twice(2 * width, width))

    return nn.Sequential(level(3, 16, 4 if full else 2), nn.Conv2d(16, 4, 1), nn.Softmax(1))


def super_resolution(full):
    """With the layers of style transfer and of face networks too."""
    blocks = [
        residual(nn.ReflectionPad2d(1), nn.Conv2d(32, 32, 3), norm, nn.LeakyReLU(0.2))
        for norm in [nn.InstanceNorm2d(32, affine=True), nn.GroupNorm(4, 32)] * (2 if full else 1)
    ]
    body = nn.Sequential(
        nn.Conv2d(3, 32, 5, padding=2),
        nn.PReLU(32),
        *blocks,
        nn.Conv2d(32, 12, 3, padding=1),
        nn.PixelShuffle(2),
    )
    return Wired(
        lambda m, x: m.body(x).tanh() + functional.interpolate(x, scale_factor=2, mode="bilinear"), body=body
    )


def pose(full):
    """Heat maps, and the height of each one's peak."""

    def forward(m, x):
        maps = m.body(x)
        return maps, maps.flatten(2).amax(2)

    width = 64 if full else 16
    down = [conv(3, width, 3, 2, activation=nn.ReLU6), nn.AvgPool2d(3, 2, 1), conv(width, width, 3, 2)]
    dilated = nn.Conv2d(width, width, 3, padding=2, dilation=2), nn.Mish()
    up = nn.ConvTranspose2d(width, width, 4, 2, 1, bias=False), nn.BatchNorm2d(width), nn.ELU()
    return Wired(forward, body=nn.Sequential(*down, *dilated, *up, nn.Conv2d(width, 17, 1)))


def transformer(full):
    """A vision transformer, with attention written out as timm does."""
    width, heads = (192, 3) if full else (32, 2)

    def attend(m, x):
        n, tokens, _ = x.shape
        q, k, v = m.qkv(x).reshape(n, tokens, 3, heads, -1).permute(2, 0, 3, 1, 4).unbind(0)
        mixed = functional.scaled_dot_product_attention(q, k, v)
        return m.out(mixed.transpose(1, 2).reshape(n, tokens, width))

    layers = [
        Wired(lambda m, x: m.patches(x).flatten(2).transpose(1, 2), patches=nn.Conv2d(3, width, 16, 16))
    ]
    for _ in range(12 if full else 1):
        attention = Wired(attend, qkv=nn.Linear(width, 3 * width), out=nn.Linear(width, width))
        mlp = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        layers += [residual(nn.LayerNorm(width), attention), residual(nn.LayerNorm(width), *mlp)]
    return nn.Sequential(*layers, Wired(lambda m, x: m.head(x.mean(1)), head=nn.Linear(width, 1000)))


class Yolo(nn.Module):
    """The layout of YOLOv8n. Its head decodes boxes, and gives (N, 4 + classes, anchors)."""

    def __init__(self, full):
        super().__init__()
        w, repeats, self.classes = (16, 2, 80) if full else (4, 0, 5)

        def silu(inputs, outputs, kernel=1, stride=1):
            return conv(inputs, outputs, kernel, stride, activation=nn.SiLU)

        def split_block(inputs, outputs, count, wrap=nn.Sequential):
            def forward(m, x):
                parts = list(m.first(x).chunk(2, 1))
                for unit in m.units:
                    parts.append(unit(parts[-1]))
                return m.last(torch.cat(parts, 1))

            half = outputs // 2
            units = nn.ModuleList(wrap(silu(half, half, 3), silu(half, half, 3)) for _ in range(count))
            return Wired(
                forward, first=silu(inputs, outputs), units=units, last=silu((2 + count) * half, outputs)
            )

        def stage(width, count):
            return nn.Sequential(silu(width // 2, width, 3, 2), split_block(width, width, count, residual))

        def pyramid(m, x):
            parts = [m.first(x)]
            for _ in range(3):
                parts.append(functional.max_pool2d(parts[-1], 5, 1, 2))
            return m.last(torch.cat(parts, 1))

        def branches(width, outputs):
            depth = [silu(width, width, 3) for _ in range(3)] if full else [nn.Identity()] * 3
            return nn.ModuleList(
                nn.Sequential(silu(4 * w << i, width, 3), depth[i], nn.Conv2d(width, outputs, 1))
                for i in range(3)
            )

        once = int(full)
        self.to_8 = nn.Sequential(silu(3, w, 3, 2), stage(2 * w, 1), stage(4 * w, repeats))
        self.to_16 = stage(8 * w, repeats)
        pools = Wired(pyramid, first=silu(16 * w, 8 * w), last=silu(32 * w, 16 * w))
        self.to_32 = nn.Sequential(stage(16 * w, once), pools)
        self.neck = nn.ModuleList(
            split_block(inputs * w, outputs * w, once)
            for inputs, outputs in [(24, 8), (12, 4), (12, 8), (24, 16)]
        )
        self.down = nn.ModuleList([silu(4 * w, 4 * w, 3, 2), silu(8 * w, 8 * w, 3, 2)])
        self.boxes, self.scores = branches(4 * w, 64), branches(5 * w, self.classes)
        self.expectation = nn.Conv2d(16, 1, 1, bias=False)
        self.expectation.weight.data = torch.arange(16.0).view(1, 16, 1, 1)

    def forward(self, x):
        def up(x):
            return functional.interpolate(x, scale_factor=2)

        p3 = self.to_8(x)
        p4 = self.to_16(p3)
        p5 = self.to_32(p4)
        p4 = self.neck[0](torch.cat([up(p5), p4], 1))
        p3 = self.neck[1](torch.cat([up(p4), p3], 1))
        p4 = self.neck[2](torch.cat([self.down[0](p3), p4], 1))
        p5 = self.neck[3](torch.cat([self.down[1](p4), p5], 1))
        maps = [torch.cat([self.boxes[i](p), self.scores[i](p)], 1) for i, p in enumerate([p3, p4, p5])]
        return self.decode(maps)

    def decode(self, maps):
        centres, strides = [], []
        for i, level in enumerate(maps):
            n, _, h, w = level.shape
            rows, columns = (torch.arange(size, dtype=level.dtype) + 0.5 for size in (h, w))
            y, x = torch.meshgrid(rows, columns, indexing="ij")
            centres.append(torch.stack([x, y]).view(2, -1))
            strides.append(torch.full((1, h * w), 8.0 * 2**i, dtype=level.dtype))
        centres, strides = torch.cat(centres, 1), torch.cat(strides, 1)
        bins, scores = torch.cat([m.view(n, 64 + self.classes, -1) for m in maps], 2).split(
            [64, self.classes], 1
        )
        distances = self.expectation(bins.view(n, 4, 16, -1).transpose(2, 1).softmax(1)).view(n, 4, -1)
        before, after = distances.chunk(2, 1)
        low, high = centres - before, centres + after
        return torch.cat([torch.cat([(low + high) / 2, high - low], 1) * strides, scores.sigmoid()], 1)


def detector_tail(full):
    """It keeps the best cells that pass a threshold, so its outputs' shapes depend on the image."""

    def forward(m, x):
        cells = m.body(x)[0].flatten(1).t()
        scores, best = cells[:, 4].sigmoid().topk(12)
        kept = scores > scores.mean()
        return cells[best, :4][kept].exp(), scores[kept], best[kept]

    return Wired(forward, body=nn.Sequential(conv(3, 16, 3, 2), conv(16, 16, 3, 2), nn.Conv2d(16, 5, 1)))


# Each with the side of its usual image.
FAMILIES = {
    "mobilenet_v3": (mobilenet_v3, 224),
    "efficientnet": (efficientnet, 224),
    "shufflenet": (shufflenet, 224),
    "unet": (unet, 256),
    "super_resolution": (super_resolution, 128),
    "pose": (pose, 256),
    "transformer": (transformer, 224),
    "yolo": (Yolo, 640),
    "detector_tail": (detector_tail, 320),
}


def build(name, full=False):
    """With random weights, and batch norms that have seen data, so that no layer's output fades away."""
    torch.manual_seed(0)
    network = FAMILIES[name][0](full)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
        if isinstance(layer, nn.BatchNorm2d | nn.InstanceNorm2d | nn.GroupNorm | nn.LayerNorm):
            nn.init.uniform_(layer.weight, 0.5, 1.0)
            nn.init.normal_(layer.bias, 0.2, 0.2)
    with torch.no_grad():
        network(torch.randn(4, 3, 96, 96))
    return network.eval()
