"""Hand-scheduled kernels: the same programs under Plait and TVM, and the tutorial's steps."""
