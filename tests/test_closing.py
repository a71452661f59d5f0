import threading
import time

import hop
from jobtracker.pools.inline import InlinePool
from tasktracker.messages import HEARTBEAT_SECONDS


def test_a_heartbeat_after_the_jobtracker_has_closed_does_not_hang_the_session(monkeypatch, save):
    close, path, closed = InlinePool.close, save("a\n"), threading.Event()

    def close_late(pool):
        time.sleep(3 * HEARTBEAT_SECONDS)
        close(pool)

    def use():
        with hop.Session(cluster="inline"):
            hop.read_text(path).run()
        closed.set()

    monkeypatch.setattr(InlinePool, "close", close_late)
    threading.Thread(target=use, daemon=True).start()
    assert closed.wait(60)
