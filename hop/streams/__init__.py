"""Jobs that run for ever: their sources, journal, windows and sinks."""
