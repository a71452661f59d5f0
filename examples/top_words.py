"""The commonest words, with error bars as they converge.

hop run examples/top_words.py books/
"""

import sys

import hop

words = hop.read_text(sys.argv[1:]).words(lower=True, pattern=r"\w+", stop_words=["the", "a", "of"])
job = words.group_by("word").agg(count=hop.count()).top(20, by="count")
