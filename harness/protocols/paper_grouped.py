"""`paper-grouped`: a paper's steps, but with the split by group first."""

from harness.protocols.paper import Paper


class PaperGrouped(Paper):
    name = "paper-grouped"
    by_group = True
