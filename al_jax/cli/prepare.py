"""`al_jax prepare`: fetches and decodes what a run will need, ahead of the job."""

import logging

from al_jax import data
from al_jax.cli import Arguments, overrides
from al_jax.config import Data
from al_jax.engine.recipe import resolved_config
from al_jax.errors import UserError
from al_jax.learners import learner_type
from al_jax.models import text, weights

log = logging.getLogger(__name__)


def main(arguments: Arguments) -> None:
    config = resolved_config(overrides.request(arguments))
    source, encoder = config.data.source, learner_type(config).encoder(config)
    data.download(source)
    if encoder and not source.startswith("tfds:"):
        # The images need no labels, and are embedded by the job, which may have an accelerator.
        items = data.open_catalogue(source, settings=config.data)
        summary = f"{len(items)} {'embeddings' if items.source.is_embedded else 'images'}"
    else:
        dataset = data.load(Data(source) if encoder else config.data)
        summary = (
            f"{len(dataset.pool)} pool and {len(dataset.test)} test images of "
            f"{'×'.join(map(str, dataset.pool.shape[1:]))}, in {len(dataset.classes)} classes"
        )
    print(f"{source}: {summary}", flush=True)
    if arguments.classes and config.text.weights:
        for file in (weights.FILE_NAME, text.TOKENIZER):
            print(f"{config.text.weights}: {weights.locate(config.text.weights, file)}")
    for name in filter(None, (config.weights, config.pretrain.weights)):
        try:
            print(f"{name}: {weights.locate(name)}")
        except UserError as error:
            # A TFDS set is often prepared for a config that is named only later.
            if arguments.config or not source.startswith("tfds:"):
                raise
            log.warning("The default config's weights are missing. %s", error)
