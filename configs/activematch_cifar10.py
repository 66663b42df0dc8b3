"""Yuan et al., Tables 1 and 3: CIFAR-10.

    al_jax run --config=activematch_cifar10:LABELS[,ROW] --workdir=runs/activematch_cifar10

ROW                     The paper's accuracy at 50, 100 and 200 labels, mean of three seeds
activematch             78.25  89.24  92.20
fixmatch                75.16  88.99  91.39
mixmatch                57.36  71.82  86.76
no_active_learning             87.76  89.91
no_supervised_contrast         87.34  88.89

activematch_cifar10:all is the fully supervised row, 96.23.
"""

from al_jax.config import Config, Data
from al_jax.papers import activematch_row

# Labels: initial labels, steps between queries, warm-up epochs.
SCHEDULES = {"50": (10, 128, 5), "100": (20, 64, 15), "200": (40, 32, 15)}


def get_config(argument: str = "200") -> Config:
    config = Config(
        data=Data(source="tfds:cifar10"),
        pixel_mean=(0.4914, 0.4822, 0.4465),
        pixel_std=(0.2470, 0.2435, 0.2616),
    )
    return activematch_row(config, argument, SCHEDULES)
