"""Generates the scenarios of test_random_queries.py, runs them, and shrinks those that fail."""
