"""Metrics and statistics, computed from per-image predictions without torch."""
