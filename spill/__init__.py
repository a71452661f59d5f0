"""Moving keyed batches: partition, sort, spill file, merge, and push with acks and credit."""
