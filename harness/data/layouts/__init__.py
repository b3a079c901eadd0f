"""Readers for the few layouts that serve all data sets."""
