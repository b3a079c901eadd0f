"""Figures as papers report them, read from whatever a reviewer has.

`blocks` cuts a text into tables and sentences, `tables`, `matrices` and `sentences` turn those into
claims, and `reader` puts together the ones that are about one model.
"""
