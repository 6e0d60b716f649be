"""The detectors of leaks, and of copied, dependent and reused rows. None can lower a bound."""
