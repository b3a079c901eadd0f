"""The field's names for metrics, averages and counts."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from harness.common.class_names import is_class_name
from harness.reported.claims import AVERAGE, OVERALL

_CLINICAL = {
    "recall": "sensitivity|sens?|sn|tpr|true positive rate|tp rate|hit rate",
    "precision": "ppv|pos(itive)? pred(ictive|iction)?( val(ue)?)?",
}
_SPELLINGS = {
    "balanced_accuracy": "bal(anced)? acc(uracy)?|b acc?|uar",
    "lr+": "lr (plus|pos(itive)?)|plr|(plus|pos(itive)?) (lr|likelihood ratio)"
    "|likelihood ratio (plus|positive)",
    "lr-": "lr (minus|neg(ative)?)|nlr|(minus|neg(ative)?) (lr|likelihood ratio)"
    "|likelihood ratio (minus|negative)",
    "npv": "npv|neg(ative)? pred(ictive|iction)?( val(ue)?)?",
    "fpr": "fpr|false positive rate|fp rate|fall out|false alarm rate|1 specificity",
    "fnr": "fnr|false negative rate|fn rate|miss rate|1 sensitivity",
    "fdr": "fdr|false discovery rate",
    "error": "error rate|(mis)?classification error( rate)?|misclassification( rate)?",
    "specificity": "specificity|spec?|sp|spc|tnr|true negative rate|tn rate|selectivity",
    "recall": f"{_CLINICAL['recall']}|recall|rec",
    "precision": f"{_CLINICAL['precision']}|precision|prec?",
    "f1": "f 1|f( 1)? (score|measure)|fsc",
    "mcc": "mcc|matthew s?( corr(elation)?)?( coef(ficient)?)?",
    "kappa": "(cohen s? )?kappa( coefficient| statistic)?",
    "tp": "tp|true pos(itives?)?",
    "fn": "fn|false neg(atives?)?",
    "fp": "fp|false pos(itives?)?",
    "tn": "tn|true neg(atives?)?",
    "accuracy": "accuracy|accu?",
}
SHORT = {"se": "sens", "sp": "spec", "p": "prec", "pr": "prec", "r": "rec", "re": "rec", "f": "f1"}
"""Names that mean a metric only beside each other: alone, SE is a standard error."""
_METRICS = list(_SPELLINGS)
_METRIC = re.compile(
    r"\b(?:"
    + "|".join(f"(?P<m{n}>{p.replace(' ', ' ?')})" for n, p in enumerate(_SPELLINGS.values()))
    + r")\b"
)
_FILLER = re.compile(
    r"\b(test(ing)?( set| data)?|scores?|measure|values?|final|model|classification|(per )?class"
    r"|(95 )?ci|top 1|in|of|for|the|on|percent|ovr)\b"
)
_KIND = re.compile(r"\b(macro|micro|weighted|unweighted)")
_MEAN = re.compile(r"\b(avg|ave?rage[ds]?|ave|mean)\b")
_WHOLE = re.compile(r"\b(overall|total|all( classes)?|global)\b")
_SPREAD = re.compile(r"\b(sd|std( ?dev)?|stdev|sem|standard (deviation|error))\b")
_ANOTHER_THING = re.compile(
    r"\b(at|top|auc|auroc|area|curve|loss|time|ci|lower|upper|low|high|min|max|gain|drop|delta|δ"
    r"|diff\w*|improve\w*|quadratic|adjusted|threshold|pixel|p|f ?2)\b"
)
SUPPORT = re.compile(
    r"support|n|count|total|n (test|total|images|samples)|(test |total )?(set |sample )?size"
    r"|(n[ou]m?(ber)? (of )?)?(test |total )?(images|samples|cases|instances|examples|x rays)( n)?"
)
NOT_TEST = re.compile(r"\b(train(ing)?|val(id(ation)?)?|dev)\b")
FOLDS = re.compile(r"\b(cross ?validat\w*|\w* ?folds?|cv|runs|seeds)\b")


@dataclass(frozen=True)
class Heading:
    metric: str = ""
    average: str = ""
    rest: str = ""
    """What else it says, such as a class or a data set."""
    percent: bool = False
    clinical: bool = False
    is_spread: bool = False
    """Whether it heads a metric's standard deviation."""

    @property
    def is_plain(self) -> bool:
        """Whether it is a metric's name, with at most an average or a class."""
        return bool(self.metric) and (not self.rest or is_class_name(self.rest))


def words(text: str) -> str:
    """In lower case, with single spaces for all punctuation."""
    text = unicodedata.normalize("NFKC", text).lower().replace("\N{MINUS SIGN}", "-")
    text = re.sub(r"(?<=lr) ?\(?[-\N{EN DASH}](?!\w)|(?<!\w)[-\N{EN DASH}](?=lr)", " minus ", text)
    text = re.sub(r"(?<=lr) ?\(?\+|\+(?=lr)", " plus ", text)
    text = text.replace("\N{GREEK SMALL LETTER KAPPA}", "kappa").replace("@", " at ")
    return " ".join(re.findall(r"[^\W_]+", text))


def metrics_in(text: str) -> list[Heading]:
    return [_named(match) for match in _METRIC.finditer(words(text))]


@lru_cache(maxsize=4096)
def read_heading(text: str) -> Heading:
    plain, named = words(text), metrics_in(text)
    rest = _METRIC.sub(" ", plain)
    kind, is_spread = _KIND.search(rest), _SPREAD.search(rest) is not None
    if kind:
        average = kind[1].replace("unweighted", "macro")
    else:
        average = AVERAGE if _MEAN.search(rest) else ""
        average = average or (OVERALL if _WHOLE.search(rest) else "")
    is_spread = is_spread and not re.search(r"±|\+/?-|mean", text.lower()) and "(" not in text
    for known in (_KIND, _MEAN, _WHOLE, _SPREAD, _FILLER):
        rest = known.sub(" ", rest)
    rest, metrics = " ".join(rest.split()), {each.metric for each in named}
    if len(metrics) != 1 or _ANOTHER_THING.search(rest) or _is_another_metric(plain):
        return Heading(average=average, rest=plain if named else rest)
    clinical = all(each.clinical for each in named)
    return Heading(
        metrics.pop(),
        average,
        _as_printed(rest, text),
        "%" in text.replace("95%", ""),
        clinical,
        is_spread,
    )


def _named(match: re.Match[str]) -> Heading:
    metric = _METRICS[int(str(match.lastgroup)[1:])]
    clinical = re.fullmatch(_CLINICAL.get(metric, "").replace(" ", " ?"), match[0]) is not None
    return Heading(metric, clinical=clinical)


def _is_another_metric(plain: str) -> bool:
    return re.search(r"^(mean )?average precision|weighted kappa", plain) is not None


def _as_printed(rest: str, text: str) -> str:
    printed = re.search(r"[\W_]*".join(map(re.escape, rest.split())), text, re.IGNORECASE)
    return printed[0] if printed else rest
