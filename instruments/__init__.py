"""Instruments: what a model holds, how fast it runs, and where it goes wrong."""
