"""What every layer uses: tasks, the store, errors, files, limits, progress and jit."""
