"""A continuous job that watches the engine, written on HOP's public interface alone."""
