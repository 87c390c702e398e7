"""One hidden layer over a trip's measures. It adds up many weak signs, which trees do poorly."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from veilway.arrays import Floats, Ints

_HIDDEN = 48
_STEPS = 1500  # about; a small training set gets more epochs
_BATCH = 512
_MOST_EPOCHS = 40


@dataclass(frozen=True, eq=False)
class Perceptron:
    scaling: Floats  # for each measure: its usual size, and the mean and spread once squashed
    hidden: Floats
    hidden_bias: Floats
    output: Floats
    output_bias: Floats

    @classmethod
    def fit(cls, inputs: Floats, kinds: Ints, weights: Floats, *, seed: int) -> Self:
        from sklearn.neural_network import MLPClassifier

        scaling = scaling_of(inputs)
        batch = min(_BATCH, len(kinds) // 10)
        epochs = min(1 + _STEPS * batch // len(kinds), _MOST_EPOCHS)
        network = MLPClassifier((_HIDDEN,), alpha=0.1, batch_size=batch, learning_rate_init=3e-3, random_state=seed)
        scaled, rng = standardised(inputs, scaling), np.random.default_rng(seed)
        passes = []
        for _ in range(epochs):
            order = rng.permutation(len(kinds))
            network.partial_fit(scaled[order], kinds[order], weights[order], classes=np.unique(kinds))
            passes.append(
                [array.copy() for layer in zip(network.coefs_, network.intercepts_, strict=True) for array in layer]
            )
        # Polyak averaging: the last epoch's weights alone lean towards whichever kind its last batches held.
        return cls(scaling, *(np.mean(arrays, axis=0) for arrays in zip(*passes[epochs // 3 :], strict=True)))

    def log_odds(self, inputs: Floats) -> Floats:
        hidden = np.maximum(standardised(inputs.astype(np.float64), self.scaling) @ self.hidden + self.hidden_bias, 0)
        logits = hidden @ self.output + self.output_bias
        return np.asarray(logits[:, 1:] - logits[:, :1])


def scaling_of(inputs: Floats) -> Floats:
    size = np.abs(inputs).mean(axis=0) / 2 + 1e-3
    squashed = np.arcsinh(inputs / size)
    return np.stack([size, squashed.mean(axis=0), squashed.std(axis=0) + 1e-2])


def standardised(inputs: Floats, scaling: Floats) -> Floats:
    """A model that was trained before later features were added reads only the first ones."""
    size, mean, spread = scaling
    return np.asarray(np.clip((np.arcsinh(inputs[:, : len(size)] / size) - mean) / spread, -5, 5))
