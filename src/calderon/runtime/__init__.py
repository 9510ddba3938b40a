"""What every layer needs: errors, safe files, threads, seeds, progress, options and tables."""
