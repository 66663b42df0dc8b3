"""Yuan et al., Table 2: CIFAR-100.

    al_jax run --config=activematch_cifar100:LABELS[,ROW] --workdir=runs/activematch_cifar100

ROW          The paper's accuracy at 500, 1,000 and 2,000 labels, mean of three seeds
activematch  40.26  52.20  60.33
fixmatch     36.62  47.64  56.12
mixmatch     18.67  32.64  48.08

activematch_cifar100:all is the fully supervised row, 80.27.
"""

from al_jax.config import Config, Data, MixMatch
from al_jax.papers import activematch_row

# Labels: initial labels, steps between queries, warm-up epochs.
SCHEDULES = {"500": (100, 4, 15), "1000": (200, 4, 15), "2000": (400, 4, 15)}


def get_config(argument: str = "2000") -> Config:
    config = Config(
        data=Data(source="tfds:cifar100"),
        pixel_mean=(0.5071, 0.4865, 0.4409),
        pixel_std=(0.2673, 0.2564, 0.2762),
        mixmatch=MixMatch(unlabelled_weight=150.0),
    )
    return activematch_row(config, argument, SCHEDULES)
