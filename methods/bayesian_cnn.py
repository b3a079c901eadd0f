"""A CNN from scratch in Keras, its depth searched (Loey, El-Sappagh and Mirjalili, 2022)"""

import keras
from keras import layers

from harness.kerasnet import KerasNetwork
from harness.plugin import (
    Input,
    Integer,
    LogUniform,
    Method,
    PaperProtocol,
    Repeat,
    Schedule,
    Settings,
    Setup,
    Uniform,
)

BLOCKS = 5


class BayesianCNN(KerasNetwork):
    batch_size = 64
    patience = 5
    refresh_batch_norm = True
    paper = Schedule(trials=30, epochs=60)
    space = {
        "depth": Integer(1, 3, default=1),
        "learning_rate": LogUniform(1e-3, 1, default=0.042721),
        "momentum": Uniform(0.8, 0.98, default=0.84845),
        "l2": LogUniform(1e-10, 1e-2, default=5.3403e-7),
    }

    def build(self, setup: Setup) -> keras.Model:
        depth = setup.settings["depth"]
        filters = round(16 / depth**0.5)
        l2 = keras.regularizers.L2(setup.settings["l2"] / 2)  # Its gradient is then MATLAB's.
        stack = [keras.Input((setup.size, setup.size, setup.channels))]
        for block in range(BLOCKS):
            for _ in range(depth):
                stack += [
                    layers.Conv2D(
                        filters * 2**block, 3, padding="same", use_bias=False, kernel_regularizer=l2
                    ),
                    layers.BatchNormalization(epsilon=1e-5, gamma_regularizer=l2),
                    layers.ReLU(),
                ]
            stack.append(layers.MaxPooling2D(2))
        stack += [
            layers.GlobalAveragePooling2D(),
            layers.Dropout(0.6),
            layers.Dense(setup.classes, kernel_regularizer=l2),
        ]
        return keras.Sequential(stack)

    def optimizer(self, settings: Settings) -> keras.Optimizer:
        return keras.optimizers.SGD(settings["learning_rate"], settings["momentum"])

    def rate(self, step: int, steps: int) -> float:
        return 1.0 if step < steps * 2 / 3 else 0.1


SCENARIOS = (
    Repeat(
        (0.6, 0.1, 0.3),
        {"depth": 2, "learning_rate": 0.010518, "momentum": 0.83379, "l2": 1.606e-5},
    ),
    Repeat((0.7, 0.1, 0.2)),
    Repeat((0.8, 0.1, 0.1)),
)

method = Method(
    Input(224),
    BayesianCNN(name="cnn"),
    paper=PaperProtocol(
        deduplicate=True,
        per_class=3616,
        repeats=SCENARIOS,
        headline="best",
    ),
)
