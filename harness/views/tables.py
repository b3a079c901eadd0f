"""One experiment's tables."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from harness.common.class_names import COVID, meaning
from harness.common.errors import counted
from harness.data.regions import WHOLE
from harness.protocols import STRICT
from harness.reported.claims import Claim
from harness.results.ranking import Standing
from harness.results.rows import Row
from harness.results.series import Series
from harness.results.tables import Results, Table
from harness.views.controls import controls_sentence, region_notes
from harness.views.differences import describe_lead
from harness.views.standings import rank_cell, row_name, series_grid
from harness.views.symbols import symbol_notes
from harness.views.text import NONE, Grid, byte_size, duration, measured, percent

_SCORES = {
    "balanced_accuracy": "Scores are percentages on test images. Balanced accuracy, which ranks, "
    "is the mean over the classes of recall, the share of a class that is recognised.",
    "auc": "Scores are percentages on test images. The mean of the hospitals' areas under the ROC "
    "curve (AUC) ranks; 50 is chance.",
}
_COSTS = "Fit time adds up the folds and leaves out the search. Latency is for one image."
_HEADLINES = {"mean": "mean of {}", "first": "first of {}", "best": "best of {}"}


def experiment_grids(experiment: Series, claims: Sequence[Claim]) -> list[Grid]:
    """Its ranking comes first."""
    grids = [series_grid(experiment)] if experiment.standings else []
    for table in experiment.tables:
        is_first_strict = table is experiment.tables[0] and table.shared.experiment.rules is STRICT
        compared = comparison_grid(table, claims if is_first_strict else [])
        grids += filter(None, [table_grid(table), compared])
    return grids


def main_table(tables: Sequence[Table]) -> Table | None:
    strict = [t for t in tables if t.shared.experiment.rules is STRICT and t.scored]
    return max(strict, key=lambda table: (not table.distinction, len(table.scored)), default=None)


def table_grid(table: Table) -> Grid:
    notes = [f"{row.label} failed: {row.result.error}" for row in table.failed]
    notes += [
        f"{row.label} was chosen from fewer trials, since {row.failed_trials:,} failed."
        for row in table.scored
        if row.failed_trials
    ]
    notes += [
        f"{row.label} cannot take {table.shared.budget.resolution} px, and ran at {size} px."
        for row in table.scored
        if table.shared.budget.is_missed_by(size := row.result.resolution)
        and not row.result.reads_attributes
    ]
    notes += [*_trainer_notes(table), *region_notes(row.result.region for row in table.scored)]
    notes += table.shared.data.notes
    if not table.is_shipped and any(row.stored.shipped for row in table.members):
        notes.append(
            "Shipped rows were published with cxr-harness, on the same data, split and budget."
        )
    if table.is_ranked:
        columns = [_ranked_columns(standing, table) for standing in table.standings]
        headers = list(columns[0]) if columns else ["Rank", "Method", "Score"]
        rows, left = [list(cells.values()) for cells in columns], [1]
        conclusion = controls_sentence(table.standings, table.scored[0].chance) if columns else ""
        key = [_SCORES[table.shared.experiment.rules.metric], _COSTS]
        if table.scored and (leaked := sum(table.scored[0].leak_counts().values())):
            notes.append(
                f"Overlap: {counted(leaked, 'test image')} with a copy, or an image of the same "
                "patient, in the training part."
            )
    else:
        headers = ["Method", "Accuracy", "Balanced accuracy", "Mean class accuracy", "Repeat"]
        headers += ["Test images", "Copy in training", "Patient in training", f"{COVID} leaked"]
        rows, left = [_papers_cells(row, table) for row in table.scored], [0, 4]
        key = [
            "Each row has its paper's own split, so none is ranked. Scores are percentages on test "
            "images, and mean class accuracy takes each class against the rest. Leaks count test "
            "images with a copy, or else the patient, in training."
        ]
        conclusion = "Controls have no paper's protocol, so what they would reach here is unknown."
    for row in table.failed:
        cells = [NONE] * len(headers)
        cells[left[0] : left[0] + 2] = [row.label, "failed"]
        rows.append(cells)
    notes = [*key, *symbol_notes(rows), *notes]
    return Grid(table.title, headers, rows, _intro(table), notes, left, conclusion)


def comparison_grid(table: Table, claims: Sequence[Claim]) -> Grid | None:
    """Each paper's figure beside ours, on this data and on others."""
    rows, data = [], table.shared.data
    has_covid = COVID in map(meaning, data.classes)
    has_external = any(row.external for row in table.scored)
    for row in table.scored:
        relevant = [] if data.synthetic else claims
        relevant = relevant if row.experiment.region == WHOLE and has_covid else []
        claim = closest_claim(relevant, row.experiment.method, data.name, len(data.classes))
        if claim or row.external:
            reported = [claim.accuracy_text, describe_data(claim)] if claim else [NONE, NONE]
            scores = [
                percent(row.scores.overall[name]) for name in ("accuracy", "balanced_accuracy")
            ]
            external = _external_cells(row) if has_external else []
            rows.append([row.label, *reported, *scores, *external])
    if not rows:
        return None
    headers = ["Method", "Reported accuracy", "Reported on", "Strict accuracy", "Strict balanced"]
    notes = ["A reported figure comes from its paper's own data, split and training time."]
    heading = "Reported and strict figures"
    if has_external:
        heading = "Reported, strict and external figures"
        headers += ["External balanced", "External recall by class"]
        notes += external_notes(table.scored)
    intro = f"The strict figures are ours, in percent, from: {table.title}."
    return Grid(heading, headers, rows, intro, [*symbol_notes(rows), *notes], left=[0, 2, 6])


def closest_claim(claims: Sequence[Claim], method: str, dataset: str, classes: int) -> Claim | None:
    own = [claim for claim in claims if claim.method == method]
    return max(own, key=lambda c: (c.dataset == dataset, len(c.supports) == classes), default=None)


def describe_data(claim: Claim) -> str:
    return f"{claim.dataset}, {len(claim.supports)} classes" if claim.supports else claim.dataset


def external_notes(rows: Sequence[Row]) -> list[str]:
    """A note for each external set, with its rows' names unless all were scored on it alike."""
    scored = [(row, record) for row in rows for record in row.result.external]
    places = {(record.name, record.origin.resolved(row.stored.out)) for row, record in scored}
    namesakes, labels = Counter(name for name, _ in places), defaultdict(list)
    for row, record in scored:
        counts = row.external_scores[record.name].per_class
        held = ", ".join(f"{n.support:,} {name}" for name, n in counts.items() if n.support)
        dropped = (
            f"{counted(record.duplicates_dropped, 'duplicate')} of training or validation images"
        )
        if record.patients_dropped is not None:
            dropped += f", and {counted(record.patients_dropped, 'other image')} of their patients"
        if record.unmatched_dropped:
            dropped += f", and {counted(record.unmatched_dropped, 'image')} of other classes"
        name = record.origin.text if namesakes[record.name] > 1 else record.name
        labels[" ".join([f"External, {name}: {held}, without {dropped}.", *record.notes])].append(
            row.label
        )
    notes = [
        note
        if len(own) == sum(bool(row.external) for row in rows)
        else f"{note} Only for: {', '.join(own)}."
        for note, own in labels.items()
    ]
    return [*notes, "External balanced is the mean recall of the classes in those sets together."]


def damaged_grid(results: Results) -> Grid:
    rows = [
        [path.relative_to(results.out).as_posix(), why] for path, why in results.damaged.items()
    ]
    heading = "Results that cannot be used"
    return Grid(heading, ["File", "Why"], rows, "Run them again.", left=[0, 1])


def _trainer_notes(table: Table) -> Iterator[str]:
    versions = {row.label: row.result.trainers for row in table.scored}
    newest = dict(sorted(pair for trainers in versions.values() for pair in trainers.items()))
    if older := [label for label, own in versions.items() if not own.items() <= newest.items()]:
        yield (
            "An earlier version of the harness's training code made these rows, so run them again "
            f"before you rely on their ranks: {', '.join(older)}."
        )


def _intro(table: Table) -> str:
    if not table.scored:
        return ""
    machines = sorted({f"{row.cost.device}, {row.result.precision}" for row in table.scored})
    sentence = f"Trained on {' and on '.join(machines)}."
    if not table.is_ranked:
        return sentence
    scores, lead = table.scored[0].scores, describe_lead(table.standings)
    if table.series and len(table.series.standings) > 1:
        lead = "This is one seed's order; the table across seeds compares the methods."
    classes = ", ".join(f"{each.support:,} {name}" for name, each in scores.per_class.items())
    return (
        f"{lead} {counted(scores.overall.support, 'test image')} in "
        f"{counted(scores.groups, 'group')}: {classes}. {sentence}"
    ).lstrip()


def _name(row: Row, table: Table) -> str:
    mixed = " (shipped)" if row.stored.shipped and not table.is_shipped else ""
    return f"{row_name(row)}{mixed}{' †' if row.still_improving else ''}"


def _ranked_columns(standing: Standing, table: Table) -> dict[str, str]:
    """A row's cells, by their headings."""
    row = standing.row
    scores, cost = row.scores, row.cost
    overall, covid = scores.overall, scores.of_class(COVID)
    if row.experiment.rules.tests_sources:
        own = {"Mean AUC": measured(overall, "auc")}
        own |= {f"AUC at {name}": percent(each["auc"]) for name, each in scores.per_source.items()}
        own["Balanced accuracy"] = percent(overall["balanced_accuracy"])
    else:
        own = {"Balanced accuracy": measured(overall, "balanced_accuracy")}
        own["Accuracy"] = percent(overall["accuracy"])
        own |= {f"{COVID} recall": measured(covid, "recall")} if covid else {}
        own["AUC"] = percent(overall["auc"])
    return {"Rank": rank_cell(standing), "Method": _name(row, table), **own} | {
        "Fit time": duration(cost.fit_seconds),
        "Latency": duration(cost.latency_seconds),
        "Size": byte_size(cost.model_bytes),
    }


def _papers_cells(row: Row, table: Table) -> list[str]:
    overall, leaks, repeats = row.scores.overall, row.leak_counts(), len(row.result.folds)
    covid = row.covid_leaks()
    return [
        _name(row, table),
        measured(overall, "accuracy"),
        percent(overall["balanced_accuracy"]),
        percent(overall["mean_class_accuracy"]),
        _HEADLINES[row.result.headline].format(repeats) if repeats > 1 else "one",
        *(f"{count:,}" for count in (overall.support, leaks["copy"], leaks["patient"])),
        f"{covid[0]:,} of {covid[1]:,}" if covid else NONE,
    ]


def _external_cells(row: Row) -> list[str]:
    if (scores := row.pooled_external) is None:
        return [NONE, NONE]
    overall, classes = scores.overall, scores.per_class.items()
    return [
        measured(overall, "balanced_accuracy"),
        ", ".join(f"{name} {percent(each['recall'])}" for name, each in classes if each.support),
    ]
