"""Writes the kernels as LLVM IR and compiles them. It runs as a program of its own."""
