"""The published recipes written for speed in PyTorch: the peer of benchmarks/ours.py.

Channels-last, bfloat16 on a GPU, fused optimisers, uint8 batches from loader workers, and none of
the wasted work of the released code, such as ActiveMatch's unused unlabelled contrastive views.
"""

import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F

from benchmarks.pillow_views import contrastive, strong, weak
from benchmarks.torch_models import small_resnet18, wide_resnet

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
# Each step's groups of images: how many, and the views of them.
BATCHES: dict[str, list[tuple[int, list[Callable]]]] = {
    "mixmatch": [(64, [weak]), (64, [weak, weak])],
    "fixmatch": [(64, [weak]), (448, [strong, weak])],
    "activematch": [(64, [weak]), (448, [strong, weak]), (64, [contrastive, contrastive])],
}


class Batches(torch.utils.data.IterableDataset):
    def __init__(self, pool: np.ndarray, groups: list[tuple[int, list[Callable]]]) -> None:
        self.pool, self.groups = pool, groups

    def __iter__(self) -> Iterator[np.ndarray]:
        rng = np.random.default_rng()
        while True:
            drawn = [(rng.choice(self.pool, size), views) for size, views in self.groups]
            yield np.stack([view(x) for images, views in drawn for view in views for x in images])


def _batches(pool: np.ndarray, groups: list[tuple[int, list[Callable]]]) -> Iterator[torch.Tensor]:
    loader = torch.utils.data.DataLoader(
        Batches(pool, groups),
        batch_size=None,
        num_workers=max(1, len(os.sched_getaffinity(0)) - 2),
        pin_memory=GPU,
        multiprocessing_context="fork",
    )
    for batch in loader:
        yield batch.to(DEVICE, non_blocking=True).permute(0, 3, 1, 2) / 127.5 - 1


def _network(backbone: nn.Module, compiled: bool) -> Callable:
    torch.backends.cudnn.benchmark = True
    backbone.to(DEVICE, memory_format=torch.channels_last)
    mixed = torch.autocast(DEVICE, torch.bfloat16, enabled=GPU)
    forward = torch.compile(backbone, dynamic=False) if compiled else backbone
    return mixed(lambda images: forward(images).float())


class Recipe:
    """A network with its heads, and each method's loss on a batch of views."""

    def __init__(self, method: str, compiled: bool) -> None:
        is_resnet = method == "activematch"
        self.backbone, width = (small_resnet18(), 512) if is_resnet else (wide_resnet(), 128)
        self.network = _network(self.backbone, compiled)
        self.classify = nn.Linear(width, 10, device=DEVICE)
        self.project = nn.Sequential(nn.Linear(width, 512), nn.ReLU(), nn.Linear(512, 128)).to(
            DEVICE
        )
        self.params = [
            p for m in (self.backbone, self.classify, self.project) for p in m.parameters()
        ]
        self._beta = torch.distributions.Beta(*torch.full((2,), 0.75, device=DEVICE), False)

    def mixing(self, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        share = self._beta.sample((count,))
        return torch.maximum(share, 1 - share), torch.randperm(count, device=DEVICE)

    def mixmatch(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        size = len(labels)
        with torch.no_grad():
            guesses = self.classify(self.network(images[size:])).softmax(1)
            guesses = guesses.view(2, size, 10).mean(0) ** 2
            guesses = guesses / guesses.sum(1, keepdim=True)
            targets = torch.cat([F.one_hot(labels, 10), guesses, guesses])
            share, partners = self.mixing(3 * size)
            images = torch.lerp(images[partners], images, share.view(-1, 1, 1, 1))
            targets = torch.lerp(targets[partners], targets, share.view(-1, 1))
        logits = self.classify(self.network(images.contiguous(memory_format=torch.channels_last)))
        unlabelled = F.mse_loss(logits[size:].softmax(1), targets[size:])
        return F.cross_entropy(logits[:size], targets[:size]) + 75 * unlabelled

    def fixmatch(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        size = len(labels)
        logits = self.classify(self.network(images[: 15 * size]))
        labelled, strong, weak = logits.split([size, 7 * size, 7 * size])
        confidence, pseudo_labels = weak.detach().softmax(1).max(1)
        unlabelled = F.cross_entropy(strong, pseudo_labels, reduction="none") * (confidence >= 0.95)
        return F.cross_entropy(labelled, labels) + unlabelled.mean()

    def activematch(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        views = F.normalize(self.project(self.network(images[15 * len(labels) :])))
        twice, itself = labels.repeat(2), torch.eye(len(views), dtype=torch.bool, device=DEVICE)
        positives = (twice[:, None] == twice) & ~itself
        shares = (views @ views.T / 0.07).masked_fill(itself, -1e30).softmax(1)
        contrast = -((shares * positives).sum(1).log() / positives.sum(1)).mean()
        return self.fixmatch(images, labels) + contrast

    @torch.no_grad()
    def variances(self, images: torch.Tensor, views: int) -> torch.Tensor:
        return self.classify(self.network(images)).softmax(1).view(views, -1, 10).var(0).sum(1)


def training(method: str, pool: np.ndarray, compiled: bool) -> Callable[[int], None]:
    recipe, labels = Recipe(method, compiled), torch.randint(10, (64,), device=DEVICE)
    params, loss = recipe.params, getattr(recipe, method)
    averaged = [param.detach().clone() for param in params]
    optimizer = (
        torch.optim.AdamW(params, 0.002, weight_decay=0.02, fused=True)
        if method == "mixmatch"
        else torch.optim.SGD(params, 0.03, 0.9, weight_decay=5e-4, nesterov=True, fused=True)
    )
    batches = _batches(pool, BATCHES[method])

    def work(steps: int) -> None:
        for images in itertools.islice(batches, steps):
            optimizer.zero_grad()
            (value := loss(images, labels)).backward()
            optimizer.step()
            with torch.no_grad():
                torch._foreach_lerp_(averaged, params, 0.001)
        value.item()

    return work


def variances(pool: np.ndarray, images_per_unit: int, compiled: bool) -> Callable[[int], None]:
    recipe, size = Recipe("mixmatch", compiled), 40 if GPU else 2
    recipe.backbone.eval()
    batches = _batches(pool, [(size, [np.asarray, *[weak] * 50])])

    def work(units: int) -> None:
        some = itertools.islice(batches, units * images_per_unit // size)
        torch.cat([recipe.variances(images, 51) for images in some]).cpu()

    return work


class Photos(torch.utils.data.Dataset):
    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> np.ndarray:
        """The pixels that al_jax sees. `transformers`' own processor decodes at full size."""
        with Image.open(self.paths[index]) as image:
            image.draft(None, (448, 448))
            return np.array(image.convert("RGB").resize((224, 224), Image.Resampling.BICUBIC))


def embedding(folder: Path, weights: str, compiled: bool) -> Callable[[int], object]:
    from transformers import AutoModel

    model = AutoModel.from_pretrained(weights).eval().to(DEVICE, torch.bfloat16 if GPU else None)
    forward = torch.compile(model, dynamic=False) if compiled else model
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=DEVICE)
    loader = torch.utils.data.DataLoader(
        Photos(sorted(folder.iterdir())),
        batch_size=64 if GPU else 4,
        num_workers=max(1, len(os.sched_getaffinity(0)) - 2),
        persistent_workers=True,
        multiprocessing_context="fork",
    )

    @torch.no_grad()
    def embed(batch: torch.Tensor) -> torch.Tensor:
        pixels = (batch.to(DEVICE) / 255 - mean) / std
        return forward(pixels.permute(0, 3, 1, 2).to(model.dtype)).pooler_output

    return lambda units: [torch.cat([embed(batch) for batch in loader]).cpu() for _ in range(units)]
