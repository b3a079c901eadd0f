"""LaTeX, HTML and printed dictionaries as rows of cells, and cells without their emphasis."""

import ast
import html
import re
from contextlib import suppress

CELL = "\x1f"
"""Between the cells of a row that has been taken out of its markup."""
_MOST_SPANNED = 50
_NARROW = {0xFF01 + n: 0x21 + n for n in range(94)}
"""For the wide letters and digits of East Asian typing."""
_SYMBOLS = {"pm": "±", "kappa": "kappa", "infty": "inf", "sim": "~", "textpm": "±"}
_RULES = re.compile(
    r"\\(?:begin\{(?:tabular[x*]?|longtable|tblr)\}(?:\[\w\])?(?:\{(?:[^{}]|\{[^{}]*\})*\}){1,2}"
    r"|(?:begin|end|label|cite\w*|ref|footnote|tnote|(?:cell|row|text)?color|c(?:mid)?(?:rule|line)"
    r"|[vh]space|rule|setlength|resizebox)\*?(?:\[[^]]*\]|\([^)]*\))?\{[^{}]*\}(?:\[[^]]*\])?)"
)
_BRACED = r"\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}"


def without_markup(text: str) -> str:
    """Each row of a table in such markup becomes one line, with CELL between its cells."""
    if re.search(r"&[^\n]*(\n[^\n]*)?\\\\", text):
        return _from_latex(text)
    text = re.sub(r"(?is)<table.*?(?:</table>|$)", lambda table: _from_html(table[0]), text)
    return re.sub(
        r"\{\s*['\"](?:[^{}]|\{[^{}]*\})*\}", lambda each: _from_dictionary(each[0]), text
    )


def plain_cell(cell: str) -> str:
    cell = re.sub(r"\x1b\[[\d;]*m", "", cell).translate(_NARROW)
    cell = re.sub(r"!?\[([^]]*)\]\([^)]*\)", r"\1", cell)
    cell = re.sub(r"(?i)<sup>.*?</sup>|</?(?:sub|b|strong|i|em|u)>|\*\*|__|`|[↑↓]", "", cell)
    cell = html.unescape(re.sub(r"</?[a-zA-Z][^>]*>", " ", cell))
    cell = _latex_text(cell) if re.search(r"\$.*\$|\\[%_]", cell) else cell
    return re.sub(r"^([*_])(.+)\1$", r"\2", " ".join(cell.split()))


def _from_latex(text: str) -> str:
    text = re.sub(r"(?m)(?<![\\\d])(?<!\d )(?<!\()%.*$", "", text)
    # A stacked heading has line breaks of its own.
    text = re.sub(
        rf"\\(?:makecell|thead|shortstack)(?:\[\w+\])?{_BRACED}"
        r"|\\begin\{tabular\}\[\w\]\{@\{\}\w@\{\}\}(.*?)\\end\{tabular\}",
        lambda match: (match[1] or match[2] or "").replace("\\\\", " "),
        text,
    )
    text = re.sub(rf"\\caption{_BRACED}|\\end\{{tabular.?\}}", r"\\\\\1 \\\\", text)
    text = re.sub(r"\\multirow(?:\[\w\])?\{[^}]*\}(?:\{[^}]*\}|\*)", "", _RULES.sub("", text))
    lines = []
    for row in re.split(r"\\\\(?:\[[^]]*\])?|\\tabularnewline", text):
        cells = []
        for cell in re.split(r"(?<!\\)&", row):
            span = re.search(r"\\multicolumn\{(\d+)\}\{(?:[^{}]|\{[^{}]*\})*\}", cell)
            shown = _latex_text(cell.replace(span[0], "") if span else cell)
            cells += [shown] * (min(int(span[1]), _MOST_SPANNED) if span else 1)
        lines.append(CELL.join(cells))
    return "\n".join(filter(None, lines))


def _latex_text(cell: str) -> str:
    cell = re.sub(r"\$\^(\{[^}]*\}|\\?[a-z*]+)\$|\^\{?(\*+|\\d+agger)\}?", "", cell)
    cell = re.sub(r"\\([a-zA-Z]+)\*?", lambda command: _SYMBOLS.get(command[1], ""), cell)
    cell = re.sub(r"(?<!\\)[{}$^_]|\\[,;! ]", "", cell.replace("~", " "))
    return " ".join(cell.replace("\\", "").split())


def _from_html(table: str) -> str:
    lines, carried = [], dict[int, int]()
    for row in re.findall(r"(?is)<tr\b.*?(?=<tr\b|$)", table):
        cells: list[str] = []
        for tag, content in re.findall(r"(?is)<t[dh]\b([^>]*)>(.*?)(?=</?t[dhr]\b|$)", row):
            while carried.get(len(cells)):  # A cell of an earlier row reaches down to here.
                carried[len(cells)] -= 1
                cells.append("")
            spans = {name: int(n) for name, n in re.findall(r"(col|row)span=\W?(\d+)", tag)}
            for _ in range(min(spans.get("col", 1), _MOST_SPANNED)):
                carried[len(cells)] = spans.get("row", 1) - 1
                cells.append(plain_cell(content))
        lines.append(CELL.join([*cells, ""][: max(2, len(cells))]))
    return "\n" + "\n".join(lines) + "\n\n"


def _from_dictionary(text: str) -> str:
    """Such as scikit-learn's report with `output_dict`."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError):
        printed = dict(ast.literal_eval(re.sub(r"np\.\w+\(([^)]*)\)", r"\1", text)))
        rows = {name: row for name, row in printed.items() if isinstance(row, dict)}
        header = list(dict.fromkeys(key for row in rows.values() for key in row))
        table = [
            ["", *header],
            *([n, *(row.get(k, "") for k in header)] for n, row in rows.items()),
        ]
        lines = [CELL.join(map(str, row)) for row in table if rows]
        loose = [f"{name}: {value}" for name, value in printed.items() if name not in rows]
        return "\n".join(["", *lines, *loose, ""])
    return text
