"""Metrics and statistics, computed from per-image predictions with NumPy alone."""
