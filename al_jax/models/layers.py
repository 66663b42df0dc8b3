"""Convolution and batch norm, with hand-written gradients where XLA's own are slow."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from al_jax.models import winograd
from al_jax.parallel import Devices

# Builds a batch-norm layer: `norm(name=...)(x, train)`.
Norm = Callable[..., nn.Module]
# Patches are multiplied in chunks of about this many values, which stay in a CPU's cache.
PATCH_CHUNK = 600_000


class Conv(nn.Module):
    """A square convolution, padded as in PyTorch. Batch norm makes a bias redundant."""

    features: int
    size: int = 3
    stride: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        initialise = nn.initializers.variance_scaling(2.0, "fan_out", "normal")
        shape = (self.size, self.size, x.shape[-1], self.features)
        return convolve(x, self.param("kernel", initialise, shape).astype(x.dtype), self.stride)


def _stock_convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    padding = [(len(kernel) // 2,) * 2] * 2
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    stock = functools.partial(_stock_convolve, stride=stride)
    if stride == 1 and winograd.suits(x, kernel):
        return lax.platform_dependent(x, kernel, cpu=winograd.convolve, default=stock)
    return stock(x, kernel)


def _convolve_forward(x: jax.Array, kernel: jax.Array, stride: int) -> tuple[jax.Array, Any]:
    return _convolve(x, kernel, stride), (x, kernel)


def _convolve_backward(stride: int, saved: Any, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = saved

    def stock() -> tuple[jax.Array, jax.Array]:
        return jax.vjp(lambda x, kernel: _stock_convolve(x, kernel, stride), x, kernel)[1](gradient)

    def on_cpu() -> tuple[jax.Array, jax.Array]:
        if stride == 1 and winograd.suits(x, kernel):
            return winograd.gradients(x, kernel, gradient)
        by_input, by_kernel = _gradients_from_patches(x, kernel, gradient, stride)
        return stock()[0] if stride == 1 else by_input, by_kernel

    return lax.platform_dependent(cpu=on_cpu, default=stock)


def _gradients_from_patches(
    x: jax.Array, kernel: jax.Array, gradient: jax.Array, stride: int
) -> tuple[jax.Array, jax.Array]:
    """Differentiates patches·kernel a few images at a time: up to 7 times XLA's speed on a CPU."""
    count, height, width, features = gradient.shape
    size, margin, matrix = len(kernel), len(kernel) // 2, kernel.reshape(-1, features)
    limit = max(1, PATCH_CHUNK // (height * width * len(matrix)))
    chunk = max(n for n in range(1, min(limit, count) + 1) if count % n == 0)

    def patches(images: jax.Array) -> jax.Array:
        padded = jnp.pad(images, ((0, 0), (margin, margin), (margin, margin), (0, 0)))
        taps = [
            padded[:, y : y + height * stride : stride, x : x + width * stride : stride]
            for y in range(size)
            for x in range(size)
        ]
        return jnp.concatenate(taps, axis=-1).reshape(-1, len(matrix))

    def add(total: jax.Array, part: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        rows, scatter = jax.vjp(patches, part[0])
        by_output = part[1].reshape(-1, features)
        return total + rows.T @ by_output, scatter(by_output @ matrix.T)[0]

    parts = tuple(array.reshape(-1, chunk, *array.shape[1:]) for array in (x, gradient))
    by_kernel, by_input = lax.scan(add, jnp.zeros(matrix.shape, jnp.float32), parts)
    return by_input.reshape(x.shape), by_kernel.reshape(kernel.shape).astype(x.dtype)


convolve = jax.custom_vjp(_convolve, nondiff_argnums=(2,))
convolve.defvjp(_convolve_forward, _convolve_backward)


class BatchNorm(nn.Module):
    """Batch norm over the global batch. Statistics are float32 whatever the input."""

    momentum: float
    devices: Devices
    epsilon: float = 1e-5

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        shape = x.shape[-1:]
        scale = self.param("scale", nn.initializers.ones, shape)
        bias = self.param("bias", nn.initializers.zeros, shape)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape)
        if not train:
            gain = scale * lax.rsqrt(running_var.value + self.epsilon)
            return ((x - running_mean.value) * gain + bias).astype(x.dtype)

        wide = lax.stop_gradient(x).astype(jnp.float32)
        mean, square = self.devices.mean((_per_channel(wide), _per_channel(wide * wide)))
        variance = jnp.maximum(square - mean * mean, 0)
        if not self.is_initializing():
            running_mean.value += (1 - self.momentum) * (mean - running_mean.value)
            running_var.value += (1 - self.momentum) * (variance - running_var.value)
        return _normalise(self.devices, x, mean, lax.rsqrt(variance + self.epsilon), scale, bias)


def _per_channel(x: jax.Array) -> jax.Array:
    return x.reshape(-1, x.shape[-1]).mean(axis=0)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _normalise(
    devices: Devices,
    x: jax.Array,
    mean: jax.Array,
    inverse_std: jax.Array,
    scale: jax.Array,
    bias: jax.Array,
) -> jax.Array:
    """The gradient by `x` includes its effect on `mean` and `inverse_std`."""
    return ((x - mean) * (inverse_std * scale) + bias).astype(x.dtype)


def _normalise_forward(devices: Devices, *arguments: jax.Array) -> tuple[jax.Array, Any]:
    return _normalise(devices, *arguments), arguments[:-1]


def _normalise_backward(devices: Devices, saved: Any, gradient: jax.Array) -> tuple[Any, ...]:
    x, mean, inverse_std, scale = saved
    standard, gradient = (x - mean) * inverse_std, gradient.astype(jnp.float32)
    by_scale, by_bias = _per_channel(gradient * standard), _per_channel(gradient)
    slope, offset = devices.mean((by_scale, by_bias))
    by_input = (gradient - offset - standard * slope) * (scale * inverse_std)
    count = x.size // x.shape[-1]
    return by_input.astype(x.dtype), None, None, by_scale * count, by_bias * count


_normalise.defvjp(_normalise_forward, _normalise_backward)


def global_pool(x: jax.Array) -> jax.Array:
    return x.mean(axis=(1, 2), dtype=jnp.float32)


def max_pool(x: jax.Array) -> jax.Array:
    return nn.max_pool(x, (3, 3), (2, 2), padding=((1, 1), (1, 1)))
