"""A contributor's BibTeX file, as people and reference managers write it."""

import pytest

from harness import InputError
from harness.views.references import References

OTHER = "@misc{other, title = {Other}, keywords = {how data mine themselves, mine-too}}\n"


def cited(folder, text, references=None):
    folder.mkdir(exist_ok=True)
    (folder / "references.bib").write_bytes(text if isinstance(text, bytes) else text.encode())
    references = references or References()
    return references.cite(folder, "mine"), references.as_bibtex()


@pytest.mark.parametrize(
    "entry",
    [
        "@article{ours, title = {Ours}, keywords = {mine}}",
        '  @ARTICLE{ours,\r\n\tTITLE="Ours",\r\n\tKEYWORDS="X-ray; Mine",\r\n}',
        "@article(ours, title = {Ours}, keywords = {{mine}, lung})",
        "@article{ours, title = {Ours}, abstract = {As\n@someone says}, keywords = {lung,\n mine}}",
    ],
)
def test_only_the_entry_that_names_the_method_is_cited(tmp_path, entry):
    keys, bibtex = cited(tmp_path, f"\ufeff% me@home\n{OTHER}{entry}\n@comment{{jabref-meta: x;}}")
    assert (keys, bibtex) == (["ours"], entry.strip().replace("\r", "") + "\n")


def test_an_entry_brings_its_abbreviations_and_its_parent(tmp_path):
    string, parent = '@string{rad = "Radiology"}', "@proceedings{all, title = rad}"
    entry = "@inproceedings{ours, crossref = {all}, keywords = {mine}}"
    assert cited(tmp_path, f"{string}\n{parent}\n{entry}")[1].split("\n\n") == [
        string,
        entry,
        f"{parent}\n",
    ]


def test_one_key_in_two_files_cites_two_works(tmp_path):
    references, entry = References(), "@article{%s, title = {%s}, keywords = {mine}}"
    assert cited(tmp_path / "a", entry % ("art", "One"), references)[0] == ["art"]
    assert cited(tmp_path / "b", entry % ("art", "One"), references)[0] == ["art"]
    keys, bibtex = cited(tmp_path / "c", entry % ("Art", "Two"), references)
    assert keys == ["Art-2"]
    assert bibtex.split("\n\n") == [entry % ("art", "One"), entry % ("Art-2", "Two") + "\n"]


@pytest.mark.parametrize("typed", ["all", "ALL"])
@pytest.mark.parametrize("link", ["crossref = {%s}", 'CROSSREF="%s"'])
def test_a_parent_never_replaces_another_files_entry(tmp_path, link, typed):
    references, first = References(), "@article{all, title = {One}, keywords = {mine}}"
    entry, parent = f"@inproceedings{{ours, {link}, keywords = {{mine}}}}", "@book{%s, year = 2020}"
    cited(tmp_path / "a", first, references)
    keys, bibtex = cited(tmp_path / "b", f"{parent % 'all'}\n{entry % typed}", references)
    assert keys == ["ours"]
    assert bibtex.strip().split("\n\n") == [first, entry % "all-2", parent % "all-2"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"\n@article{{ours, title = {{Ours, keywords = {{mine}}\n{OTHER}", "line 2"),
        ("@misc{ours, title = {A}}\n@misc{ours, keywords = {mine}}", "repeats a key"),
        ("@misc{ours, author = {Müller}, keywords = {mine}}".encode("latin-1"), "not UTF-8"),
    ],
)
def test_an_entry_that_cannot_be_read_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        cited(tmp_path, text)
