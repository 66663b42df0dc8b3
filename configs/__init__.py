"""The bundled configs. They install as `al_jax.configs`."""
