"""The train step, for any objective: draw a batch, augment it and update, all on the device."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import lax

from al_jax.learners.network import balance
from al_jax.learners.network.feed import Feed
from al_jax.learners.network.shuffle import batch_rows
from al_jax.learners.network.state import LabelledSet, TrainState
from al_jax.models.network import Forward, Network, Variables
from al_jax.objectives.base import Batch, Labelled, Objective, Outcome


@dataclasses.dataclass(frozen=True)
class TrainStep:
    network: Network
    objective: Objective
    optimizer: optax.GradientTransformation
    feed: Feed
    pool_size: int

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("loss", *self.objective.metrics)

    def compile(self, looped: bool) -> Callable:
        """A function (state, totals, labelled, fetched, count) → (state, totals).

        It runs `count` steps if `looped`, or else one, and adds their `metrics` to `totals`.
        """

        def advance(
            state: TrainState,
            totals: jax.Array,
            labelled: LabelledSet,
            fetched: jax.Array,
            count: jax.Array,
        ) -> tuple[TrainState, jax.Array]:
            def once(_: int, carry: tuple[TrainState, jax.Array]) -> tuple[TrainState, jax.Array]:
                state, metrics = self(carry[0], labelled, fetched)
                return state, carry[1] + metrics

            start = (state, totals)
            return lax.fori_loop(0, count, once, start) if looped else once(0, start)

        sharded = (False, False, False, self.feed.sharded, False)
        return self.objective.devices.compile(advance, sharded, donate=(0, 1))

    def __call__(
        self, state: TrainState, labelled: LabelledSet, fetched: jax.Array
    ) -> tuple[TrainState, jax.Array]:
        objective, devices = self.objective, self.objective.devices
        key = jax.random.fold_in(jax.random.key(state.seeds[0]), state.step)
        batch_key, dropout_key = jax.random.split(key)
        rows = _rows(state, state.seeds[1], objective.unlabelled_size, jnp.uint32(self.pool_size))
        unlabelled = self.feed.unpack(fetched, state.step, rows)
        batch = Batch(
            self._labelled_batches(state, labelled),
            unlabelled,
            state.step,
            batch_key,
            self._class_weights(state, labelled),
        )

        def loss(params: Variables) -> tuple[jax.Array, tuple[Outcome, Variables]]:
            variables = {**state.variables, "params": params}
            forward = Forward(self.network, variables, devices.keys(dropout_key, 1)[0])
            outcome = objective.loss(forward, batch, state.objective)
            return outcome.loss, (outcome, forward.variables)

        params = state.variables["params"]
        gradient, (outcome, variables) = jax.grad(loss, has_aux=True)(params)
        metrics = jnp.stack([outcome.loss, *(outcome.metrics[name] for name in objective.metrics)])
        # Our batch norm's statistics already agree; those in a user's model may not.
        variables = {name: value for name, value in variables.items() if name != "params"}
        gradient, metrics, variables = devices.mean((gradient, metrics, variables))
        updates, optimizer = self.optimizer.update(gradient, state.optimizer, params)
        params = optax.apply_updates(params, updates)

        recent, pseudo_labels, shares = state.recent, state.pseudo_labels, state.predicted_shares
        if outcome.guesses is not None:
            labels = jnp.where(outcome.trusted, batch.aligned(outcome.guesses).argmax(axis=1), -1)
            guesses, labels = devices.gather((outcome.guesses, labels))
            recent = _record(recent, state.step, rows, guesses)
            pseudo_labels = _record(pseudo_labels, state.step, rows, labels)
            if shares is not None:
                shares = balance.updated_shares(shares, guesses.mean(axis=0))
        rate = 1 - objective.config.ema_decay
        return TrainState(
            step=state.step + 1,
            seeds=state.seeds,
            variables={**variables, "params": params},
            averaged_params=optax.incremental_update(params, state.averaged_params, rate),
            optimizer=optimizer,
            objective=outcome.state,
            recent=recent,
            pseudo_labels=pseudo_labels,
            predicted_shares=shares,
        ), metrics

    def _labelled_batches(self, state: TrainState, labelled: LabelledSet) -> tuple[Labelled, ...]:
        config, batches = self.objective.config, []
        for draw in range(self.objective.labelled_draws):
            seed = state.seeds[2] + draw
            if config.balance.batches:
                rows = balance.balanced_rows(labelled, seed, state.step, config.batch_size)
            else:
                rows = _rows(state, seed, config.batch_size, labelled.size)
            rows = self.objective.devices.own(rows)
            batches.append(Labelled(labelled.images[rows], labelled.labels[rows]))
        return tuple(batches)

    def _class_weights(self, state: TrainState, labelled: LabelledSet) -> jax.Array | None:
        strength = self.objective.config.balance.alignment
        if state.predicted_shares is None or not strength:
            return None
        return balance.class_weights(labelled, state.predicted_shares, strength)


def _record(ring: Any, step: jax.Array, *values: jax.Array) -> Any:
    """`ring` with this step's `values` in place of the oldest."""
    if ring is None:
        return None
    slot = step % len(ring.rows)
    return type(ring)(*(old.at[slot].set(new) for old, new in zip(ring, values, strict=True)))


def _rows(state: TrainState, seed: jax.Array, size: int, count: jax.Array) -> jax.Array:
    rows = batch_rows(seed, state.step.astype(jnp.uint32)[None], size, count)[0]
    # Fused into a gather, the shuffle would be computed again for every pixel.
    return lax.optimization_barrier(rows)
