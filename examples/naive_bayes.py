"""Train a naive Bayes classifier on a table of `label` and `text`, with add-one smoothing.

hop run examples/naive_bayes.py reviews.csv -o model/
"""

import sys

import polars as pl

import hop

documents = hop.read_csv(sys.argv[1:])
counts = documents.words("text", lower=True).group_by("label", "word").agg(n=hop.count()).cache()
labels = counts.group_by("label").agg(words=hop.sum("n"))
vocabulary = counts.agg(vocabulary=hop.count_distinct("word"))
priors = documents.group_by("label").agg(documents=hop.count())

job = (
    counts.join(labels, on="label")
    .join(priors.join(documents.agg(total=hop.count()), how="cross"), on="label")
    .join(vocabulary, how="cross")
    .select(
        "label",
        "word",
        prior=pl.col("documents") / pl.col("total"),
        likelihood=(pl.col("n") + 1) / (pl.col("words") + pl.col("vocabulary")),
    )
)
