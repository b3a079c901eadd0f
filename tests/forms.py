"""True results, computed with scikit-learn and written in every form that the audit reads."""

import io
import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn import metrics

from harness import Which
from tests.tables import random_matrices

CLASSES = ["COVID-19", "normal", "viral pneumonia", "lung opacity", "tuberculosis"]
NAMES = {
    "accuracy": ["Accuracy", "Acc", "ACC", "Test accuracy"],
    "recall": ["Sensitivity", "Recall", "TPR", "Sens."],
    "specificity": ["Specificity", "Spec", "TNR"],
    "precision": ["Precision", "PPV", "Positive predictive value"],
    "f1": ["F1", "F1-score", "F-measure", "F1 Score"],
    "npv": ["NPV", "Negative Predictive Value"],
    "fpr": ["FPR", "False positive rate"],
    "fnr": ["FNR", "Miss rate"],
    "balanced": ["Balanced accuracy", "Bal. Acc"],
    "kappa": ["Kappa", "Cohen's kappa"],
    "mcc": ["MCC", "Matthews correlation coefficient"],
    "lr+": ["LR+", "Positive likelihood ratio"],
    "lr-": ["LR-", "NLR"],
    **{name: [name.upper()] for name in ("tp", "fn", "fp", "tn")},
}
SHARES = list(NAMES)[:11]


@dataclass
class Printed:
    """What a reviewer would give: a file's content, or a sentence; and any sizes."""

    content: str | bytes
    suffix: str = ".txt"
    options: dict = field(default_factory=dict)

    def arguments(self, folder):
        if self.suffix == "claims":
            return {"claims": self.content, **self.options}
        path = folder / f"table{self.suffix}"
        path.write_bytes(self.content if isinstance(self.content, bytes) else self.content.encode())
        return {"subject": path, **self.options}


def pick(rng, options):
    return list(options)[rng.integers(len(options))]


def answers(matrix):
    return np.divmod(np.repeat(np.arange(matrix.size), matrix.ravel()), len(matrix))


def one_class(true, called):
    """Every metric, from whether each image is of the class, and whether it is called so."""
    tn, fp, fn, tp = metrics.confusion_matrix(true, called, labels=[False, True]).ravel()
    recall, specificity = tp / (tp + fn), tn / (tn + fp)
    return {
        "accuracy": metrics.accuracy_score(true, called),
        "recall": recall,
        "specificity": specificity,
        "precision": metrics.precision_score(true, called),
        "f1": metrics.f1_score(true, called),
        "npv": metrics.precision_score(~true, ~called),
        "fpr": 1 - specificity,
        "fnr": 1 - recall,
        "balanced": metrics.balanced_accuracy_score(true, called),
        "kappa": metrics.cohen_kappa_score(true, called),
        "mcc": metrics.matthews_corrcoef(true, called),
        "lr+": recall / (1 - specificity),
        "lr-": (1 - recall) / specificity,
        **{"tp": tp, "fn": fn, "fp": fp, "tn": tn},
    }


def by_class(matrix):
    true, called = answers(matrix)
    return pd.DataFrame(
        {CLASSES[c]: one_class(true == c, called == c) for c in range(len(matrix))}
    ).T


def of_model(matrix, way):
    """One row: of the first class, an average, or that class's with a macro F1."""
    true, called, classes = *answers(matrix), by_class(matrix)
    if way in ("macro", "weighted"):
        weights = matrix.sum(1) if way == "weighted" else None
        row = {name: np.average(classes[name], weights=weights) for name in SHARES}
    else:
        row = dict(classes.iloc[0][list(NAMES) if len(matrix) == 2 else SHARES])
    row["f1"] = classes["f1"].mean() if way == "mixed" else row["f1"]
    return row | {
        "accuracy": metrics.accuracy_score(true, called),
        "balanced": metrics.balanced_accuracy_score(true, called),
        "kappa": metrics.cohen_kappa_score(true, called),
        "mcc": metrics.matthews_corrcoef(true, called),
    }


class Style:
    def __init__(self, rng):
        self.percent, self.decimals = rng.random() < 0.6, int(rng.integers(2, 5))
        self.sign = "%" if self.percent and rng.random() < 0.3 else ""
        self.truncates = rng.random() < 0.15
        self.names = {name: pick(rng, spellings) for name, spellings in NAMES.items()}

    def __call__(self, name, value):
        if not np.isfinite(value):
            return str(value)
        if name in ("tp", "fn", "fp", "tn"):
            return str(int(value))
        in_percent = self.percent and name in SHARES and name not in ("kappa", "mcc")
        value, decimals = value * (100 if in_percent else 1), self.decimals - 2 * in_percent
        value = np.trunc(value * 10**decimals) / 10**decimals if self.truncates else value
        return f"{value:.{decimals}f}{self.sign * in_percent}"


def some_metrics(rng, offered):
    chosen = rng.choice(list(offered), min(len(offered), rng.integers(2, 8)), replace=False)
    return [name for name in offered if name in chosen]


def workbook(frame):
    content = io.BytesIO()
    frame.to_excel(content)
    return content.getvalue()


WRITERS = {
    "CSV": lambda frame: (frame.to_csv(), ".csv"),
    "semicolons": lambda frame: (
        frame.map(lambda cell: str(cell).replace(".", ",")).to_csv(sep=";"),
        ".csv",
    ),
    "tabs": lambda frame: ("Table 2. Test results\n" + frame.to_csv(sep="\t"), ".txt"),
    "Markdown": lambda frame: (frame.to_markdown(disable_numparse=True), ".md"),
    "LaTeX": lambda frame: (frame.to_latex(escape=True).replace("±", r"$\pm$"), ".tex"),
    "HTML": lambda frame: (frame.to_html(), ".html"),
    "aligned": lambda frame: (frame.to_string(col_space=36), ".txt"),
    "workbook": lambda frame: (workbook(frame), ".xlsx"),
}


def written(rng, frame, **options):
    return Printed(*pick(rng, WRITERS.values())(frame), options)


def counts_of(matrix):
    return dict(zip(CLASSES, matrix.sum(1).tolist(), strict=False))


def report(rng, matrix):
    names, digits = CLASSES[: len(matrix)] if rng.random() < 0.7 else None, int(rng.integers(2, 5))
    text = metrics.classification_report(*answers(matrix), target_names=names, digits=digits)
    from_pdf = "\n".join(" ".join(line.split()) for line in text.splitlines() if line)
    return Printed(pick(rng, [text, text, from_pdf]))


def saved_report(rng, matrix):
    names = CLASSES[: len(matrix)] if rng.random() < 0.7 else None
    whole = metrics.classification_report(*answers(matrix), target_names=names, output_dict=True)
    frame = pd.DataFrame(whole).round(pick(rng, [3, 4, 17])).astype(str)
    return (
        Printed(str(whole))
        if rng.random() < 0.1
        else written(rng, pick(rng, [frame.T, frame.T, frame]))
    )


def class_rows(rng, matrix):
    style, classes, sizes = Style(rng), by_class(matrix), matrix.sum(1)
    columns = some_metrics(rng, NAMES)
    rows = {
        label: dict(row) | {"n": n}
        for (label, row), n in zip(classes.iterrows(), sizes, strict=True)
    }
    hot = [np.eye(len(matrix), dtype=bool)[each].ravel() for each in answers(matrix)]
    averages = {
        "Micro avg": one_class(*hot),
        "Macro avg": classes[SHARES].mean(),
        "Weighted avg": classes[SHARES].T @ sizes / sizes.sum(),
    }
    for label in list(averages)[rng.integers(4) :]:
        rows[label] = {name: averages[label][name] for name in SHARES} | {"n": sizes.sum()}
    cells = {
        label: {style.names[c]: style(c, row[c]) if c in row else "" for c in columns}
        | {"Support": str(row["n"])}
        for label, row in rows.items()
    }
    return written(rng, pd.DataFrame(cells).T.rename_axis(pick(rng, [None, "Class"])))


def model_rows(rng, matrix):
    style, way = Style(rng), pick(rng, ["class", "class", "macro", "weighted", "mixed"])
    rival = np.array([rng.multinomial(row.sum(), (row + 1) / (row + 1).sum()) for row in matrix])
    rows = {"ResNet-50": of_model(matrix, way), "VGG 16": of_model(rival, way)}
    columns = some_metrics(rng, rows["ResNet-50"])
    cells = {m: {style.names[c]: style(c, row[c]) for c in columns} for m, row in rows.items()}
    frame = pd.DataFrame(cells)
    sizes = pick(rng, [{"counts": counts_of(matrix)}] * 3 + [{"total": int(matrix.sum())}, {}])
    if "counts" not in sizes and len(matrix) > 2:
        sizes["which"] = Which(classes=len(matrix))
    return written(rng, frame if rng.random() < 0.2 else frame.T.rename_axis("Model"), **sizes)


def sentence(rng, matrix):
    style, row = Style(rng), of_model(matrix, "class" if len(matrix) == 2 else "macro")
    template, joint = pick(rng, [("{}={}", " "), ("{}: {}", ", "), ("a {} of {}", ", ")])
    text = joint.join(
        template.format(style.names[c], style(c, row[c])) for c in some_metrics(rng, row)
    )
    if len(matrix) > 2:
        return Printed(text, "claims", {"counts": counts_of(matrix)})
    sizes = [
        "positives={} negatives={}".format(*matrix.sum(1)),
        f"n={matrix.sum()}",
        f"on {matrix.sum()} images",
    ]
    return Printed(f"{text} {pick(rng, sizes)}", "claims")


def confusion(rng, matrix):
    names = CLASSES[: len(matrix)]
    frame = pd.DataFrame(matrix, names, names)
    named = pd.DataFrame(
        matrix.T, [f"Predicted {n}" for n in names], [f"Actual {n}" for n in names]
    )
    totals = frame.assign(Total=matrix.sum(1))
    forms = [
        Printed(str(matrix)),
        Printed(repr(matrix)),
        Printed(f"{matrix}\n{report(rng, matrix).content}"),
    ]
    return pick(rng, [*forms, *(written(rng, each.astype(str)) for each in (frame, named, totals))])


def with_spread(rng, matrix):
    style, kind, count = Style(rng), pick(rng, ["runs", "folds", "interval"]), pick(rng, [3, 5, 10])
    rates = (matrix + 0.1) / (matrix + 0.1).sum(1, keepdims=True)
    sizes = np.tile(matrix.sum(1), (count, 1))
    if kind == "folds":
        sizes = (
            1 + np.array([rng.multinomial(n, rng.dirichlet([8] * count)) for n in matrix.sum(1)]).T
        )
    runs = [np.array(list(map(rng.multinomial, each, rates))) for each in sizes]
    way = "class" if len(matrix) == 2 else "macro"
    rows = pd.DataFrame(of_model(each, way) for each in runs)[SHARES]
    centre = rows.iloc[0] if kind == "interval" else rows.mean()
    cells = {
        style.names[c]: f"{style(c, centre[c])} ± {style(c, rows[c].std())}"
        for c in some_metrics(rng, SHARES)
    }
    counts = dict(
        zip(CLASSES, (sizes.sum(0) if kind == "folds" else sizes[0]).tolist(), strict=False)
    )
    return written(rng, pd.DataFrame({"Ours": cells}).T.rename_axis("Method"), counts=counts)


FORMS = [report, saved_report, class_rows, model_rows, sentence, confusion, with_spread]


def true_table(form, seed):
    rng = np.random.default_rng(seed)
    (matrix,) = random_matrices(rng, runs=1, classes=pick(rng, [2, 2, 2, 3, 3, 4, 5]), most=5000)
    with warnings.catch_warnings(action="ignore"):
        return form(rng, matrix)


def table_with_a_change(seed):
    """Two points off in a figure that the others determine; and that figure's true text."""
    rng = np.random.default_rng(seed)
    (matrix,) = random_matrices(rng, runs=1, classes=pick(rng, [2, 2, 3, 4]), most=5000)
    style, columns = Style(rng), ["accuracy", "recall", "specificity", "precision", "f1"]
    style.decimals, style.truncates = int(rng.integers(3, 5)), False
    with warnings.catch_warnings(action="ignore"):
        rows = by_class(matrix).to_dict("index")
    columns += rng.choice(SHARES[5:], 2, replace=False).tolist()
    rows = {"Ours": rows["COVID-19"]} if len(matrix) == 2 and rng.random() < 0.7 else rows
    row, name = rows[pick(rng, rows)], pick(rng, columns)
    true = style(name, row[name])
    row[name] += 0.02 if row[name] < 0.02 or (row[name] <= 0.98 and rng.random() < 0.5) else -0.02
    cells = {
        label: {style.names[c]: style(c, each[c]) for c in columns} for label, each in rows.items()
    }
    return written(rng, pd.DataFrame(cells).T, counts=counts_of(matrix)), true
