"""What a data set's name on the command line stands for: a card, a folder or a manifest."""

from dataclasses import dataclass, replace
from pathlib import Path

from harness.common.errors import InputError, unknown
from harness.data.cards import (
    Card,
    Folders,
    ImageTable,
    Lists,
    Mixture,
    Names,
    Phantoms,
    card_names,
    load_card,
)
from harness.data.choices import Choices
from harness.data.frames import frame_root, is_frame, manifest_of
from harness.data.layouts.labelling import Labeller
from harness.data.tree import shallowest, walk
from harness.storage import folders
from harness.storage.cache import cached_folder
from harness.storage.digests import digest
from harness.storage.versions import source_digest


@dataclass(frozen=True)
class Location:
    name: str
    root: Path
    card: Card
    card_name: str = ""
    """Set if it was asked for by a card's name."""
    given_path: Path | None = None
    """The folder or manifest as it was given; with `card_name`, a --data-dir of its own."""

    def parts(self) -> list["Location"]:
        """The sets whose files this one reads: itself, unless it is a mixture."""
        if isinstance(self.card.layout, Mixture):
            return [locate(part.card, self.root) for part in self.card.layout.parts]
        return [self]

    def is_present(self) -> bool:
        return self.root.is_dir() and any(self.root.iterdir())


def locate(name: str | Path, data_dir: str | Path | None = None) -> Location:
    """A card's name wins over a folder of that name, which can be written as ./NAME."""
    if is_frame(name):
        name = manifest_of(name)
    if isinstance(name, str) and name in card_names():
        given = Path(data_dir or folders.data_dir()).expanduser()
        found = _card_location(name, given.resolve())
        is_usual = found.card.synthetic or given.resolve() == folders.data_dir()
        return replace(found, card_name=name, given_path=None if is_usual else given)
    path = Path(name).expanduser()
    if str(name) and path.is_dir():
        return replace(_folder_location(path.resolve()), given_path=path)
    if path.is_file() and (root := frame_root(path)):
        layout = ImageTable(file=str(path.absolute()), folder=str(root))
        card = Card(title="Images in a DataFrame", layout=layout)
        return Location(path.stem, root, card, given_path=path)
    if path.is_file():
        root = path.parent.resolve()
        card = Card(title="Images in a manifest", layout=ImageTable(file=path.name))
        own_name = root.name if path.stem.lower() == "manifest" else path.stem
        return Location(own_name, root, card, given_path=path)
    if path.suffix or "/" in str(name):
        raise InputError(f"There is no folder or manifest at {path}.")
    raise unknown("data set", str(name), card_names())


def _folder_location(root: Path) -> Location:
    """A folder with a card's name and no other classes is that set, and gets its patient rule."""
    # `harness list` needs no decoder.
    from harness.data.layouts.folders import image_files, read_folders
    from harness.data.layouts.names import read_names

    plain = Card(title="A folder of images")
    if root.name in card_names() and (card := load_card(root.name)).downloads:
        if isinstance(card.layout, Folders):
            listing = read_folders(*image_files(root, walk(root)), plain, Choices())
            labels = {sample.label for sample in listing.samples}
            fits = all(Labeller(card.labels).match(label) for label in labels)
        elif isinstance(card.layout, Names):
            fits = bool(read_names(root, card, card.layout).samples)
        else:
            paths, layout = walk(root), card.layout
            lists = (
                layout.files.values()
                if isinstance(layout, Lists)
                else [getattr(layout, "file", "")]
            )
            fits = all(shallowest(paths, name) for name in lists)
        if fits:
            return Location(root.name, root, card)
    return Location(root.name, root, plain)


def _card_location(name: str, data_dir: Path) -> Location:
    card = load_card(name)
    layout = card.layout
    if isinstance(layout, Phantoms):

        def generate(folder: Path) -> None:
            from harness.data.phantoms import write_phantoms

            write_phantoms(folder, layout)

        key = digest(layout, source_digest("data/phantoms.py"))
        return Location(name, cached_folder("phantoms", key, generate), card)
    return Location(name, data_dir if isinstance(layout, Mixture) else data_dir / name, card)
