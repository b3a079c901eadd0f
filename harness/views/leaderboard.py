"""The leaderboard's tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import mean

from harness.errors import counted
from harness.labels import COVID
from harness.reported import Claim
from harness.results.boards import Board, Results
from harness.results.records import Table
from harness.results.rows import Row
from harness.views.text import NONE, Grid, byte_size, duration, markdown, measured, percent

LEGEND = (
    "Scores are percentages on test images, with 95% intervals that count patients, not images. "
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
    for heading, group in groupby(results.boards, key=section_heading):
        boards = list(group)
        grids = [board_grid(board) for board in boards]
        if (main := main_board(boards)) and (compared := comparison_grid(main, claims)):
            grids.insert(boards.index(main) + 1, compared)
        yield heading, [*grids, *_seed_grids(boards)]


def section_heading(board: Board) -> str:
    data = board.table.data
    return f"{data.name}: {data.title}" + " (published with cxr-harness)" * board.is_published


def main_board(boards: Sequence[Board]) -> Board | None:
    strict = [board for board in boards if board.table.protocol == "strict" and board.scored]
    return max(strict, key=lambda board: len(board.scored), default=None)


def title(table: Table) -> str:
    changes = "".join(f" with {name}={count}" for name, count in table.budget.changes().items())
    words = [
        table.data.name,
        f"{table.protocol} protocol",
        f"{table.budget.name} budget{changes}",
        f"{len(table.data.classes)} classes",
        *[f"{table.folds} folds"] * (table.folds > 1),
        *[f"seed {table.seed}"] * (table.seed > 0),
        *["synthetic"] * table.data.synthetic,
        *["no pretrained weights"] * (not table.data.pretrained),
    ]
    return ", ".join(words)


def board_grid(board: Board) -> Grid:
    notes = [f"{row.result.label} failed: {row.result.error}" for row in board.failed]
    notes += board.table.data.notes
    if not board.is_published and any(row.stored.published for row in board.members):
        notes.append(
            "Shipped rows were published with cxr-harness, on the same data, split and budget."
        )
    if board.is_ranked:
        headers = ["Rank", "Method", "Balanced accuracy", "Accuracy", f"{COVID} recall", "Macro F1"]
        headers += ["Fit time", "Latency", "Size"]
        rows, left = [_ranked_cells(row, board) for row in board.scored], [1]
        if board.scored and (leaked := sum(board.scored[0].leak_counts().values())):
            notes.append(
                f"Overlap: {counted(leaked, 'test image')} with a copy, or an image of the same "
                "patient, in the training part."
            )
    else:
        headers = ["Method", "Accuracy", "Balanced accuracy", "Mean class accuracy", "Repeat"]
        headers += ["Test images", "Copy in training", "Patient in training", f"{COVID} leaked"]
        rows, left = [_papers_cells(row, board) for row in board.scored], [0, 4]
        notes.append(
            "Each row has its paper's own split, so none is ranked. Mean class accuracy takes each "
            "class against the rest. Leaks count test images with a copy, or else the patient, "
            "in training."
        )
    for row in board.failed:
        cells = [NONE] * len(headers)
        cells[left[0] : left[0] + 2] = [row.result.label, "failed"]
        rows.append(cells)
    return Grid(title(board.table), headers, rows, _intro(board), notes, left)


def comparison_grid(board: Board, claims: Sequence[Claim]) -> Grid | None:
    """Each paper's figure beside ours, on this data and on others."""
    rows, data = [], board.table.data
    has_external = any(row.external for row in board.scored)
    for row in board.scored:
        relevant = [] if data.synthetic else claims
        claim = closest_claim(relevant, row.result.method, data.name, len(data.classes))
        if claim or row.external:
            reported = [claim.accuracy_text, describe_data(claim)] if claim else [NONE, NONE]
            scores = [
                percent(row.scores.overall[name]) for name in ("accuracy", "balanced_accuracy")
            ]
            rows.append(
                [row.result.label, *reported, *scores, *_external_cells(row) * has_external]
            )
    if not rows:
        return None
    headers = ["Method", "Reported accuracy", "Reported on", "Strict accuracy", "Strict balanced"]
    notes = ["A reported figure comes from its paper's own data, split and training time."]
    if has_external:
        headers += ["External balanced", "External recall by class"]
        notes += external_notes(next(row for row in board.scored if row.external))
    heading = (
        "Reported, strict and external figures" if has_external else "Reported and strict figures"
    )
    return Grid(heading, headers, rows, f"Strict: {title(board.table)}.", notes, left=[0, 2, 6])


def closest_claim(claims: Sequence[Claim], method: str, dataset: str, classes: int) -> Claim | None:
    own = [claim for claim in claims if claim.method == method]
    return max(own, key=lambda c: (c.dataset == dataset, len(c.supports) == classes), default=None)


def describe_data(claim: Claim) -> str:
    return f"{claim.dataset}, {len(claim.supports)} classes" if claim.supports else claim.dataset


def external_notes(row: Row) -> list[str]:
    notes = []
    for record in row.result.external:
        counts = row.external_scores[record.name].per_class
        held = ", ".join(
            f"{each.support:,} {name}" for name, each in counts.items() if each.support
        )
        dropped = (
            f"{counted(record.duplicates_dropped, 'duplicate')} of training or validation images"
        )
        if record.unmatched_dropped:
            dropped += f" and {counted(record.unmatched_dropped, 'image')} of other classes"
        notes.append(
            " ".join([f"External, {record.name}: {held}, without {dropped}.", *record.notes])
        )
    return [*notes, "External balanced is the mean recall of the classes in those sets together."]


def damaged_grid(results: Results) -> Grid:
    rows = [
        [each.path.relative_to(results.out).as_posix(), each.reason] for each in results.damaged
    ]
    return Grid(
        "Results that cannot be used", ["File", "Why"], rows, "Run them again.", left=[0, 1]
    )


def _intro(board: Board) -> str:
    if not board.scored:
        return ""
    machines = sorted({f"{row.cost.device}, {row.result.precision}" for row in board.scored})
    sentence = f"Trained on {' and on '.join(machines)}."
    if not board.is_ranked:
        return sentence
    scores = board.scored[0].scores
    classes = ", ".join(f"{each.support:,} {name}" for name, each in scores.per_class.items())
    return (
        f"{counted(scores.overall.support, 'test image')} in {counted(scores.groups, 'group')}: "
        f"{classes}. {sentence}"
    )


def _name(row: Row, board: Board) -> str:
    mixed = " (shipped)" * (row.stored.published and not board.is_published)
    return (
        row.result.label + " (baseline)" * row.result.baseline + mixed + " †" * row.still_improving
    )


def _ranked_cells(row: Row, board: Board) -> list[str]:
    overall, covid, cost = row.scores.overall, row.scores.of_class(COVID), row.cost
    return [
        f"{'≈ ' * (row.level_with_leader and row.rank != 1)}{row.rank}",
        _name(row, board),
        measured(overall, "balanced_accuracy"),
        percent(overall["accuracy"]),
        measured(covid, "recall") if covid else NONE,
        percent(overall["f1"]),
        duration(cost.fit_seconds),
        duration(cost.latency_seconds),
        byte_size(cost.model_bytes),
    ]


def _papers_cells(row: Row, board: Board) -> list[str]:
    overall, leaks, repeats = row.scores.overall, row.leak_counts(), len(row.result.folds)
    covid = row.covid_leaks()
    return [
        _name(row, board),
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


def _seed_grids(boards: Sequence[Board]) -> Iterator[Grid]:
    """Intervals leave out the randomness of training; several seeds show it."""
    alike = defaultdict(list)
    for board in filter(lambda board: board.is_ranked, boards):
        table = board.table
        data = (table.data.fingerprint, len(table.data.classes))
        alike[data, table.protocol, table.folds, table.budget].append(board)
    for group in alike.values():
        scores = defaultdict(list)
        for row in (row for board in group for row in board.scored):
            scores[row.result.label].append(row.scores.overall["balanced_accuracy"])
        rows = [
            [label, str(len(values)), *map(percent, (mean(values), min(values), max(values)))]
            for label, values in sorted(scores.items(), key=lambda item: -mean(item[1]))
            if len(values) > 1
        ]
        if rows:
            headers = ["Method", "Seeds", "Mean", "Lowest", "Highest"]
            intro = f"Each seed has its own split and training. As in: {title(group[0].table)}."
            yield Grid("Balanced accuracy across seeds", headers, rows, intro)
