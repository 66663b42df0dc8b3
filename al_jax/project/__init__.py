"""Active learning with a person as the oracle. `al_jax.Project` is its interface."""
