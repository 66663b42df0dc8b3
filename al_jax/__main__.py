from al_jax.cli.main import run

run()
