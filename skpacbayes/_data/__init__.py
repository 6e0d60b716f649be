"""Containers, labels, subjects, hashes and fingerprints. It loads no torch."""
