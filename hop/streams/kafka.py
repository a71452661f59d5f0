"""Kafka topics, as `kafka://HOST:PORT/TOPIC?setting=value`. Offsets are kept in our checkpoint."""

import contextlib
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from hop.streams.journal import LONGEST_LINE, Journal
from spill.errors import HopError

_PATIENCE = 10.0
_MOST_MESSAGES = 10_000


def _library() -> Any:
    try:
        import confluent_kafka
    except ImportError:
        raise HopError('Kafka needs its client: pip install ".[kafka]"') from None
    return confluent_kafka


def _parse(uri: str) -> tuple[str, dict[str, Any]]:
    parts = urlsplit(uri)
    if not (parts.netloc and parts.path.strip("/")):
        raise HopError("a Kafka address is kafka://HOST:PORT/TOPIC")
    return parts.path.strip("/"), {"bootstrap.servers": parts.netloc, "log_level": 2} | dict(
        parse_qsl(parts.query)
    )


@contextlib.contextmanager
def _explained(uri: str) -> Any:
    try:
        yield
    except _library().KafkaException as error:
        raise HopError(f"{uri.partition('?')[0]} failed: {error.args[0].str()}") from None


@dataclass
class Consumer:
    """Each message is a line."""

    uri: str
    from_beginning: bool

    def open(self, journal: Journal, stack: contextlib.ExitStack) -> None:
        self._topic, settings = _parse(self.uri)
        own = {"group.id": "hop", "enable.auto.commit": False, "enable.partition.eof": True}
        self._offsets: dict[str, int] = dict(journal.positions.get("offsets", {}))
        self._assigned: set[int] = set()
        self._behind: set[int] = set()
        with _explained(self.uri):
            self._client = _library().Consumer(own | {"auto.offset.reset": "earliest"} | settings)
            stack.callback(self._client.close)
            self._assign(at_end=not (self._offsets or self.from_beginning))
        journal.put(b"", positions={"offsets": dict(self._offsets)})

    def run(self, journal: Journal) -> None:
        next_look = time.monotonic() + _PATIENCE
        while not journal.stopped.is_set():
            if messages := self._client.consume(_MOST_MESSAGES, 0.05):
                lines = list(self._values(messages))
                fit = [line for line in lines if len(line) <= LONGEST_LINE]
                is_uneven = len(self._assigned) > 1 and bool(self._behind)
                positions = {"offsets": dict(self._offsets)}
                journal.put(b"".join(fit), b"", positions, len(lines) - len(fit), is_uneven)
            if time.monotonic() > next_look:
                with contextlib.suppress(_library().KafkaException):  # the client keeps trying
                    self._assign(at_end=False, patience=1)
                next_look = time.monotonic() + _PATIENCE

    def _values(self, messages: Iterable[Any]) -> Iterable[bytes]:
        for message in messages:
            if not (error := message.error()):
                self._offsets[str(message.partition())] = message.offset() + 1
                yield (message.value() or b"").rstrip(b"\n").replace(b"\n", b" ") + b"\n"
            elif error.code() == error._PARTITION_EOF:
                self._behind.discard(message.partition())
            elif error.fatal():
                raise HopError(f"Kafka failed: {error.str()}")

    def _assign(self, at_end: bool, patience: float = _PATIENCE) -> None:
        """Take up the partitions that are new."""
        kafka, topic = (
            _library(),
            self._client.list_topics(self._topic, patience).topics[self._topic],
        )
        if topic.error:
            raise kafka.KafkaException(topic.error)
        for number in topic.partitions.keys() - self._assigned:
            ends = self._client.get_watermark_offsets(
                kafka.TopicPartition(self._topic, number), patience
            )
            offset = self._offsets.setdefault(str(number), ends[at_end])
            self._client.incremental_assign([kafka.TopicPartition(self._topic, number, offset)])
            self._assigned.add(number)
            self._behind |= {number} if offset < ends[1] else set()


class Producer:
    def __init__(self, uri: str) -> None:
        self._uri, (self._topic, settings) = uri, _parse(uri)
        with _explained(uri):
            self._client = _library().Producer({"enable.idempotence": True} | settings)
            self._client.list_topics(self._topic, _PATIENCE)

    def send(self, lines: Iterable[bytes]) -> None:
        """Returns once the brokers have them all."""
        errors: list[Any] = []
        with _explained(self._uri):
            for count, line in enumerate(lines, 1):
                self._client.produce(
                    self._topic, line, on_delivery=lambda error, _: errors.append(error)
                )
                if count % _MOST_MESSAGES == 0:
                    self._client.flush()
            self._client.flush()
            for error in filter(None, errors):
                raise _library().KafkaException(error)
