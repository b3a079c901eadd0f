"""Stored results, and the leaderboard that is computed from them."""
