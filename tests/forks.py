"""Forked workers on the test's own segment."""

import contextlib
import mmap
import multiprocessing
import os
import signal
import threading

import numpy as np

import shmsentinel
from shmsentinel.api import DEFAULT

FORK = multiprocessing.get_context("fork")


def admitted(resource, key=None, **options):
    """Enter and leave at once, and say whether the call got in."""
    try:
        with shmsentinel.entry(resource, key, **options):
            return True
    except shmsentinel.BlockedError:
        return False


def race(work, processes=8, threads=1):
    """Release all threads of all processes together, and return each `work(number)`."""
    barrier = FORK.Barrier(processes * threads)
    results = FORK.Queue()

    def run(number):
        barrier.wait()
        try:
            results.put((number, work(number)))
        except BaseException as error:
            results.put((number, error))

    def child(first):
        DEFAULT.engine.current()
        pool = [threading.Thread(target=run, args=(first + n,)) for n in range(threads)]
        for thread in pool:
            thread.start()
        for thread in pool:
            thread.join()
        done.wait()  # what the workers hold stays held until all have finished

    done = FORK.Event()
    children = [FORK.Process(target=child, args=(n * threads,)) for n in range(processes)]
    for each in children:
        each.start()
    try:
        found = dict(results.get(timeout=120) for _ in range(processes * threads))
    finally:
        done.set()
        for each in children:
            each.join()
    for result in found.values():
        if isinstance(result, BaseException):
            raise result
    return [found[number] for number in sorted(found)]


@contextlib.contextmanager
def holder(take):
    """Run `take()` in a child that keeps its result until killed. Yields the function to kill."""
    ready = FORK.Event()

    def child():
        _held = take()
        ready.set()
        signal.pause()

    process = FORK.Process(target=child)
    process.start()

    def kill():
        if process.is_alive():
            os.kill(process.pid, signal.SIGKILL)
        process.join()

    kill.pid = process.pid
    try:
        assert ready.wait(30)
        yield kill
    finally:
        kill()


@contextlib.contextmanager
def shared_words(count):
    """Yield the addresses of zeroed words that forked children share, for use with `atomics`."""
    words = np.frombuffer(mmap.mmap(-1, 8 * count), "i8")
    yield [words.ctypes.data + 8 * index for index in range(count)]
