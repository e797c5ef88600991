"""Collecting on several machines, with Ray."""
