"""Setup and inspection functions for the lab tests.

None of them uses the collection's code, so that a bug in the collection cannot also hide its own symptom.
"""
