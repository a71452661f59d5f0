"""Showing plans and snapshots: what the terminal, the dashboard and notebooks have in common."""
