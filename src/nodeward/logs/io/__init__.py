"""The logs' input and output: files, archives, blocks, workers and saved event files."""
