import threading
import time

import pytest

from herl.core.threads import SharedWork, end_pool, offer, pool_size


@pytest.fixture(autouse=True)
def own_pool():
    end_pool()
    yield
    end_pool()


@pytest.mark.parametrize("threads", [0, 2])
def test_an_error_in_a_job_reaches_the_caller_after_all_jobs_ran(threads):
    work, done = SharedWork(threads), []
    work.start([lambda: [][0], *[lambda: done.append(1)] * 5])
    with pytest.raises(IndexError):
        work.finish()
    assert len(done) == 5


def test_two_callers_share_their_threads_and_leave_none_behind():
    before = set(threading.enumerate())
    for work in SharedWork(2), SharedWork(1):
        work.start([int] * 3)
        work.finish()
    assert len(set(threading.enumerate()) - before) == pool_size() == 2
    end_pool()
    assert set(threading.enumerate()) <= before


def test_a_caller_that_waits_helps_the_job_that_it_waits_for():
    work, offered, helped, results = SharedWork(1), threading.Event(), threading.Event(), []

    def needs_help():
        offer(helped.set, threads=1)
        offered.set()
        results.append(helped.wait(20))

    work.start([needs_help])
    offered.wait(20)
    work.finish()
    assert results == [True]


def test_work_that_goes_first_overtakes_earlier_offers():
    is_free, is_done, order = threading.Event(), threading.Event(), []
    offer(lambda: is_free.wait(20), threads=1)
    short, long = SharedWork(1), SharedWork(1, first=True)
    short.start([lambda: order.append("short"), is_done.set])
    long.start([lambda: order.append("long")])
    is_free.set()
    is_done.wait(20)
    assert order == ["long", "short"]


def test_the_pool_ends_although_a_job_offers_more_work_meanwhile():
    def late_offer():
        while pool_size():
            time.sleep(0.001)
        offer(int, threads=1)

    offer(late_offer, threads=1)
    ending = threading.Thread(target=end_pool, daemon=True)
    ending.start()
    ending.join(20)
    assert not ending.is_alive()
