"""Yuan et al., Tables 1 and 3: CIFAR-10.

    al_jax run --config=activematch_cifar10:LABELS[,ROW] --workdir=runs/activematch_cifar10

ROW is one of `papers.ACTIVEMATCH_ROWS`. The argument `all` is the fully supervised row.
"""

from al_jax.configs.papers import activematch_cifar

from al_jax.config import Config, Data

# Labels: initial labels, steps between queries, warm-up epochs.
SCHEDULES = {"50": (10, 128, 5), "100": (20, 64, 15), "200": (40, 32, 15)}
# Accuracy in percent by row and labels, as the mean of three seeds.
PUBLISHED = {
    "activematch": {50: "78.25", 100: "89.24", 200: "92.20"},
    "fixmatch": {50: "75.16", 100: "88.99", 200: "91.39"},
    "mixmatch": {50: "57.36", 100: "71.82", 200: "86.76"},
    "no_active_learning": {100: "87.76", 200: "89.91"},
    "no_supervised_contrast": {100: "87.34", 200: "88.89"},
    "all": {50_000: "96.23"},
}


def get_config(argument: str = "200") -> Config:
    config = Config(
        data=Data(source="tfds:cifar10"),
        pixel_mean=(0.4914, 0.4822, 0.4465),
        pixel_std=(0.2470, 0.2435, 0.2616),
    )
    return activematch_cifar(config, argument, SCHEDULES)
