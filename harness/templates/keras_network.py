"""A small convolutional network in Keras"""

import keras
from keras import layers

from harness.kerasnet import KerasNetwork
from harness.plugin import Input, LogUniform, Method, Settings, Setup


class Network(KerasNetwork):
    batch_size = 32
    refresh_batch_norm = True
    space = {"learning_rate": LogUniform(1e-4, 1e-2, default=1e-3)}

    def build(self, setup: Setup) -> keras.Model:
        stack = [keras.Input((setup.size, setup.size, setup.channels))]
        for filters in (16, 32, 64, 128):
            stack.append(layers.Conv2D(filters, 3, padding="same", use_bias=False))
            stack += [layers.BatchNormalization(), layers.ReLU(), layers.MaxPooling2D(2)]
        head = [layers.GlobalAveragePooling2D(), layers.Dense(setup.classes)]
        return keras.Sequential([*stack, *head])

    def optimizer(self, settings: Settings) -> keras.Optimizer:
        return keras.optimizers.Adam(settings["learning_rate"])


method = Method(Input(224), Network())
