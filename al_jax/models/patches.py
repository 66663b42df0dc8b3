"""Sums up a vision transformer's middle tokens in a few kilobytes, with no look at other images."""

import jax
import jax.numpy as jnp
import numpy as np

# Raise this when the summary changes, so that older caches are not used.
VERSION = 1
# The odd patches are this share of an image's. The ridge is in mean eigenvalues.
ODD_SHARE, ODD_RIDGE = 0.05, 4
# An image has as many regions as fit in this space, at a byte a value.
REGION_BYTES, MOST_REGIONS = 8192, 24
LLOYD_STEPS = 2


def record_type(width: int, patches: int) -> np.dtype:
    """What is kept of an image: its embedding, and what `summarise` gives."""
    regions = _region_count(width, patches)
    return np.dtype(
        [
            ("embedding", "<f4", (width,)),
            ("middle", "<f2", (width,)),
            ("texture", "<f2", (width,)),
            ("odd", "<f2", (width,)),
            ("regions", "i1", (regions, width)),
            ("region_scales", "<f2", (regions,)),
            ("region_of_patch", "u1", (patches,)),
        ]
    )


def is_summary(dtype: np.dtype) -> bool:
    """Whether it has the fields of a record, less the embedding."""
    return dtype.names == (record_type(1, 1).names or ())[1:]


def summarise(tokens: jax.Array) -> dict[str, jax.Array]:
    """Of one image's tokens [1 + patches, width], the class token first."""
    patches = _unit(tokens[1:].astype(jnp.float32))
    centres, region_of_patch = _regions(patches)
    scales = jnp.maximum(jnp.abs(centres).max(axis=1) / 127, 1e-4)
    return {
        "middle": tokens[0].astype(jnp.float32),
        "texture": patches.mean(axis=0),
        "odd": _odd(patches),
        "regions": jnp.round(centres / scales[:, None]).astype(jnp.int8),
        "region_scales": scales,
        "region_of_patch": region_of_patch,
    }


def regions_of(records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each region's mean token [N, R, width], and its share of the image [N, R]."""
    centres = records["regions"] * records["region_scales"][..., None].astype(np.float64)
    members = records["region_of_patch"][:, None] == np.arange(centres.shape[1])[:, None]
    return centres, members.mean(axis=2)


def _odd(patches: jax.Array) -> jax.Array:
    """The mean of the patches that a ridge regression on the image's others explains worst."""
    centred = patches - patches.mean(axis=0)
    gram, identity = centred @ centred.T, jnp.eye(len(patches))
    factor = jnp.linalg.cholesky(gram + (ODD_RIDGE * jnp.diag(gram).mean() + 1e-6) * identity)
    # The diagonal of the inverse is one over each patch's residual variance.
    precisions = jnp.square(jax.scipy.linalg.solve_triangular(factor, identity, lower=True)).sum(0)
    _, oddest = jax.lax.top_k(-precisions, max(1, round(ODD_SHARE * len(patches))))
    return patches[oddest].mean(axis=0)


def _regions(patches: jax.Array) -> tuple[jax.Array, jax.Array]:
    """k-means from a farthest-first start, which gives a small blemish a region of its own."""
    count, cosines = _region_count(patches.shape[1], len(patches)), patches @ patches.T

    def farthest(nearest: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        return jnp.maximum(nearest, cosines[nearest.argmin()]), nearest.argmin()

    _, seeds = jax.lax.scan(farthest, patches @ _unit(patches.mean(axis=0)), length=count)
    centres = patches[seeds]
    for _ in range(LLOYD_STEPS):
        region_of_patch = (patches @ _unit(centres).T).argmax(axis=1)
        members = jax.nn.one_hot(region_of_patch, count, axis=0)
        centres = members @ patches / jnp.maximum(members.sum(axis=1, keepdims=True), 1)
    return centres, region_of_patch


def _region_count(width: int, patches: int) -> int:
    return min(REGION_BYTES // width, MOST_REGIONS, patches)


def _unit(vectors: jax.Array) -> jax.Array:
    return vectors / jnp.maximum(jnp.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
