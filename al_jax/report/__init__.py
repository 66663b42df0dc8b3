"""`al_jax report`: tables and figures that compare experiments."""
