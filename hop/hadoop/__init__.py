"""Hadoop Streaming and mrjob programs, as plans whose mappers and reducers are child processes."""
