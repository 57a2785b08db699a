"""Episodes as pictures, for files, windows and dashboards."""
