from torch import nn


def small_network(channels, classes):
    return nn.Sequential(
        nn.Conv2d(channels, 4, 5, stride=4), nn.ReLU(), nn.Flatten(), nn.Linear(196, classes)
    )
