"""Auditing a method, or any paper's table."""

from dataclasses import dataclass
from pathlib import Path

from harness.auditor import evidence
from harness.auditor.arithmetic import SECONDS, Verdict
from harness.auditor.data_facts import data_facts
from harness.auditor.judging import judge_all
from harness.auditor.runs import Runs
from harness.auditor.step import Step
from harness.auditor.summary import add_data_facts, arithmetic_step
from harness.common.errors import InputError
from harness.data.cards import card_names, load_card
from harness.plugin.discovery import Plugin, find_plugins, select
from harness.results.claims import claims_beside, read_claims
from harness.results.lookup import Which
from harness.results.tables import Results, read_results


@dataclass(frozen=True)
class Audit:
    subject: str
    verdicts: list[Verdict]
    steps: list[Step]

    @property
    def questions(self) -> list[str]:
        return list(dict.fromkeys(question for step in self.steps for question in step.questions))


def audit(
    subject: str | Path | None = None,
    which: Which | None = None,
    *,
    seconds: float = SECONDS,
    data_dir: str | Path | None = None,
    out: str | Path = ".",
) -> list[Audit]:
    """Audit a table, a method, or with no subject each paper that has figures beside its plugin."""
    which = which or Which()
    if not seconds > 0:
        raise InputError(f"--timeout takes a positive number of seconds, not {seconds}.")
    if subject and (
        isinstance(subject, Path) or Path(subject).is_file() or subject.lower().endswith(".csv")
    ):
        claims = read_claims(Path(subject))
        verdicts = judge_all(claims, seconds)
        step = arithmetic_step(claims, verdicts, claims)
        if which.dataset:
            add_data_facts(step, claims, data_facts(which.dataset, data_dir))
        return [Audit(str(subject), verdicts, [step])]
    if subject:
        plugins = select(str(subject))
    else:
        firsts = {plugin.path: plugin for plugin in reversed(find_plugins())}
        plugins = [plugin for plugin in reversed(firsts.values()) if claims_beside(plugin)]
    results = read_results(Path(out))
    return [audit_method(plugin, results, which, seconds, data_dir) for plugin in plugins]


def audit_method(
    plugin: Plugin, results: Results, which: Which, seconds: float, data_dir: str | Path | None
) -> Audit:
    claims = claims_beside(plugin)
    own = [claim for claim in claims if claim.method == plugin.name]
    verdicts = judge_all(claims, seconds)
    step = arithmetic_step(claims, verdicts, claims if len(claims) <= 3 or not own else own)
    if not claims:
        step.findings.append(f"No figures: there is no {plugin.path.stem}.csv beside its plugin.")

    cards = {name: load_card(name) for name in card_names()}
    default = next(name for name, card in cards.items() if card.default)
    dataset = which.dataset or next((c.dataset for c in own if c.dataset in cards), default)
    runs = Runs(results, plugin.name, claims, which, str(dataset))
    if runs.claim and runs.claim.dataset in cards:
        on_its_data = [claim for claim in own if claim.dataset == runs.claim.dataset]
        add_data_facts(step, on_its_data, data_facts(runs.claim.dataset, data_dir))
    steps = [
        step,
        evidence.procedure(runs, already_said=step.findings),
        evidence.shortcuts(runs, sorted(each.name for each in find_plugins() if each.shortcut)),
        evidence.transfer(runs, cards.get(runs.dataset, cards[default]).external),
    ]
    return Audit(plugin.name, verdicts, steps)
