"""From the flags of `hadoop jar hadoop-streaming.jar` to a plan."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from hop.hadoop import configured
from hop.hadoop.aggregate import BETWEEN, Aggregator
from hop.hadoop.bundle import Bundle, Upload
from hop.hadoop.command import Command, Surroundings, split_command
from hop.hadoop.input_formats import InputFormat, KeysAndValues, OffsetsAndValues, Values
from hop.hadoop.inputs import LINES, SplitInput
from hop.hadoop.job import PipedJob
from hop.hadoop.key_specs import KeySpec
from hop.hadoop.phases import Identity, Phase, Program
from hop.hadoop.plans import PipedPlan
from hop.hadoop.properties import INPUT_FORMAT, Properties, hadoop_class
from hop.hadoop.records import Fields, Keys, Respacer
from hop.hadoop.splits import BLOCK_BYTES, AsHadoop, ByLines, Cutter
from hop.recipe import Recipe
from hop.sources.files import list_names
from jobtracker.events import Cadence
from spill.errors import HopError
from spill.places import plain_name

_CLASS = re.compile(r"(org|com|net|edu|io)(\.[a-z_]\w*)+\.[A-Z][\w$]*")
_CHOICE = re.compile(r"\{([^{}]*)\}")
_COMBINING = "CombineTextInputFormat"
_LARGEST_SCRIPT = 4 << 20
_LEAST_SNAPSHOT_SPLIT = 1 << 10
_CACHES = {"tmpfiles": False, "mapreduce.job.cache.files": False}
_CACHES |= {"tmparchives": True, "mapreduce.job.cache.archives": True}


@dataclass(frozen=True)
class Streaming:
    inputs: Sequence[str]
    mapper: str | None
    combiner: str | None
    reducer: str | None
    properties: Properties
    uploads: Sequence[Upload]
    variables: dict[str, str]
    is_lazy: bool
    is_verbose: bool

    def plan(self, cadence: Cadence | None, is_watched: bool) -> PipedPlan:
        """`is_watched` says that someone wants snapshots, or to stop early."""
        is_fine = is_watched and self._partitions > 0
        paths = [path for text in self.inputs for path in input_paths(text)]
        source = SplitInput(
            paths, self._cutter(is_fine), self._input_format(), is_fine, self._combined_bytes
        )
        rules = configured.part_rules(self.properties, self.is_lazy)
        retries = configured.retries(self.properties)
        return PipedPlan(Recipe(source, (self._job(),)), LINES, rules, cadence, retries)

    def _job(self) -> PipedJob:
        properties, may_repeat = self.properties, configured.may_repeat(self.properties)
        keys = configured.keys(properties, sorts_values=True)
        mapper = self._program("mapper", self.mapper)
        fields = Fields() if isinstance(mapper, Identity) else configured.fields(properties, "map")
        if not self._partitions:
            phase = Phase(mapper, respacer=self._respacer("map", fields))
            return PipedJob(phase, None, None, keys, None, may_repeat)
        if self._writes_only_keys("map"):
            raise HopError("stream.map.output=keyonlytext is supported only with no reducer")
        if isinstance(mapper, Identity) and self._format_name != "KeyValueTextInputFormat":
            keys = self._by_offset(keys)
        combiner, reducer = self._reduce_phases(fields)
        return PipedJob(
            Phase(mapper, fields=fields), combiner, reducer, keys, self._partitions, may_repeat
        )

    def _reduce_phases(self, map_fields: Fields) -> tuple[Phase | None, Phase]:
        properties = self.properties
        if (self.reducer or "").lower() == "aggregate":
            most = properties.number("aggregate.max.num.unique.values", (1 << 63) - 1)
            combiner = Phase(Aggregator(map_fields.separator, False, most), BETWEEN, map_fields)
            return combiner, Phase(Aggregator(self._separator, True, most), BETWEEN)
        given = properties.separator("stream.reduce.input.field.separator")
        fields = configured.fields(properties, "reduce")
        combine, reduce = (
            self._program("combiner", self.combiner),
            self._program("reducer", self.reducer),
        )
        combining = None if isinstance(combine, Identity) else Phase(combine, given, fields)
        if isinstance(reduce, Identity):
            return combining, Phase(reduce, self._separator)
        return combining, Phase(reduce, given, respacer=self._respacer("reduce", fields))

    def _by_offset(self, keys: Keys) -> Keys:
        if self._partitions > 1:
            raise HopError(
                "with no mapper the keys are byte offsets, which HOP gives to one reducer only. "
                "To key the lines by their text, use -mapper cat"
            )
        return replace(keys, ranks=(KeySpec(numeric=True),))

    def _respacer(self, side: str, fields: Fields) -> Respacer | None:
        return None if self._writes_only_keys(side) else Respacer(fields, self._separator)

    def _writes_only_keys(self, side: str) -> bool:
        return self.properties.text(f"stream.{side}.output").lower() == "keyonlytext"

    @property
    def _separator(self) -> bytes:
        return self.properties.separator("mapreduce.output.textoutputformat.separator")

    @property
    def _partitions(self) -> int:
        reduces = configured.reduces(self.properties)
        return 0 if self.reducer == "NONE" else 1 if reduces is None else reduces

    @property
    def _format_name(self) -> str:
        names = "TextInputFormat", "KeyValueTextInputFormat", "NLineInputFormat", _COMBINING
        return self.properties.java_class(INPUT_FORMAT, *names)

    @property
    def _combined_bytes(self) -> int:
        if self._format_name != _COMBINING:
            return 0
        most = self.properties.number("mapreduce.input.fileinputformat.split.maxsize", 0)
        return most or BLOCK_BYTES

    def _input_format(self) -> InputFormat:
        properties, name = self.properties, self._format_name
        is_identity = _is_identity(self.mapper)
        given = b"\t" if is_identity else properties.separator("stream.map.input.field.separator")
        ignores_key = properties.flag("stream.map.input.ignoreKey", name == "TextInputFormat")
        if name != "KeyValueTextInputFormat":
            return Values() if ignores_key and not is_identity else OffsetsAndValues(given)
        if ignores_key:
            raise HopError(f"stream.map.input.ignoreKey is not supported with {name}. Leave it out")
        between = "mapreduce.input.keyvaluelinerecordreader.key.value.separator"
        first_byte = properties.separator(between, may_be_empty=False)[:1]
        return KeysAndValues(Respacer(Fields(first_byte), given))

    def _cutter(self, is_fine: bool) -> Cutter:
        number = self.properties.number
        if self._format_name == "NLineInputFormat":
            return ByLines(number("mapreduce.input.lineinputformat.linespermap", 1, least=1))
        maps, least = configured.SNAPSHOT_MAPS, _LEAST_SNAPSHOT_SPLIT
        if not is_fine or configured.MAPS in self.properties.values:
            maps, least = max(1, number(configured.MAPS, 1)), 1
        return AsHadoop(maps, number("mapreduce.input.fileinputformat.split.minsize", least))

    def _program(self, role: str, text: str | None) -> Program:
        if text is None or _is_identity(text):
            return Identity()
        if _CLASS.fullmatch(text):
            raise HopError(f"the Java class {text} cannot be the {role}. Give a command")
        if not (words := split_command(text)):
            raise HopError(f"the {role} is empty. Give a command, such as cat")
        shipped = {os.path.realpath(each.path): each.name for each in self._uploads}
        if "/" in words[0]:  # a shipped program may still be named by the path that it had
            words[0] = shipped.get(os.path.realpath(words[0]), words[0])
        return Command(role, words, self._surroundings, text)

    @cached_property
    def _uploads(self) -> list[Upload]:
        return [
            *self.uploads,
            *(
                Upload.parse(text, is_archive)
                for name, is_archive in _CACHES.items()
                for text in filter(None, self.properties.text(name).split(","))
            ),
        ]

    @cached_property
    def _surroundings(self) -> Surroundings:
        """With nothing shipped, commands run where the client does, as in Hadoop's local mode."""
        names = {upload.name for upload in self._uploads}
        scripts = (each for each in self._scripts() if each.name.split("/")[0] not in names)
        bundle = Bundle.of([*self._uploads, *scripts], None if names else os.getcwd())
        return Surroundings.of(self.properties, bundle, self.variables, self.is_verbose)

    def _scripts(self) -> Iterator[Upload]:
        """The small files here that commands name, which would not be on other machines."""
        for text in filter(None, (self.mapper, self.combiner, self.reducer)):
            for path in map(os.path.normpath, split_command(text)):
                is_here = not path.startswith(("/", "..")) and os.path.isfile(path)
                is_namesake = shutil.which(path) and not os.access(path, os.X_OK)
                if is_here and not is_namesake and os.path.getsize(path) <= _LARGEST_SCRIPT:
                    yield Upload(path, path)


def input_paths(text: str) -> Iterator[str]:
    """Commas part paths, and `{a,b}` is either. Of those choices, some may be missing."""
    for path in filter(None, re.split(r",(?![^{}]*\})", text)):
        choices = [plain_name(re.sub("^file:(?=/[^/])", "", each)) for each in _choices(path)]
        found = [each for each in choices if len(choices) > 1 and list_names(each)]
        yield from found or choices


def _choices(path: str) -> list[str]:
    if os.path.lexists(path) or not (found := _CHOICE.search(path)):
        return [path]
    before, after = path[: found.start()], path[found.end() :]
    return [each for word in found[1].split(",") for each in _choices(before + word + after)]


def _is_identity(text: str | None) -> bool:
    return text is None or hadoop_class(text) in ("IdentityMapper", "IdentityReducer")
