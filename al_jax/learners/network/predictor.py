"""A trained network's weights, ready to classify."""

import numpy as np

from al_jax.config import Config
from al_jax.data.images import Images
from al_jax.learners.network.inference import Scorer
from al_jax.models import build_network
from al_jax.objectives import heads, phases
from al_jax.parallel import Devices
from al_jax.utils.progress import progress_bar


class NetworkPredictor:
    def __init__(self, config: Config, classes: int, weights: dict, devices: Devices) -> None:
        network = build_network(config, heads(phases(config, classes, devices)), devices)
        self._scorer, self._weights = Scorer(network, config, devices), devices.replicate(weights)

    def probabilities(self, inputs: Images) -> np.ndarray:
        return self._outputs(inputs, "probabilities")["probabilities"]

    def features(self, inputs: Images) -> np.ndarray:
        return self._outputs(inputs, "embeddings")["embeddings"]

    def probabilities_and_features(self, inputs: Images) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._outputs(inputs, "probabilities", "embeddings")
        return outputs["probabilities"], outputs["embeddings"]

    def _outputs(self, inputs: Images, *names: str) -> dict[str, np.ndarray]:
        with progress_bar("Classifying", len(inputs), "image", delay=2) as bar:
            return self._scorer.score(self._weights, inputs, frozenset(names), 0, bar.update, True)
