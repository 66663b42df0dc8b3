"""The published recipes written for speed in PyTorch: the peer of benchmarks/ours.py.

Channels-last, bfloat16 on a GPU, fused optimisers, uint8 batches from loader workers, and none of
the wasted work of the released code, such as ActiveMatch's unused unlabelled contrastive views.
"""

import itertools
import os
from collections.abc import Callable, Iterator

import numpy as np
import torch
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


def training(method: str, pool: np.ndarray, compiled: bool) -> Callable[[int], None]:
    backbone, width = (small_resnet18(), 512) if method == "activematch" else (wide_resnet(), 128)
    network = _network(backbone, compiled)
    classify = nn.Linear(width, 10, device=DEVICE)
    project = nn.Sequential(nn.Linear(width, 512), nn.ReLU(), nn.Linear(512, 128)).to(DEVICE)
    params = [*backbone.parameters(), *classify.parameters(), *project.parameters()]
    averaged = [param.detach().clone() for param in params]
    optimizer = (
        torch.optim.AdamW(params, 0.002, weight_decay=0.02, fused=True)
        if method == "mixmatch"
        else torch.optim.SGD(params, 0.03, 0.9, weight_decay=5e-4, nesterov=True, fused=True)
    )
    labels = torch.randint(10, (64,), device=DEVICE)
    beta = torch.distributions.Beta(*torch.full((2, 192), 0.75, device=DEVICE), validate_args=False)

    def mixmatch(images: torch.Tensor) -> torch.Tensor:
        with torch.no_grad():
            guesses = classify(network(images[64:])).softmax(1).view(2, 64, 10).mean(0) ** 2
            guesses = guesses / guesses.sum(1, keepdim=True)
            targets = torch.cat([F.one_hot(labels, 10), guesses, guesses])
            share, partners = beta.sample(), torch.randperm(192, device=DEVICE)
            share = torch.maximum(share, 1 - share)
            images = torch.lerp(images[partners], images, share.view(-1, 1, 1, 1))
            targets = torch.lerp(targets[partners], targets, share.view(-1, 1))
        logits = classify(network(images.contiguous(memory_format=torch.channels_last)))
        unlabelled = F.mse_loss(logits[64:].softmax(1), targets[64:])
        return F.cross_entropy(logits[:64], targets[:64]) + 75 * unlabelled

    def fixmatch(images: torch.Tensor) -> torch.Tensor:
        labelled, strong, weak = classify(network(images[:960])).split([64, 448, 448])
        confidence, pseudo_labels = weak.detach().softmax(1).max(1)
        unlabelled = F.cross_entropy(strong, pseudo_labels, reduction="none") * (confidence >= 0.95)
        return F.cross_entropy(labelled, labels) + unlabelled.mean()

    def activematch(images: torch.Tensor) -> torch.Tensor:
        views, twice = F.normalize(project(network(images[960:]))), labels.repeat(2)
        itself = torch.eye(128, dtype=torch.bool, device=DEVICE)
        positives = (twice[:, None] == twice) & ~itself
        shares = (views @ views.T / 0.07).masked_fill(itself, -1e30).softmax(1)
        return fixmatch(images) - ((shares * positives).sum(1).log() / positives.sum(1)).mean()

    loss = {"mixmatch": mixmatch, "fixmatch": fixmatch, "activematch": activematch}[method]
    batches = _batches(pool, BATCHES[method])

    def work(steps: int) -> None:
        for images in itertools.islice(batches, steps):
            optimizer.zero_grad()
            (value := loss(images)).backward()
            optimizer.step()
            with torch.no_grad():
                torch._foreach_lerp_(averaged, params, 0.001)
        value.item()

    return work


def variances(pool: np.ndarray, images_per_unit: int, compiled: bool) -> Callable[[int], None]:
    backbone, size = wide_resnet().eval(), 40 if GPU else 2
    network, classify = _network(backbone, compiled), nn.Linear(128, 10, device=DEVICE)
    batches = _batches(pool, [(size, [np.asarray, *[weak] * 50])])

    @torch.no_grad()
    def work(units: int) -> None:
        found = [
            classify(network(images)).softmax(1).view(51, size, 10).var(0).sum(1)
            for images in itertools.islice(batches, units * images_per_unit // size)
        ]
        torch.cat(found).cpu()

    return work
