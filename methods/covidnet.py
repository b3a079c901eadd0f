"""CovidNet from scratch, and classical heads on its features (Aminu, Ahmad and Mohd Noor, 2021)"""

from collections import OrderedDict

from msgspec.structs import replace
from torch import nn

from harness.heads import Estimator, searches
from harness.plugin import Fixed, Input, LogUniform, Method, PaperProtocol, Repeat, Schedule, Setup
from harness.torchnet import TorchNetwork, adam

FILTERS = (8, 16, 32, 64, 128, 256, 512, 1024)


class CovidNet(TorchNetwork):
    batch_size = 128
    refresh_batch_norm = True
    optimizer = staticmethod(adam)
    feature_layer = "dense"
    paper = Schedule(trials=1, epochs=5)
    space = {
        "learning_rate": LogUniform(1e-5, 1e-2, default=1e-4),
        "l2": LogUniform(1e-6, 1e-2, default=1e-4),
    }

    def build(self, setup: Setup) -> nn.Module:
        blocks, channels = [], setup.channels
        for index, filters in enumerate(FILTERS):
            kernel = 7 if index == 0 else 3
            convolution = nn.Conv2d(channels, filters, kernel, padding=kernel // 2)
            blocks.append(
                nn.Sequential(convolution, nn.BatchNorm2d(filters), nn.ReLU(inplace=True))
            )
            if filters != FILTERS[-1]:
                blocks[-1].append(nn.MaxPool2d(2))
            channels = filters
        return nn.Sequential(
            OrderedDict(
                blocks=nn.Sequential(*blocks),
                pool=nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
                dense=nn.Linear(channels, 512),
                classifier=nn.Sequential(
                    nn.BatchNorm1d(512), nn.ReLU(), nn.Linear(512, setup.classes)
                ),
            )
        )


class KNN(Estimator):
    space = searches.knn_space(k=3, distance="spearman")
    build = staticmethod(searches.knn)


class SVM(Estimator):
    space = searches.svm_space(scale=12.96, box=73.64)
    build = staticmethod(searches.svm)


class Forest(Estimator):
    space = searches.forest_space(leaf_size=58)
    build = staticmethod(searches.forest)


class DefaultKNN(KNN):
    space = {"k": Fixed(1), "distance": Fixed("euclidean")}


class DefaultSVM(SVM):
    space = {"scale": Fixed(1.0), "box": Fixed(1.0)}


class DefaultForest(Forest):
    space = {"leaf_size": Fixed(1)}


INPUT = Input(448, min_size=128)
NETWORK = CovidNet()

ON_XRAYS = PaperProtocol(
    repeats=(Repeat((0.72, 0.08, 0.2)),) * 5,
    headline="first",
)
ON_CT = replace(ON_XRAYS, head_folds=5)

covidnet = Method(
    INPUT,
    NETWORK,
    summary="Eight convolutions from scratch (Aminu, Ahmad and Mohd Noor, 2021)",
    paper=ON_XRAYS,
)
knn = Method(
    INPUT,
    KNN(NETWORK),
    name="covidnet-knn",
    summary="Nearest neighbours on CovidNet's features",
    paper=replace(ON_CT, headline="mean"),
)
svm = Method(
    INPUT, SVM(NETWORK), name="covidnet-svm", summary="An SVM on CovidNet's features", paper=ON_CT
)
forest = Method(
    INPUT,
    Forest(NETWORK),
    name="covidnet-rf",
    summary="A random forest on CovidNet's features",
    paper=ON_CT,
)
default_knn = Method(
    INPUT,
    DefaultKNN(NETWORK),
    name="covidnet-knn-default",
    summary="covidnet-knn, untuned",
    on_request=True,
    paper=ON_CT,
)
default_svm = Method(
    INPUT,
    DefaultSVM(NETWORK),
    name="covidnet-svm-default",
    summary="covidnet-svm, untuned",
    on_request=True,
    paper=ON_CT,
)
default_forest = Method(
    INPUT,
    DefaultForest(NETWORK),
    name="covidnet-rf-default",
    summary="covidnet-rf, untuned",
    on_request=True,
    paper=ON_CT,
)
