"""The leaderboard's tables."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import mean

from harness.common.class_names import COVID
from harness.common.errors import counted
from harness.protocols import STRICT
from harness.reported.claims import Claim
from harness.results.rows import Row
from harness.results.tables import Results, Table
from harness.views.text import NONE, Grid, byte_size, duration, markdown, measured, percent

LEGEND = (
    "Scores are percentages on test images, with 95% intervals that count groups (a patient's "
    "images and their copies). "
    "Balanced accuracy ranks. ≈ marks a row that cannot be told from the leader (a paired "
    "permutation test with Holm's correction), and † one whose validation loss was still falling "
    "when its budget ran out. Fit time leaves out the search; latency is for one image."
)
_HEADLINES = {"mean": "mean of {}", "first": "first of {}", "best": "best of {}"}


def render(results: Results, claims: Sequence[Claim]) -> str:
    """The text of leaderboard.md."""
    blocks = ["# Leaderboard", "Written by `harness leaderboard` from the predictions in results/."]
    blocks.append(LEGEND)
    for heading, grids in sections(results, claims):
        blocks += [f"## {markdown(heading)}", *(grid.as_markdown() for grid in grids)]
    if results.damaged:
        blocks.append(damaged_grid(results).as_markdown(level=2))
    return "\n\n".join(blocks) + "\n"


def sections(results: Results, claims: Sequence[Claim]) -> Iterator[tuple[str, list[Grid]]]:
    for heading, group in groupby(results.tables, key=section_heading):
        tables = list(group)
        grids = [table_grid(table) for table in tables]
        if (main := main_table(tables)) and (compared := comparison_grid(main, claims)):
            grids.insert(tables.index(main) + 1, compared)
        yield heading, [*grids, *_seed_grids(tables)]


def section_heading(table: Table) -> str:
    heading = f"{table.data_name}: {table.shared.data.title}"
    return f"{heading} (published with cxr-harness)" if table.is_shipped else heading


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
    ]
    notes += [*_trainer_notes(table), *table.shared.data.notes]
    if not table.is_shipped and any(row.stored.shipped for row in table.members):
        notes.append(
            "Shipped rows were published with cxr-harness, on the same data, split and budget."
        )
    if table.is_ranked:
        headers = ["Rank", "Method", "Balanced accuracy", "Accuracy", f"{COVID} recall", "Macro F1"]
        headers += ["Fit time", "Latency", "Size"]
        rows, left = [_ranked_cells(row, table) for row in table.scored], [1]
        if table.scored and (leaked := sum(table.scored[0].leak_counts().values())):
            notes.append(
                f"Overlap: {counted(leaked, 'test image')} with a copy, or an image of the same "
                "patient, in the training part."
            )
    else:
        headers = ["Method", "Accuracy", "Balanced accuracy", "Mean class accuracy", "Repeat"]
        headers += ["Test images", "Copy in training", "Patient in training", f"{COVID} leaked"]
        rows, left = [_papers_cells(row, table) for row in table.scored], [0, 4]
        notes.append(
            "Each row has its paper's own split, so none is ranked. Mean class accuracy takes each "
            "class against the rest. Leaks count test images with a copy, or else the patient, "
            "in training."
        )
    for row in table.failed:
        cells = [NONE] * len(headers)
        cells[left[0] : left[0] + 2] = [row.label, "failed"]
        rows.append(cells)
    return Grid(table.title, headers, rows, _intro(table), notes, left)


def comparison_grid(table: Table, claims: Sequence[Claim]) -> Grid | None:
    """Each paper's figure beside ours, on this data and on others."""
    rows, data = [], table.shared.data
    has_external = any(row.external for row in table.scored)
    for row in table.scored:
        relevant = [] if data.synthetic else claims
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
    return Grid(heading, headers, rows, f"Strict: {table.title}.", notes, left=[0, 2, 6])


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
    scores = table.scored[0].scores
    classes = ", ".join(f"{each.support:,} {name}" for name, each in scores.per_class.items())
    return (
        f"{counted(scores.overall.support, 'test image')} in {counted(scores.groups, 'group')}: "
        f"{classes}. {sentence}"
    )


def row_name(row: Row) -> str:
    return f"{row.label} (baseline)" if row.result.baseline else row.label


def _name(row: Row, table: Table) -> str:
    mixed = " (shipped)" if row.stored.shipped and not table.is_shipped else ""
    return f"{row_name(row)}{mixed}{' †' if row.still_improving else ''}"


def _ranked_cells(row: Row, table: Table) -> list[str]:
    overall, covid, cost = row.scores.overall, row.scores.of_class(COVID), row.cost
    return [
        f"≈ {row.rank}" if row.level_with_leader and row.rank != 1 else str(row.rank),
        _name(row, table),
        measured(overall, "balanced_accuracy"),
        percent(overall["accuracy"]),
        measured(covid, "recall") if covid else NONE,
        percent(overall["f1"]),
        duration(cost.fit_seconds),
        duration(cost.latency_seconds),
        byte_size(cost.model_bytes),
    ]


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


def _seed_grids(tables: Sequence[Table]) -> Iterator[Grid]:
    """Intervals leave out the randomness of training; several seeds show it."""
    alike = defaultdict(list)
    for table in filter(lambda table: table.is_ranked, tables):
        shared, experiment = table.shared, table.shared.experiment
        data = (table.data_name, shared.data.fingerprint, len(shared.data.classes))
        alike[data, experiment.protocol, experiment.folds, shared.budget].append(table)
    for group in alike.values():
        scores = defaultdict(list)
        for row in (row for table in group for row in table.scored):
            scores[row.label].append(row.scores.overall["balanced_accuracy"])
        rows = [
            [label, str(len(values)), *map(percent, (mean(values), min(values), max(values)))]
            for label, values in sorted(scores.items(), key=lambda item: -mean(item[1]))
            if len(values) > 1
        ]
        if rows:
            headers = ["Method", "Seeds", "Mean", "Lowest", "Highest"]
            intro = f"Each seed has its own split and training. As in: {group[0].title}."
            yield Grid("Balanced accuracy across seeds", headers, rows, intro)
