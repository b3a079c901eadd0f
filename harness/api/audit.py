"""Auditing a method, or any paper's table."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.auditor import evidence
from harness.auditor.arithmetic import SECONDS
from harness.auditor.data_facts import data_facts
from harness.auditor.judging import judge_all, with_mend
from harness.auditor.printing import Audit
from harness.auditor.review import opening
from harness.auditor.runs import Runs
from harness.auditor.summary import add_data_facts, arithmetic_step
from harness.auditor.verdicts import WORST_FIRST, Verdict
from harness.common.errors import InputError
from harness.data.cards import card_names, load_card
from harness.plugin.discovery import Plugin, find_plugins, select
from harness.reported.claims import Claim
from harness.reported.reader import claims_beside, read_claims, read_text_claims, read_typed_claim
from harness.reported.sizes import Sizes, parse_counts
from harness.results.lookup import Which
from harness.results.tables import Results, read_results

_MOST_MENDED = 6
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".md", ".tex", ".xlsx", ".html", ".json", ".pdf")


def audit(
    subject: str | Path | None = None,
    which: Which | None = None,
    *,
    text: str | None = None,
    claims: str | None = None,
    counts: str | Mapping[str, int] | None = None,
    total: int | None = None,
    seconds: float = SECONDS,
    data_dir: str | Path | None = None,
    out: str | Path = ".",
) -> list[Audit]:
    """Audit a file, a pasted `text`, one sentence of `claims`, a method, or else every paper."""
    which = which or Which()
    if not seconds > 0:
        raise InputError(f"--timeout takes a positive number of seconds, not {seconds}.")
    if sum(each is not None for each in (subject, text, claims)) > 1:
        raise InputError(
            "Give a table or --claims, not both. --counts and --total add sizes to a table."
        )
    given = Sizes(_counts(counts), total, which.classes)
    if text is not None:
        name, found = "the pasted text", read_text_claims(text, "The pasted text", given)
    elif claims is not None:
        name, found = claims, [read_typed_claim(claims, given)]
    elif subject and _is_table(subject):
        name, found = str(subject), read_claims(Path(subject), given)
    elif counts or total:
        raise InputError("--counts and --total go with a table or with --claims.")
    else:
        firsts = {plugin.path: plugin for plugin in reversed(find_plugins())}
        papers = (plugin for plugin in reversed(firsts.values()) if claims_beside(plugin))
        plugins, results = select(str(subject)) if subject else papers, read_results(Path(out))
        return [audit_method(plugin, results, which, seconds, data_dir) for plugin in plugins]

    verdicts, sentences = _judged(found, found, seconds, compare=True)
    step = arithmetic_step(found, verdicts, found)
    if which.dataset:
        add_data_facts(step, found, data_facts(which.dataset, data_dir))
    return [Audit(name, verdicts, [step], sentences)]


def audit_method(
    plugin: Plugin, results: Results, which: Which, seconds: float, data_dir: str | Path | None
) -> Audit:
    claims = claims_beside(plugin)
    own = [claim for claim in claims if claim.method == plugin.name]
    runs, cards = runs_of(plugin, results, which), card_names()

    verdicts: list[Verdict] = []
    sentences = [f"No figures: there is no {plugin.path.stem}.csv beside its plugin."]
    if claims:
        main = [runs.claim] if runs.claim else claims
        verdicts, sentences = _judged(claims, main, seconds, compare=False)
    step = arithmetic_step(claims, verdicts, claims if len(claims) <= 3 or not own else own)
    step.gist.clear()  # The opening has said enough of the rows.
    step.findings += [] if claims else sentences
    if runs.claim and runs.claim.dataset in cards:
        on_its_data = [claim for claim in own if claim.dataset == runs.claim.dataset]
        add_data_facts(step, on_its_data, data_facts(runs.claim.dataset, data_dir))
    steps = [
        step,
        evidence.procedure(runs, already_said=step.findings),
        evidence.shortcuts(runs, sorted(each.name for each in find_plugins() if each.shortcut)),
        evidence.transfer(
            runs, load_card(runs.dataset if runs.dataset in cards else _default_card()).external
        ),
    ]
    return Audit(plugin.name, verdicts, steps, sentences)


def runs_of(plugin: Plugin, results: Results, which: Which) -> Runs:
    claims = claims_beside(plugin)
    papers = (c.dataset for c in claims if c.method == plugin.name and c.dataset in card_names())
    dataset = which.dataset or next(papers, None) or _default_card()
    return Runs(results, plugin.name, claims, which, str(dataset))


def _default_card() -> str:
    return next(name for name in card_names() if load_card(name).default)


def _judged(
    claims: Sequence[Claim], main: Sequence[Claim], seconds: float, compare: bool
) -> tuple[list[Verdict], list[str]]:
    """The opening is about the `main` row that fares worst and, of those, scores best."""
    verdicts = judge_all(claims, seconds)
    rows = sorted(
        (row for row, claim in enumerate(claims) if claim in main),
        key=lambda row: (WORST_FIRST.index(verdicts[row].verdict), -(claims[row].accuracy or 0)),
    )
    for row in rows[: _MOST_MENDED if compare else 1]:
        verdicts[row] = with_mend(claims[row], verdicts[row], seconds)
    return verdicts, opening(claims, verdicts, rows[0], compare)


def _is_table(subject: str | Path) -> bool:
    return (
        isinstance(subject, Path)
        or Path(subject).is_file()
        or subject.lower().endswith(_TABLE_SUFFIXES)
    )


def _counts(counts: str | Mapping[str, int] | None) -> dict[str, int]:
    if isinstance(counts, Mapping):
        counts = ",".join(f"{name}={size}" for name, size in counts.items())
    try:
        return parse_counts(counts) if counts else {}
    except ValueError as error:
        raise InputError(f"--counts: {error}.") from None
