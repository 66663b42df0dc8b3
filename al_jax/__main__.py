from al_jax.main import run

run()
