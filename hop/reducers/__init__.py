"""One module for each kind of job: its last map step, its shuffle and its reducer."""
