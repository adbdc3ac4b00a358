"""Observing one batch that is spread over ranks. C++ decides what to send; this package sends it."""
