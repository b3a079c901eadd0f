import math

import numpy as np
import pytest

from harness.common.errors import MethodError
from harness.experiment.records import Trial
from harness.experiment.search import pruning_limits, search, suggest, winner
from harness.plugin import Choice, Fixed, Integer, LogUniform, Uniform
from harness.plugin.space import defaults

SPACE = {"rate": LogUniform(1e-6, 1, default=1), "momentum": Uniform(0, 1, default=0)}


def trial(settings, *losses):
    return Trial(
        settings=settings,
        status="complete",
        losses=list(losses),
        balanced_accuracy=None,
        seconds=0,
        peak_memory=0,
    )


def bowl(_, settings, __=()):
    return trial(
        settings, (math.log10(settings["rate"]) + 4) ** 2 + 30 * (settings["momentum"] - 0.7) ** 2
    )


def test_tpe_beats_random_search_at_30_trials():
    tpe, random = [], []
    for seed in range(30):
        tpe.append(winner(search(SPACE, 30, seed, bowl)).loss)
        draws = [
            defaults(SPACE),
            *(suggest(SPACE, [], seed, index, startup=30) for index in range(1, 30)),
        ]
        random.append(min(bowl(0, settings).loss for settings in draws))
    print("mean best loss", np.mean(tpe), np.mean(random))
    assert np.mean(tpe) < 0.7 * np.mean(random)
    assert np.sum(np.less(tpe, random)) > np.sum(np.greater(tpe, random))


def test_a_short_search_starts_with_the_default_and_then_learns():
    trials, mirrored = (
        search(SPACE, 6, 0, lambda i, s, _, sign=sign: trial(s, sign * bowl(i, s).loss))
        for sign in (1, -1)
    )
    assert trials[0].settings == {"rate": 1, "momentum": 0}
    assert [t.settings for t in trials[:3]] == [t.settings for t in mirrored[:3]]
    assert trials[3].settings != mirrored[3].settings


@pytest.mark.parametrize("batch", [1, 4])
def test_one_seed_gives_one_search(batch):
    first, again, other = (search(SPACE, 10, seed, bowl, batch) for seed in (0, 0, 1))
    assert first == again != other
    assert len({tuple(each.settings.values()) for each in first}) == 10


@pytest.mark.parametrize("beside", [Fixed(1), Integer(1, 9, default=1, log=True)])
def test_a_choice_is_reported_by_its_value(beside):
    trials = search(
        {"width": Choice([200, 512, 1000]), "k": beside},
        12,
        0,
        lambda _, s, __: trial(s, abs(s["width"] - 512)),
    )
    assert winner(trials).settings["width"] == 512
    assert all(type(each.settings["k"]) is int and 1 <= each.settings["k"] <= 9 for each in trials)


def test_a_diverged_trial_is_only_a_bad_score():
    trials = search(SPACE, 12, 0, lambda i, s, _: trial(s) if s["rate"] > 1e-3 else bowl(i, s))
    assert trials[0].loss is None
    assert winner(trials).settings["rate"] <= 1e-3
    with pytest.raises(MethodError, match="diverged"):
        winner(trials[:1])


def test_pruning_keeps_the_best_third_and_never_the_first_trials():
    assert pruning_limits([trial({}, 0.5, 0.4, 0.3)], 3) == (math.inf, math.inf)
    finished = [trial({}, 0.5, 0.4, 0.3), trial({}, 0.9), trial({}, 0.6, 0.7, 0.1), trial({}, 0.8)]
    assert pruning_limits(finished, 3) == (0.6, 0.4)
