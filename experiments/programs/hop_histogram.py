"""Two jobs: count each word, then count the words that have each count."""

import sys

import hop

counts = hop.read_text(sys.argv[1]).words().group_by("word").agg(count=hop.count())
job = counts.group_by("count").agg(words=hop.count()).top(20, by="words")
