"""The operations as kernels of our own, on numpy arrays: for int8 and int4 on a CPU.

`compiler` writes the kernels, `kernels` says how they are called, and `backend` calls them.
docs/performance.md says why no library's kernel would do.
"""
