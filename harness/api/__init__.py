"""The Python API. Each command is a thin call of one of these functions."""
