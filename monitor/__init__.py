"""The layer above `hop`, kept for watching the engine. It holds no code yet."""
