"""Active learning with hidden labels as the oracle. `al_jax.run` is its interface."""
