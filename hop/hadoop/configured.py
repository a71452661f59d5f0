"""The parts of a job that its properties decide, for Hadoop Streaming and mrjob alike."""

from hop.hadoop.key_specs import KeySpec, parse_key_specs
from hop.hadoop.part_folder import SUFFIXES, PartRules
from hop.hadoop.properties import COMPARATOR, OUTPUT_FORMAT, PARTITIONER, REDUCES, Properties
from hop.hadoop.records import MOST_PARTITIONS, Fields, Keys

MAPS = "mapreduce.job.maps"
SNAPSHOT_MAPS = 40
"""Splits to cut the input into if snapshots are wanted, as each is of whole splits."""


def keys(properties: Properties, sorts_values: bool) -> Keys:
    separator = properties.separator("mapreduce.map.output.key.field.separator", may_be_empty=False)
    comparator = properties.java_class(COMPARATOR, "Text$Comparator", "KeyFieldBasedComparator")
    ranks = _specs(properties, "keycomparator") if comparator.startswith("KeyField") else ()
    return Keys(separator, _routes(properties), ranks, sorts_values)


def fields(properties: Properties, side: str) -> Fields:
    """Of the lines that the "map" or the "reduce" side writes."""
    separator = properties.separator(f"stream.{side}.output.field.separator", may_be_empty=False)
    return Fields(separator, properties.number(f"stream.num.{side}.output.key.fields", 1, least=1))


def reduces(properties: Properties) -> int | None:
    if REDUCES not in properties.values:
        return None
    return properties.number(REDUCES, 1, most=MOST_PARTITIONS)


def may_repeat(properties: Properties) -> bool:
    return properties.flag("mapreduce.map.speculative", True)


def retries(properties: Properties) -> int | None:
    names = {f"mapreduce.{side}.maxattempts" for side in ("map", "reduce")} & {*properties.values}
    return max((properties.number(name, 4, least=1) - 1 for name in names), default=None)


def part_rules(properties: Properties, is_lazy: bool = False) -> PartRules:
    properties.java_class(OUTPUT_FORMAT, "TextOutputFormat")
    compress, suffix = "mapreduce.output.fileoutputformat.compress", ""
    if properties.flag(compress, False):
        suffix = SUFFIXES[properties.java_class(f"{compress}.codec", *SUFFIXES)]
    marks_success = properties.flag("mapreduce.fileoutputcommitter.marksuccessfuljobs", True)
    return PartRules(suffix, is_lazy, marks_success)


def _routes(properties: Properties) -> tuple[KeySpec, ...] | None:
    partitioner = properties.java_class(PARTITIONER, "HashPartitioner", "KeyFieldBasedPartitioner")
    if partitioner == "HashPartitioner":
        return None
    if (count := "num.key.fields.for.partition") in properties.values:
        last = properties.number(count, 0)
        return (KeySpec(last_field=last),) if last else ()
    return _specs(properties, "keypartitioner")


def _specs(properties: Properties, user: str) -> tuple[KeySpec, ...]:
    name = f"mapreduce.partition.{user}.options"
    return parse_key_specs(name, properties.text(name))
