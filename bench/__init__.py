"""Plait's benchmarks. `python -m bench --help` lists the options."""
