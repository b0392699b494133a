"""Evalsets: their files, their storage, and capture from traces."""
