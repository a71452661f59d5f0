import os
import signal

import hop
from hop.memory import Memory
from hop.sources import layout


def add(key, values):
    yield key, sum(values)


def test_maps_go_on_while_the_reducer_is_stopped(save, tmp_path, monkeypatch):
    """The reducer is stopped from the first record to the last, and gets merged spills after."""
    monkeypatch.setattr(Memory, "buffer", 1)
    path = save("".join(f"{n:01023}\n" for n in range(3 * layout.BATCH_BYTES // 256)))
    last = path.stat().st_size // 1024 - 1
    with hop.Session(workers=1, memory="4GB", worker_timeout=100):
        finder = hop.from_items([0]).map_reduce(lambda _: [(0, 0)], lambda k, _: [(k, os.getpid())])
        ((_key, reducer),) = finder.run().rows()

        def mapper(line):
            if (n := int(line)) in (0, last):
                os.kill(reducer, signal.SIGCONT if n else signal.SIGSTOP)
            yield f"{n % 4096}" + "x" * 4000, 1

        result = (
            hop.read_text(path).map_reduce(mapper, add, add).select("value").run(task_rows=10**9)
        )
    assert result.table["value"].to_list() == [12] * 4096
    assert result.counters["hop.spills"] == 48
    assert result.counters["hop.shuffled_bytes"] < 9 * 4096 * 4100
