"""Files, processes, threads, plugins and compiling."""
