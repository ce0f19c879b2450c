import threading
import time
from concurrent.futures import ThreadPoolExecutor

from fairwatch.daemon.turns import Turns


def test_no_more_than_so_many_work_at_once_and_none_is_passed_over():
    turns, working, most, order = Turns(2, 60), set(), [], []

    def work(name):
        with turns.take():
            working.add(name)
            most.append(len(working))
            order.append(name)
            time.sleep(0.01)
            working.remove(name)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(60)))
    assert max(most) == 2
    assert set(range(6)) <= set(order[:30])


def test_work_that_hangs_loses_its_turn():
    turns, got = Turns(1, 0.05), threading.Event()

    def other():
        with turns.take():
            got.set()

    with turns.take():
        threading.Thread(target=other).start()
        assert got.wait(30)
