import queue
import threading
from typing import NamedTuple

import pytest

from edgeinfer.serving.stream import Stream
from tests.support.daemon import until


class Frame(NamedTuple):
    number: int
    nbytes: int = 1


def test_a_frame_that_finds_the_stream_idle_runs_on_the_thread_that_read_it():
    readers, runners = [], []

    def frames():
        for number in range(10):
            until(lambda: not stream._running)
            readers.append(threading.get_ident())
            yield Frame(number)

    stream = Stream(frames(), lambda _: runners.append(threading.get_ident()), lambda: None, 100)
    stream.run()
    assert runners == readers


def test_a_flood_is_answered_in_order_and_then_ends_once():
    seen = []
    Stream(map(Frame, range(5000)), lambda frame: seen.append(frame.number), lambda: seen.append("end"), 100).run()
    assert seen == [*range(5000), "end"]


@pytest.mark.parametrize(("nbytes", "backlog"), [(1, 32), (50, 2)])
def test_reading_pauses_when_the_backlog_is_full_and_closing_answers_what_was_read(nbytes, backlog):
    read, answered, go = [], queue.SimpleQueue(), threading.Event()

    def frames():
        for number in range(1000):
            read.append(number)
            yield Frame(number, nbytes)

    stream = Stream(frames(), lambda frame: go.wait() and answered.put(frame.number), lambda: answered.put(None), 100)
    threading.Thread(target=stream.run, daemon=True).start()
    until(lambda: len(read) > backlog and len(stream._backlog) == backlog)
    stream.close()
    go.set()
    assert list(iter(answered.get, None)) == read == list(range(backlog + 1))
