"""The operations in torch: for GPUs, and as the floating-point reference."""
