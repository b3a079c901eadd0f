"""`paper-grouped`: a paper's steps, but split by group first, and with nothing chosen on a test."""

from msgspec.structs import replace

from harness.plugin import PaperProtocol
from harness.protocols.paper import Paper


class PaperGrouped(Paper):
    name = "paper-grouped"
    in_words = (
        "Each method followed its paper's own steps, except that each group was kept on one side "
        "of the split"
    )
    by_group = True
    shares_search = False  # One repeat's training images are another's test images.

    def steps(self, declared: PaperProtocol | None) -> PaperProtocol:
        steps = super().steps(declared)
        headline = "mean" if steps.headline == "best" else steps.headline
        return replace(steps, pick_head_on_test=False, headline=headline)
