"""Everything that changes during training, as one pytree of arrays."""

from typing import Any, NamedTuple

import jax
from flax import struct

from al_jax.models.network import Variables


class Recent(NamedTuple):
    """A ring of the last W steps' guesses, which queries inside training read."""

    rows: jax.Array  # int32 [W, U]; -1 before the first guess.
    probabilities: jax.Array  # [W, U, C]


class PseudoLabels(NamedTuple):
    """A ring of the last W steps' pseudo-labels, for evaluation to grade."""

    rows: jax.Array  # int32 [W, U]; -1 before the first guess.
    labels: jax.Array  # int32 [W, U]; -1 where the guess was not trusted.


@struct.dataclass
class TrainState:
    step: jax.Array
    seeds: jax.Array  # uint32 [3]: for the objective, the unlabelled and the labelled batches.
    variables: Variables
    averaged_params: Any
    optimizer: Any
    objective: Any
    recent: Recent | None
    pseudo_labels: PseudoLabels | None
    # Under distribution alignment, the running mean of the guesses: [C].
    predicted_shares: jax.Array | None

    @property
    def evaluation_variables(self) -> Variables:
        """The averaged parameters, with the live batch statistics."""
        return {**self.variables, "params": self.averaged_params}


class LabelledSet(NamedTuple):
    """Padded to a fixed length, so that new labels cause no recompilation."""

    images: jax.Array
    labels: jax.Array
    size: jax.Array
    class_counts: jax.Array  # uint32 [C]
    rows_by_class: jax.Array  # The rows of class 0, then those of class 1, and so on.
