"""Quicker routes to what plain PyTorch computes."""
