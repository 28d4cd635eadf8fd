"""What the model computes. It is written once, over the operations in `backend`."""
