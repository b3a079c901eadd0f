"""Quicker routes on a CPU to what plain PyTorch computes. None of them edits a network."""
