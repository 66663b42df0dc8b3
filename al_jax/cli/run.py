"""`al_jax run`: an experiment with hidden labels as the oracle."""

from al_jax import parallel
from al_jax.cli import Arguments, overrides
from al_jax.experiment.start import run

HEADER = "round  labels       step  accuracy   median"
ROW = "{round:>5}  {labels:>6}  {step:>9}  {accuracy:>8.2%}  {median_accuracy:>7.2%}"


def main(arguments: Arguments) -> None:
    rounds = run(
        arguments.config,
        arguments.workdir,
        arguments.data,
        overrides.settings(arguments.overrides),
        exclude=arguments.exclude,
        checkpoint_seconds=arguments.checkpoint_seconds,
        handle_signals=True,
    )
    if parallel.is_leader():
        print("\n".join([HEADER, *map(ROW.format_map, rounds)]))
