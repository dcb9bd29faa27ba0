"""The C kernel for CPUs, and what compiles and calls it."""
