"""What runs where and what counts: scheduling, the commit log, snapshots and worker pools."""
