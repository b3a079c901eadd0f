from _layers import small_network

from harness.plugin import Fixed, Input, Method
from harness.torchnet import TorchNetwork, adam


class Network(TorchNetwork):
    optimizer = staticmethod(adam)
    space = {"learning_rate": Fixed(0.01), "l2": Fixed(0.0)}

    def build(self, setup):
        return small_network(setup.channels, setup.classes)


method = Method(Input(32), Network())
