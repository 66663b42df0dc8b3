"""`al_jax prepare`: fetches and decodes what a run will need, ahead of the job."""

import logging

from al_jax import data
from al_jax.commands import Call
from al_jax.commands.recipe import requested_config
from al_jax.config import Data
from al_jax.errors import UserError
from al_jax.models import weights

log = logging.getLogger(__name__)


def main(call: Call) -> None:
    config = requested_config(call)
    source = config.data.source
    data.download(source)
    if config.is_frozen and not source.startswith("tfds:"):
        # The images need no labels, and are embedded by the job, which may have an accelerator.
        items = data.open_catalogue(source)
        summary = f"{len(items)} {'embeddings' if items.source.is_embedded else 'images'}"
    else:
        dataset = data.load(Data(source) if config.is_frozen else config.data)
        summary = (
            f"{len(dataset.pool)} pool and {len(dataset.test)} test images of "
            f"{'×'.join(map(str, dataset.pool.shape[1:]))}, in {len(dataset.classes)} classes"
        )
    print(f"{source}: {summary}", flush=True)
    for name in filter(None, (config.weights, config.pretrain.weights)):
        try:
            print(f"{name}: {weights.locate(name)}")
        except UserError as error:
            # A TFDS set is often prepared for a config that is named only later.
            if call.config or not source.startswith("tfds:"):
                raise
            log.warning("The default config's weights are missing. %s", error)
