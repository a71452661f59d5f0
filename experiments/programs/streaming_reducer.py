"""A Hadoop Streaming reducer: the sum of the counts of each word."""

import sys

last, total = None, 0
for line in sys.stdin:
    word, _, count = line.partition("\t")
    if word != last:
        if last is not None:
            sys.stdout.write(f"{last}\t{total}\n")
        last, total = word, 0
    total += int(count)
if last is not None:
    sys.stdout.write(f"{last}\t{total}\n")
