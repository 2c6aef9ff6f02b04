"""Compiled loops, and the vector extension that they are written in."""
