"""Seeded schemas and concurrent work on them, for test_differential.py."""
