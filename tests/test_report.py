"""The report in a real browser, and the other exports."""

import shutil

import pytest

import harness
from tests.helpers import ALL, Cli, read_csv, write_classes, write_textures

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


def test_the_report_opens_with_the_leaderboards_answers_and_works_offline(
    browser, report, demo_run
):
    page, events = opened(browser, report)
    written = (demo_run.folder / "leaderboard.md").read_text().replace("\\", "")
    answers = page.locator("main > .answers dd")
    assert answers.count() == 4
    assert all(text in written for text in answers.all_inner_texts())
    assert answers.last.bounding_box()["y"] < 800
    assert all(words in page.inner_text("body") for words in ("synthetic", *ALL))
    assert events == []


def test_each_paper_has_its_claim_our_figure_and_the_reason(browser, report, demo_run):
    page, _ = opened(browser, report)
    assert page.locator(".paper").count() == 5
    claim, ours, why = page.locator(".paper").first.locator("dd").all_inner_texts()
    assert "98.26%" in claim
    assert f"{100 * demo_run.rows()['bayes-squeezenet']['accuracy']:.1f}%" in ours
    assert "Our run differs from the paper's in its images" in why


def test_the_keyboard_picks_a_method_and_shows_all_of_it_together(browser, report, demo_run):
    page, _ = opened(browser, report)
    page.get_by_label("Method", exact=True).focus()
    page.keyboard.type("fusion")
    panel = page.locator(".panel:visible")
    assert panel.get_attribute("aria-label") == "fusion"
    counts = [int(text) for text in panel.locator(".matrix tbody td").all_inner_texts()]
    assert counts == [count for line in demo_run.rows()["fusion"]["confusion"] for count in line]
    for part in (
        "ROC curve",
        "Calibration",
        "Search of efficientnet",
        "against latency",
        "Heat maps",
    ):
        assert part in panel.inner_text()
    assert (
        panel.locator("img").evaluate_all("all => all.map(each => each.naturalWidth)")[:3]
        == [64] * 3
    )


def test_the_keyboard_sorts_tables_by_amount_across_units(browser, report, demo_run):
    page, _ = opened(browser, report)
    sizes = {name: row["model_bytes"] for name, row in demo_run.rows().items()}
    for extreme in (min, max):
        page.get_by_role("button", name="Size").first.press("Enter")
        assert page.inner_text("tbody tr td.left").split()[0] == extreme(sizes, key=sizes.get)


@pytest.mark.parametrize("width", [375, 1280])
def test_a_table_that_is_cut_off_says_so_and_charts_can_be_read(browser, report, width):
    page, _ = opened(browser, report, width)
    table = page.locator(".table").first
    page.wait_for_selector(".scroll[tabindex]")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert table.locator(".more").is_visible() == (width == 375)
    heights = page.locator(".panel:visible text").evaluate_all(
        "all => all.map(text => text.getScreenCTM()).map(m => 13 * Math.hypot(m.a, m.b))"
    )
    assert min(heights) > 11
    if width == 375:
        table.locator(".scroll").press("ArrowRight")
        page.wait_for_function("() => document.querySelector('.scroll').scrollLeft > 0")


def test_printing_keeps_every_column(browser, report):
    page, _ = opened(browser, report, width=700)  # A4, within its margins.
    page.emulate_media(media="print")
    edges = page.locator("table:visible").evaluate_all(
        "all => all.map(t => t.getBoundingClientRect().right)"
    )
    assert len(edges) > 2
    assert max(edges) <= 700
    matrix, charts = (
        page.locator(f".panel:visible {part}").bounding_box() for part in (".matrix", ".tiles")
    )
    assert matrix["y"] + matrix["height"] <= charts["y"]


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


@pytest.mark.parametrize("lacks_a_class", [False, True])
def test_external_images_of_fewer_classes_have_their_own_line_of_chance(
    browser, cli, patches, lacks_a_class
):
    write_textures(cli.folder / "other", 5)
    if lacks_a_class:
        shutil.rmtree(min(each for each in (cli.folder / "other").iterdir() if each.is_dir()))
    harness.run("thumbnail", patches, budget="smoke", external=["other"])
    cli("leaderboard --plot plot.svg")
    assert ("chance on the external" in (cli.folder / "plot.svg").read_text()) == lacks_a_class
    page, _ = opened(browser, harness.report(cli.folder))
    lines = [line.get_attribute("style") for line in page.locator(".external-chance").all()]
    assert lines == ["left: 50.0%"] * lacks_a_class


def test_users_names_stay_text_in_markdown_latex_and_csv(odd_names):
    from markdown_it import MarkdownIt

    html = (
        MarkdownIt()
        .enable("table")
        .render((odd_names.folder / "leaderboard.md").read_text() + odd_names.pages())
    )
    assert "&lt;img src=x onerror=alert(1)&gt;" in html
    assert NAMES[1].replace("&", "&amp;") in html
    assert (
        r"=1+1 \textbar{} \$x\_\textasciicircum{}\{ 50\% \& {*}y{*}"
        in odd_names("leaderboard --format latex").stdout
    )
    (row,) = read_csv(odd_names("leaderboard --format csv").stdout)
    assert (row["dataset"], float(row["accuracy"])) == (f"'{DATASET}", 1)
