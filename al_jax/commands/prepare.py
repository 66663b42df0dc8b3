"""`al_jax prepare`: fetches and decodes what a run will need, ahead of the job."""

from al_jax import data
from al_jax.commands import Call
from al_jax.commands.recipe import requested_config
from al_jax.models import weights


def main(call: Call) -> None:
    config = requested_config(call)
    source = config.data.source
    data.download(source)
    if config.is_frozen:
        # The images need no labels, and are embedded by the job, which may have an accelerator.
        items = data.open_catalogue(source)
        summary = f"{len(items)} {'embeddings' if items.source.is_embedded else 'images'}"
    else:
        dataset = data.load(config.data)
        summary = (
            f"{len(dataset.pool)} pool and {len(dataset.test)} test images of "
            f"{'×'.join(map(str, dataset.pool.shape[1:]))}, in {len(dataset.classes)} classes"
        )
    print(f"{source}: {summary}", flush=True)
    for name in filter(None, (config.weights, config.pretrain.weights)):
        print(f"{name}: {weights.locate(name)}")
