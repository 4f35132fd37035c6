import threading
from types import SimpleNamespace

import pytest

from edgeinfer.serving.turnstile import Turnstile
from tests.support.daemon import until


@pytest.mark.parametrize(("by_priority", "expected"), [(True, "cbad"), (False, "abcd")])
def test_the_order_of_turns(by_priority, expected):
    turnstile, order, threads = Turnstile(["item"], by_priority), [], []

    def use(name, priority):
        item = turnstile.take(SimpleNamespace(priority=priority, deadline_ns=None, check_alive=lambda: None))
        order.append(name)
        turnstile.give_back(item)

    held = turnstile.take(None)
    for waiter in zip("abcd", [0, 5, 1, 0], strict=True):
        threads.append(threading.Thread(target=use, args=waiter))
        threads[-1].start()
        until(lambda: len(turnstile._waiting) == len(threads))
    turnstile.give_back(held)
    for thread in threads:
        thread.join()
    assert "".join(order) == expected
