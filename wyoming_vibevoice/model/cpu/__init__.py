"""The int8 path. Its kernels are compiled for this CPU at start, by the LLVM inside `llvmlite`.

docs/performance.md says why no library's kernel would do.
"""
