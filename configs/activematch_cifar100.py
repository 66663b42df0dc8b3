"""Yuan et al., Table 2: CIFAR-100.

    al_jax run --config=activematch_cifar100:LABELS[,ROW] --workdir=runs/activematch_cifar100

ROW is one of `papers.ACTIVEMATCH_ROWS`. The argument `all` is the fully supervised row.
"""

from al_jax.configs.papers import activematch_cifar

from al_jax.config import Config, Data, MixMatch

# Labels: initial labels, steps between queries, warm-up epochs.
SCHEDULES = {"500": (100, 4, 15), "1000": (200, 4, 15), "2000": (400, 4, 15)}
# Accuracy in percent by row and labels, as the mean of three seeds.
PUBLISHED = {
    "activematch": {500: "40.26", 1000: "52.20", 2000: "60.33"},
    "fixmatch": {500: "36.62", 1000: "47.64", 2000: "56.12"},
    "mixmatch": {500: "18.67", 1000: "32.64", 2000: "48.08"},
    "all": {50_000: "80.27"},
}


def get_config(argument: str = "2000") -> Config:
    config = Config(
        data=Data(source="tfds:cifar100"),
        pixel_mean=(0.5071, 0.4865, 0.4409),
        pixel_std=(0.2673, 0.2564, 0.2762),
        mixmatch=MixMatch(unlabelled_weight=150.0),
    )
    return activematch_cifar(config, argument, SCHEDULES)
