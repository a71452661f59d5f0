"""Joins: which rows match, and the two ways of bringing the sides together."""
