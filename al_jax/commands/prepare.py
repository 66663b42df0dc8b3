"""`al_jax prepare`: fetches and decodes what a run will need, ahead of the job."""

import dataclasses

from al_jax import data
from al_jax.commands import Call
from al_jax.commands.recipe import requested_config
from al_jax.models import weights


def main(call: Call) -> None:
    if call.config is None and call.data is not None:
        call = dataclasses.replace(call, config="small_images")
    config = requested_config(call)
    for name in filter(None, (config.weights, config.pretrain.weights)):
        print(f"{name}: {weights.locate(name)}")
    data.download(config.data.source)
    dataset = data.load(config.data)
    print(
        f"{config.data.source}: {len(dataset.pool)} pool and {len(dataset.test)} test images of "
        f"{'×'.join(map(str, dataset.pool.shape[1:]))}, in {len(dataset.classes)} classes"
    )
