"""A Hadoop Streaming mapper: each word, with a count of 1."""

import sys

write = sys.stdout.write
for line in sys.stdin:
    for word in line.split():
        write(f"{word}\t1\n")
