"""The check that a run which exits 0 has done no damage. It uses none of the collection's code."""
