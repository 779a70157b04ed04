"""What release 0.1's stages and programs use, where today's code has another shape."""
