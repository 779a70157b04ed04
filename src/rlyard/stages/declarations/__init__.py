"""What the pipeline must know of each stage before it runs. Each module lists its `STAGES`."""
