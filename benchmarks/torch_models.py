"""The papers' networks in PyTorch."""

import torch
from torch import nn
from torch.nn import functional as F


def conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)


class WideBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        # In the order in which Flax numbers ours, so that agreement.py can pair them.
        self.bn2, self.conv2 = nn.BatchNorm2d(outputs), conv(outputs, outputs, 3)
        self.bn1, self.conv1 = nn.BatchNorm2d(inputs), conv(inputs, outputs, 3, stride)
        self.shortcut = conv(inputs, outputs, 1, stride) if inputs != outputs else nn.Identity()
        self.first = inputs == 16

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        activated = F.leaky_relu(self.bn1(x), 0.1, inplace=True)
        y = self.conv2(F.leaky_relu(self.bn2(self.conv1(activated)), 0.1, inplace=True))
        return y + self.shortcut(activated if self.first else x)


def wide_resnet() -> nn.Module:
    widths = [16, *[32] * 4, *[64] * 4, *[128] * 4]
    blocks = [WideBlock(*widths[n : n + 2], 2 if n in (4, 8) else 1) for n in range(12)]
    ending = [nn.BatchNorm2d(128), nn.LeakyReLU(0.1, True), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(conv(3, 16, 3), *blocks, *ending)


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        first = [conv(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs), nn.ReLU(True)]
        self.body = nn.Sequential(*first, conv(outputs, outputs, 3), nn.BatchNorm2d(outputs))
        shortcut = [conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)]
        self.shortcut = nn.Sequential(*shortcut) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.relu(self.body(x) + self.shortcut(x), inplace=True)


def small_resnet18() -> nn.Module:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = [conv(3, 64, 3), nn.BatchNorm2d(64), nn.ReLU(True)]
    blocks = [BasicBlock(*widths[n : n + 2]) for n in range(8)]
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten())
