"""Any pretrained network of timm or torchvision, fine-tuned or frozen"""

import timm
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn
from torchvision import models

from harness.common.errors import unknown
from harness.heads import Estimator, searches
from harness.plugin import Choice, Family, Input, LogUniform, Method, Setup, Stage, Weights
from harness.torchnet import FrozenNetwork, TorchNetwork, adam, load_pretrained

LEAST_SIZE = 96
"""Inception's strides leave nothing of a smaller image."""


class FromTimm(FrozenNetwork):
    def __init__(self, model: str) -> None:
        super().__init__(name="network")
        if not timm.is_model(model):
            raise unknown("timm model", model, timm.list_models(), listed=False)
        self.model, self.weights = model, Weights.timm(model)
        config = timm.get_pretrained_cfg(model)
        assert config
        self.mean, self.std, size = config.mean, config.std, config.input_size[-1]
        self.input = Input(size, 3, min_size=size if config.fixed_input_size else LEAST_SIZE)

    def build(self, setup: Setup) -> nn.Module:
        network = timm.create_model(self.model)
        load_pretrained(network, setup.weights)
        network.reset_classifier(setup.classes if self.in_epochs else 0)  # type: ignore[operator]
        return network


class FromTorchvision(FrozenNetwork):
    def __init__(self, model: str) -> None:
        super().__init__(name="network")
        if model not in (known := models.list_models(models)):
            raise unknown("torchvision model", model, known, listed=False)
        self.model, self.weights = model, Weights.torchvision(model)
        size = models.get_model_weights(model)["DEFAULT"].transforms().crop_size[0]
        self.input = Input(size, 3, min_size=size if "vit" in model else LEAST_SIZE)

    def build(self, setup: Setup) -> nn.Module:
        inception = {"aux_logits": False, "transform_input": True, "init_weights": False}
        options = inception if self.model in ("googlenet", "inception_v3") else {}
        network = models.get_model(self.model, num_classes=setup.classes, **options)
        *_, last = (n for n, m in network.named_modules() if isinstance(m, nn.Linear | nn.Conv2d))
        load_pretrained(network, setup.weights, new=last)
        if not self.in_epochs:
            network.set_submodule(last, nn.Identity())
        return network


class FineTuned(TorchNetwork):
    optimizer = staticmethod(adam)
    refresh_batch_norm = True
    space = {
        "learning_rate": LogUniform(1e-5, 3e-3, default=3e-4),
        "l2": LogUniform(1e-6, 1e-2, default=1e-4),
    }


class TunedTimm(FineTuned, FromTimm):
    build = FromTimm.build


class TunedTorchvision(FineTuned, FromTorchvision):
    build = FromTorchvision.build


class Heads(Estimator):
    """One search over all three heads; `--set head=svm` fixes one."""

    space = {
        "head": Choice(["svm", "knn", "forest"]),
        **searches.svm_space(scale=30),
        **searches.knn_space(),
        **searches.forest_space(),
    }

    def build(self, setup: Setup) -> object:
        return getattr(searches, setup.settings["head"])(setup)


class Probe(Estimator):
    """The usual measure of features, and steadier than `Heads` on few validation images."""

    space = {"inverse_l2": LogUniform(1e-3, 1e2, default=1)}

    def build(self, setup: Setup) -> object:
        regression = LogisticRegression(C=setup.settings["inverse_l2"], max_iter=1000)
        return make_pipeline(StandardScaler(), regression)


def with_input(network: FromTimm | FromTorchvision, last: Stage | None = None) -> Method:
    return Method(network.input, last or network)


def frozen(model: str, head: type[Estimator] = Heads) -> Method:
    in_torchvision_only = not timm.is_model(model) and model in models.list_models(models)
    network = FromTorchvision(model) if in_torchvision_only else FromTimm(model)
    return with_input(network, head(network))


from_timm = Family(
    lambda model: with_input(TunedTimm(model)), name="timm", summary="A timm network, fine-tuned"
)
from_torchvision = Family(
    lambda model: with_input(TunedTorchvision(model)),
    name="torchvision",
    summary="A torchvision network, fine-tuned",
)
features = Family(
    frozen, name="features", summary="A frozen network of either, with a KNN, SVM or forest head"
)
probe = Family(
    lambda model: frozen(model, Probe),
    name="probe",
    summary="A frozen network of either, with a logistic regression",
)
