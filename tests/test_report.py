"""The report in a real browser, and the other exports."""

import shutil

import pytest

import harness
from tests.helpers import ALL, Cli, read_csv, write_classes

DATASET = "=<b>a$x^$|"
NAMES = ["<img src=x onerror=alert(1)>", "=1+1 | $x_^{ 50% & *y*"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


def opened(browser, path, width=1280):
    """The page, offline, and all that it did besides loading itself."""
    page, events = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    page.on(
        "request",
        lambda request: (
            request.url.startswith(("data:", path.as_uri())) or events.append(request.url)
        ),
    )
    page.on("pageerror", lambda error: events.append(error))
    page.on("console", lambda message: events.append(message.text))
    page.on("dialog", lambda dialog: (events.append("dialog"), dialog.dismiss()))
    page.goto(path.as_uri())
    return page, events


@pytest.fixture(scope="module")
def report(demo_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    demo_run(f"report --output {path}")
    return path


def test_the_report_holds_every_part_and_works_offline(browser, report):
    page, events = opened(browser, report)
    captions = " ".join(page.eval_on_selector_all("img", "all => all.map(image => image.alt)"))
    for part in (
        "intervals",
        "against cost",
        "ROC and calibration",
        "convergence",
        "Heat maps",
        "Confusion matrix of fusion",
    ):
        assert part in captions
    assert page.eval_on_selector_all("img", "all => all.every(image => image.naturalWidth > 200)")
    assert all(
        words in page.inner_text("body")
        for words in ("Questions for the authors", "synthetic", *ALL)
    )
    assert events == []


def test_tables_sort_by_amount_across_units(browser, report, demo_run):
    page, _ = opened(browser, report)
    sizes = {name: row["model_bytes"] for name, row in demo_run.rows().items()}
    for extreme in (min, max):
        page.get_by_role("button", name="Size").first.click()
        assert page.inner_text("tbody tr td.left").split()[0] == extreme(sizes, key=sizes.get)


def test_the_report_fits_a_phone(browser, report):
    page, _ = opened(browser, report, width=375)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


@pytest.fixture(scope="module")
def odd_names(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("names"))
    harness.run(
        "thumbnail",
        write_classes(cli.folder / DATASET, 15, NAMES),
        budget="smoke",
        out=cli.folder,
    )
    return cli


def test_users_names_stay_text_in_the_page(browser, odd_names):
    page, events = opened(browser, harness.report(odd_names.folder))
    assert all(name in page.inner_text("body") for name in [*NAMES, DATASET])
    assert (events, page.locator("b").count()) == ([], 0)


def test_users_names_stay_text_in_plots(odd_names):
    for line in ("leaderboard --plot plot.svg", "trials thumbnail", "explain thumbnail --images 2"):
        odd_names(line)
    assert (
        DATASET.replace("<", "&lt;").replace(">", "&gt;")
        in (odd_names.folder / "plot.svg").read_text()
    )


def test_users_names_stay_text_in_markdown_latex_and_csv(odd_names):
    from markdown_it import MarkdownIt

    html = MarkdownIt().enable("table").render((odd_names.folder / "leaderboard.md").read_text())
    assert "&lt;img src=x onerror=alert(1)&gt;" in html
    assert NAMES[1].replace("&", "&amp;") in html
    assert (
        r"=1+1 \textbar{} \$x\_\textasciicircum{}\{ 50\% \& {*}y{*}"
        in odd_names("leaderboard --format latex").stdout
    )
    (row,) = read_csv(odd_names("leaderboard --format csv").stdout)
    assert (row["dataset"], float(row["accuracy"])) == (f"'{DATASET}", 1)
