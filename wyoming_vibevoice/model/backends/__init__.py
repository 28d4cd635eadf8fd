"""What carries out the network's operations: compiled kernels on a CPU, or torch."""
