"""Inputs, and how they are cut into tasks."""
