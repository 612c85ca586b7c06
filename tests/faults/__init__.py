"""The fault campaigns of docs/testing.md. tools/faults.py runs them whole, and the tests in part.

A campaign is a generator of `(name, trial)`. Calling a trial raises if a promise was broken, and
returns what it measured, or None.
"""
