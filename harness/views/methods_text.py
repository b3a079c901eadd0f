"""A paper's methods paragraph, with the counts and versions that the results recorded."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from harness.common.errors import counted
from harness.experiment.records import StageRecord
from harness.plugin.discovery import find_plugins
from harness.results.rows import Row
from harness.results.series import Series
from harness.storage.folders import shipped
from harness.views.references import References
from harness.views.text import in_words, latex, markdown

Piece = str | list[str]
"""Text, or the keys of a citation."""

_OURS = Path(__file__).parent


def as_latex(pieces: Iterable[Piece]) -> str:
    return _joined(pieces, latex, lambda keys: f"~\\cite{{{','.join(keys)}}}")


def as_markdown(pieces: Iterable[Piece]) -> str:
    """With citations as Pandoc reads them."""
    return _joined(pieces, markdown, lambda keys: f" [{'; '.join(f'@{key}' for key in keys)}]")


def paragraph(experiment: Series, references: References) -> list[Piece]:
    rows = [row for table in experiment.tables for row in table.scored]
    parts = (_methods, _data, _training, _statistics, _software)
    return [piece for part in parts for piece in part(experiment, rows, references)]


def _methods(experiment: Series, rows: Sequence[Row], references: References) -> Iterator[Piece]:
    files = {plugin.name.partition(":")[0]: plugin.path for plugin in find_plugins()}
    methods = {row.label: row for row in rows if row.is_method}
    controls = list(dict.fromkeys(row.label for row in rows if not row.is_method))
    yield "We evaluated "
    for place, (label, row) in enumerate(sorted(methods.items()), start=1):
        family, _, network = row.experiment.method.partition(":")
        path = files.get(family)
        aliases = filter(None, [family, network, path.stem if path else ""])
        yield label
        yield references.cite(path and path.parent, row.experiment.method, *aliases)
        yield "" if place == len(methods) else " and " if place == len(methods) - 1 else ", "
    if controls:
        kind = "baseline or control" if len(controls) == 1 else "baselines and controls"
        yield f"{', beside ' if methods else ''}the {kind} {in_words(sorted(controls), 100)}"
    yield ". "


def _data(experiment: Series, rows: Sequence[Row], references: References) -> Iterator[Piece]:
    result = rows[0].result
    data, card, design = result.data, result.origins[0].card, result.experiment
    yield f"The data was {data.name} ({data.title})"
    yield references.cite(shipped("datasets") if card else None, card or data.name)
    yield f", with {data.images:,} images of the classes {in_words(data.classes, 100)}. "
    yield "A group held all copies of a picture and, where patients were known, all images of one "
    yield "patient. "
    yield from (f"{note} " for note in data.notes)
    yield design.rules.in_words
    if design.folds > 1:
        yield f", in {design.folds}-fold cross-validation"
    folds = [fold.sizes for row in rows for fold in row.result.folds]
    train, val, test = (_span(fold[part] for fold in folds) for part in ("train", "val", "test"))
    yield f". A fit had {train} training, {val} validation and {test} test images. "
    if len(experiment.tables) > 1:
        yield f"The experiment was repeated with {len(experiment.tables)} random seeds. "
    for name, external in {e.name: e for row in rows for e in row.result.external}.items():
        tested = _span(
            r.external_scores[name].overall.support for r in rows if name in r.external_scores
        )
        yield f"The first fold's model was also tested on {tested} images of {name}"
        yield references.cite(shipped("datasets") if external.origin.card else None, name)
        yield ", after copies of its training and validation images were removed. "


def _training(experiment: Series, rows: Sequence[Row], references: References) -> Iterator[Piece]:
    if networks := [(row, s) for row in rows for s in row.stages if len(s.fit.losses) > 1]:
        epochs = _span(len(stage.fit.losses) for _, stage in networks)
        images = _span(stage.fit.images // len(stage.fit.losses) for _, stage in networks)
        size = _span(row.result.resolution for row, _ in networks)
        yield (
            f"Networks were trained on images of {size} pixels a side, for {epochs} epochs of "
            f"{images} images, and kept the weights of their best epoch on validation data. "
        )
    stages = [stage for row in rows for stage in row.stages if stage.trials]
    if searched := [stage for stage in stages if not _chose_on_test(stage)]:
        trials = _span(sum(not trial.is_finalist for trial in stage.trials) for stage in searched)
        yield f"Hyperparameters were chosen by class-balanced log loss in {trials} trials, which a "
        yield "tree-structured Parzen estimator"
        yield references.cite(_OURS, "search")
        yield " proposed unless there were few enough choices to try them all. No test image was "
        yield "used in those searches. "
    if screened := [stage for stage in searched if stage.trials[-1].is_finalist]:
        best = _span(sum(trial.is_finalist for trial in stage.trials) for stage in screened)
        size = _span(stage.trial_resolution for stage in screened)
        yield (
            f"Where a network allowed it, trials ran at {size} pixels, and {best} finalists, "
            "the default settings among them, were compared at the full size. "
        )
    if on_test := sorted({row.label for row in rows if any(map(_chose_on_test, row.stages))}):
        yield f"As in its paper, {in_words(on_test)} had its classifier chosen by test score. "


def _statistics(experiment: Series, rows: Sequence[Row], references: References) -> Iterator[Piece]:
    yield "Intervals are 95%, and allow for the images of one group not being independent. "
    if len(standings := experiment.ranking) < 2:
        return
    is_auc = rows[0].experiment.rules.metric == "auc"
    score = (
        "the mean of the hospitals' areas under the ROC curve" if is_auc else "balanced accuracy"
    )
    yield f"Methods were ranked by {score}. "
    if any(each.gap and each.gap.is_about_methods for each in standings):
        yield "Each was compared with the leader by the Obuchowski-Rockette test"
        yield references.cite(_OURS, "test")
        yield ", with each fit in the place of a reader, and Holm's correction at the 5% level. "
    else:
        yield "There were too few fits of each to test whether the methods differ. "


def _software(experiment: Series, rows: Sequence[Row], references: References) -> Iterator[Piece]:
    versions = sorted({f"{n} {v}" for row in rows for n, v in row.result.versions.items()})
    ours = [each for each in versions if each.startswith("cxr-harness ")]
    yield f"We used {in_words(ours) or 'cxr-harness'}"
    yield references.cite(_OURS, "harness")
    yield f", with {in_words([each for each in versions if each not in ours], 100)}. "
    devices = sorted({stage.fit.device for row in rows for stage in row.stages})
    yield f"The {counted(len(rows), 'run')} used this hardware: {'; '.join(devices)}."


def _chose_on_test(stage: StageRecord) -> bool:
    return any(trial.test_accuracy is not None for trial in stage.trials)


def _span(counts: Iterable[int]) -> str:
    ordered = sorted(counts)
    return " to ".join(dict.fromkeys(f"{count:,}" for count in (ordered[0], ordered[-1])))


def _joined(
    pieces: Iterable[Piece], text: Callable[[str], str], citation: Callable[[list[str]], str]
) -> str:
    return "".join(text(p) if isinstance(p, str) else citation(p) for p in pieces if p)
