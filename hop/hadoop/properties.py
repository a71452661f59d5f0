"""A job's Hadoop properties, under their old names and their new."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from xml.etree import ElementTree

from spill.errors import HopError

_NEW_NAMES = {
    "fs.default.name": "fs.defaultFS",
    "key.value.separator.in.input.line": (
        "mapreduce.input.keyvaluelinerecordreader.key.value.separator"
    ),
    "map.input.file": "mapreduce.map.input.file",
    "map.input.length": "mapreduce.map.input.length",
    "map.input.start": "mapreduce.map.input.start",
    "map.output.key.field.separator": "mapreduce.map.output.key.field.separator",
    "mapred.cache.archives": "mapreduce.job.cache.archives",
    "mapred.cache.files": "mapreduce.job.cache.files",
    "mapred.input.dir": "mapreduce.input.fileinputformat.inputdir",
    "mapred.job.id": "mapreduce.job.id",
    "mapred.job.name": "mapreduce.job.name",
    "mapred.line.input.format.linespermap": "mapreduce.input.lineinputformat.linespermap",
    "mapred.linerecordreader.maxlength": "mapreduce.input.linerecordreader.line.maxlength",
    "mapred.map.max.attempts": "mapreduce.map.maxattempts",
    "mapred.map.tasks": "mapreduce.job.maps",
    "mapred.map.tasks.speculative.execution": "mapreduce.map.speculative",
    "mapred.mapoutput.key.class": "mapreduce.map.output.key.class",
    "mapred.mapoutput.value.class": "mapreduce.map.output.value.class",
    "mapred.max.split.size": "mapreduce.input.fileinputformat.split.maxsize",
    "mapred.min.split.size": "mapreduce.input.fileinputformat.split.minsize",
    "mapred.output.compress": "mapreduce.output.fileoutputformat.compress",
    "mapred.output.compression.codec": "mapreduce.output.fileoutputformat.compress.codec",
    "mapred.output.dir": "mapreduce.output.fileoutputformat.outputdir",
    "mapred.output.key.class": "mapreduce.job.output.key.class",
    "mapred.output.key.comparator.class": "mapreduce.job.output.key.comparator.class",
    "mapred.output.value.class": "mapreduce.job.output.value.class",
    "mapred.output.value.groupfn.class": "mapreduce.job.output.group.comparator.class",
    "mapred.reduce.max.attempts": "mapreduce.reduce.maxattempts",
    "mapred.reduce.tasks": "mapreduce.job.reduces",
    "mapred.skip.map.max.skip.records": "mapreduce.map.skip.maxrecords",
    "mapred.skip.reduce.max.skip.groups": "mapreduce.reduce.skip.maxgroups",
    "mapred.task.id": "mapreduce.task.attempt.id",
    "mapred.task.is.map": "mapreduce.task.ismap",
    "mapred.task.partition": "mapreduce.task.partition",
    "mapred.task.timeout": "mapreduce.task.timeout",
    "mapred.text.key.comparator.options": "mapreduce.partition.keycomparator.options",
    "mapred.text.key.partitioner.options": "mapreduce.partition.keypartitioner.options",
    "mapred.textoutputformat.separator": "mapreduce.output.textoutputformat.separator",
    "mapred.tip.id": "mapreduce.task.id",
}
_OLD_NAMES = {new: old for old, new in _NEW_NAMES.items()}

_UNCHANGING = {
    r"(mapreduce\.(job|map)\.output\.(key|value)\.class)": r"org\.apache\.hadoop\.io\.Text",
    r"mapreduce\.(map\.skip\.maxrecords|reduce\.skip\.maxgroups)": "0",
    r"stream\.(map|reduce)\.input": "(?i)text",
    r"stream\.(map|reduce)\.output": "(?i)text|keyonlytext",
    r"textinputformat\.record\.delimiter": "\n",
    r"fs\.defaultFS": "local|file:/*",
    r"mapreduce\.input\.linerecordreader\.line\.maxlength": "2147483647",
    r"stream\.recordreader\..*": "",
    r"(mapred|mapreduce|stream)\.(?!.*(committer|sort|plugin|collector)).*\.class": "",
}
"""Properties that would change the result, each with the values that do not."""
INPUT_FORMAT, OUTPUT_FORMAT, PARTITIONER, COMPARATOR = _CLASSES = (
    "mapred.input.format.class",
    "mapred.output.format.class",
    "mapred.partitioner.class",
    "mapreduce.job.output.key.comparator.class",
)
REDUCES = "mapreduce.job.reduces"


class Properties:
    """Of two values for one property, the later holds."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self.values = {}
        for name, value in pairs:
            self.values[_NEW_NAMES.get(name, name)] = value
            _check_supported(name, value)

    def text(self, name: str, default: str = "") -> str:
        return self.values.get(name, default)

    def separator(self, name: str, may_be_empty: bool = True) -> bytes:
        separator = os.fsencode(self.text(name, "\t"))
        if b"\n" in separator or not (separator or may_be_empty):
            raise HopError(f"{name} cannot be {self.text(name)!r}. Give it other characters")
        return separator

    def number(self, name: str, default: int, least: int = 0, most: int = (1 << 63) - 1) -> int:
        text = self.text(name, str(default)).strip()
        if not (re.fullmatch("[0-9]{1,19}", text) and least <= int(text) <= most):
            limits = f"from {least} to {most}" if most < 1 << 31 else f"of {least} or more"
            raise HopError(f"{name} must be a whole number {limits}, not {text!r}")
        return int(text)

    def flag(self, name: str, default: bool) -> bool:
        text = self.text(name, str(default)).strip()
        if text.lower() not in ("true", "false"):
            raise HopError(f"{name} must be true or false, not {text!r}")
        return text.lower() == "true"

    def java_class(self, name: str, default: str, *others: str) -> str:
        """The simple name of one of these classes of Hadoop's."""
        given = self.text(name, default).strip()
        if (known := hadoop_class(given)) not in (default, *others):
            choices = ", ".join(filter(None, (default, *others)))
            raise HopError(f"the class {given} is not supported, for {name}. HOP has {choices}")
        return known


def hadoop_class(name: str) -> str:
    """Without its package, if that is Hadoop's."""
    return name.rpartition(".")[2] if name.startswith("org.apache.hadoop.") else name


def as_environment(properties: Mapping[str, str]) -> dict[str, str]:
    return {
        re.sub("[^A-Za-z0-9]", "_", spelling): value
        for name, value in properties.items()
        for spelling in (name, _OLD_NAMES.get(name, name))
    }


def assignments(flag: str, texts: Iterable[str]) -> Iterator[tuple[str, str]]:
    for text in texts:
        name, equals, value = text.partition("=")
        if not (name.strip() and equals):
            raise HopError(f"{flag} takes NAME=VALUE, not {text!r}")
        yield name.strip(), value


def read_configuration(path: str) -> list[tuple[str, str]]:
    try:
        entries = ElementTree.parse(path).iter("property")
    except (OSError, ElementTree.ParseError) as error:
        raise HopError(f"cannot read {path} as a Hadoop configuration file: {error}") from None
    return [(each.findtext("name", "").strip(), each.findtext("value", "")) for each in entries]


def _check_supported(given: str, value: str) -> None:
    name = _NEW_NAMES.get(given, given)
    harmless = next((v for names, v in _UNCHANGING.items() if re.fullmatch(names, name)), None)
    if not (harmless is None or name in _CLASSES or re.fullmatch(harmless, value)):
        raise HopError(
            f"{given}={value} is not supported, and would change the result. "
            "Leave it out if the job can do without it"
        )
