"""What every layer needs: errors, progress, threads and safe file writing."""
