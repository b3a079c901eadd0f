"""The protocols, a file each, in the order in which a lookup prefers them."""

from harness.protocols.by_source import BySource
from harness.protocols.official import Official
from harness.protocols.paper import Paper
from harness.protocols.paper_grouped import PaperGrouped
from harness.protocols.strict import Strict

STRICT, OFFICIAL, PAPER, PAPER_GROUPED = Strict(), Official(), Paper(), PaperGrouped()
PROTOCOLS = {each.name: each for each in (STRICT, BySource(), OFFICIAL, PAPER, PAPER_GROUPED)}
