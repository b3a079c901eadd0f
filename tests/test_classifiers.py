"""Other people's scikit-learn classifiers rank their classes as they do outside the harness."""

import numpy as np
import pytest
from sklearn import ensemble, linear_model, multiclass, neighbors, svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from harness.heads import Estimator, KernelSVM
from harness.plugin import Job, Part

OVO = svm.SVC(decision_function_shape="ovo")
LOGISTIC = linear_model.LogisticRegression()
CLASSIFIERS = {
    "bagged pairs": ensemble.BaggingClassifier(OVO, random_state=0),
    "pairs": OVO,
    "nested pairs": make_pipeline(StandardScaler(), make_pipeline(PCA(8), OVO)),
    "searched pairs": GridSearchCV(OVO, {"C": [1, 3]}, cv=2),
    "stacked pairs": ensemble.StackingClassifier([("a", LOGISTIC)], OVO, cv=2),
    "SVC": svm.SVC(),
    "logistic": make_pipeline(StandardScaler(), LOGISTIC),
    "ridge": linear_model.RidgeClassifier(),
    "forest": ensemble.RandomForestClassifier(20, random_state=0),
    "boosting": ensemble.HistGradientBoostingClassifier(max_iter=10),
    "AdaBoost": ensemble.AdaBoostClassifier(n_estimators=10, random_state=0),
    "hard vote": ensemble.VotingClassifier([("a", LOGISTIC), ("b", OVO), ("c", GaussianNB())]),
    "neighbours": neighbors.KNeighborsClassifier(weights="distance"),
    "quadratic": QuadraticDiscriminantAnalysis(reg_param=0.1),
    "perceptron": MLPClassifier(8, max_iter=50, random_state=0),
    "one against one": multiclass.OneVsOneClassifier(LOGISTIC),
    "calibrated": CalibratedClassifierCV(svm.LinearSVC(), cv=2),
}


def fitted(classifier, classes=3, balanced=False, weights=None, folder=None):
    """The harness's model, reloaded if there is a `folder`; its training part; and test rows."""
    features, labels = make_classification(
        700,
        10,
        n_informative=8,
        n_redundant=0,
        n_classes=classes,
        weights=weights,
        class_sep=1.5,
        random_state=0,
    )
    train, val, test = (
        Part(features[s].astype("f"), labels[s]) for s in np.s_[:400, 400:500, 500:]
    )
    stage = type("Head", (Estimator,), {"build": lambda self, setup: clone(classifier)})()
    sizes = {"classes": classes, "size": 0, "channels": 1, "epochs": 1, "images_per_epoch": 1}
    job = Job(settings={}, train=train, val=val, report=lambda _: 1.0, balanced=balanced, **sizes)
    model = stage.fit(job)
    if folder:
        model.save(folder)
        model = stage.load(folder, job)
    return model, train, test


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_ranks_its_classes_as_it_does_outside(name, classes, tmp_path):
    model, train, test = fitted(
        CLASSIFIERS[name], classes, folder=tmp_path if classes == 3 else None
    )
    outside, ours = (
        clone(CLASSIFIERS[name]).fit(train.inputs, train.labels),
        model.predict(test.inputs),
    )
    if hasattr(outside, "predict_proba"):
        in_our_order = np.take_along_axis(outside.predict_proba(test.inputs), ours.argsort(1), 1)
        assert (np.diff(in_our_order) >= -1e-6).all()
    else:  # Where the pairs' votes tie, scikit-learn takes the first class and we the margin.
        assert np.mean(ours.argmax(1) == outside.predict(test.inputs)) >= 0.98


def test_our_own_svm_is_read_by_pairs_in_a_nested_pipeline():
    flat, _, test = fitted(make_pipeline(StandardScaler(), KernelSVM("gaussian", 3)), balanced=True)
    nested, *_ = fitted(
        make_pipeline(StandardScaler(), make_pipeline(KernelSVM("gaussian", 3))), balanced=True
    )
    np.testing.assert_allclose(nested.predict(test.inputs), flat.predict(test.inputs))
    assert (
        np.mean(flat.predict(test.inputs).argmax(1) == flat.estimator.predict(test.inputs)) > 0.97
    )


@pytest.mark.parametrize(
    "wrap", [lambda each: each, lambda each: make_pipeline(StandardScaler(), each)]
)
def test_classes_are_balanced_once_whoever_does_it(wrap):
    for weighting in ("balanced", None):
        model, train, test = fitted(wrap(svm.SVC(class_weight=weighting)), 2, True, [0.9])
        outside = wrap(svm.SVC(class_weight="balanced")).fit(train.inputs, train.labels)
        assert (model.predict(test.inputs).argmax(1) == outside.predict(test.inputs)).all()


def test_a_calibrated_classifier_keeps_its_probabilities():
    model, train, test = fitted(CLASSIFIERS["calibrated"])
    outside = clone(CLASSIFIERS["calibrated"]).fit(train.inputs, train.labels)
    np.testing.assert_allclose(
        model.predict(test.inputs), outside.predict_proba(test.inputs), atol=1e-6
    )
