"""What all algorithms share: their contract, the training loop, and common parts."""
