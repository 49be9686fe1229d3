"""Visits every state that a few actors can reach by interleaving their atomic operations.

An actor is real code in a greenlet, and its next operation depends only on the results of its
earlier ones. So each actor unfolds into a tree of steps, and a state is one step for each actor
with the values of the shared words. Memory is sequentially consistent, as the real operations are.

A word that no interleaving changes is a constant, and using it is no point of interleaving. The
search starts again whenever it finds a new word that changes.
"""

import contextlib
import functools
from typing import NamedTuple
from unittest import mock

from greenlet import getcurrent, greenlet

from shmsentinel.shm import atomics

WIDTHS = {"load": 8, "store": 8, "add": 8, "cas": 8, "raise_to": 8}
WIDTHS |= {"load32": 4, "add32": 4, "bump32": 4, "cas2": 16}
REAL = {name: getattr(atomics, name) for name in WIDTHS}


def intercept(handler):
    """Send each atomic operation to `handler(name, address, *operands)`."""
    return mock.patch.multiple(
        atomics, **{name: functools.partial(handler, name) for name in WIDTHS}
    )


def effect(name, old, operands):
    """Return an operation's result, and the new values of the words that held `old`."""
    match name:
        case "load" | "load32":
            return old[0], old
        case "store":
            return None, operands
        case "add" | "add32" | "bump32":
            return old[0] + operands[0], (old[0] + operands[0],)
        case "raise_to":
            return None, (max(old[0], operands[0]),)
    matches = old == operands[: len(old)]
    return matches, operands[len(old) :] if matches else old


def note(fact):
    """Record what the running actor has seen, for the judge."""
    getcurrent().facts += (fact,)


def pause():
    """Let the others run here."""
    getcurrent().parent.switch(("pause", 0, ()))


class Step:
    """An actor about to make `operation`, or finished if that is None."""

    def __init__(self, actor, results, runner=None):
        self.actor, self.results, self.children = actor, results, {}
        unseen = results[-1:]
        if runner is None:
            runner, unseen = greenlet(actor()), results
            runner.facts = ()
            self.operation = runner.switch()
        for result in unseen:
            self.operation = runner.switch(result)
        self.facts, self.runner = runner.facts, runner

    def after(self, result):
        if result not in self.children:
            runner, self.runner = self.runner, None  # a second branch replays from the start
            self.children[result] = Step(self.actor, (*self.results, result), runner)
        return self.children[result]


class Outcome(NamedTuple):
    facts: tuple  # a tuple of facts for each actor
    dead: int | None  # the actor that died, if any


class NewWordError(Exception):
    pass


class Explorer:
    """`actors` each prepare a process and return the function that it runs.

    `mappings` are the processes' Segment objects, and addresses are given as in the first.
    `deaths` maps an actor that may die to the operation that marks it dead. `blind` says whether
    the result of an addition to an address is unused, which spares many equivalent states.
    """

    def __init__(self, mappings, actors, deaths, blind, preemptions=None, split_swaps=False):
        self.starts = [segment.address("header") for segment in mappings]
        self.size = mappings[0].size
        self.actors, self.deaths, self.blind = actors, deaths, blind
        self.preemptions, self.split_swaps = preemptions, split_swaps
        self.root = getcurrent()
        self.places = {}
        self.initial = {at: REAL["load"](at) for _, (at,), _ in deaths.values()}
        self.overlay = None
        self.states = self.endings = 0

    def run(self, always, at_the_end):
        """Call `always(outcome)` in every state, and `at_the_end(outcome)` in each final one."""
        with intercept(self._operate):
            steps = tuple(Step(actor, ()) for actor in self.actors)
            while True:
                with contextlib.suppress(NewWordError):
                    endings = self._search(steps, functools.cache(always))
                    break
            for (outcome, memory), trail in endings.items():
                self.overlay = dict(zip(self.places, memory, strict=True))
                with _explained(trail, outcome):
                    at_the_end(outcome)
        self.endings = len(endings)

    def _operate(self, name, at, *operands):
        for start in self.starts:
            if 0 <= at - start <= self.size - WIDTHS[name]:
                at += self.starts[0] - start
                break
        else:
            raise AssertionError("outside the segment")
        assert at % WIDTHS[name] == 0, "misaligned"
        words = (at, at + 8) if name == "cas2" else (at,)
        for word in words:
            if word not in self.initial:
                self.initial[word] = REAL["load32" if WIDTHS[name] == 4 else "load"](word)
        if getcurrent() is self.root:  # preparing an actor, or judging
            memory = {} if self.overlay is None else self.overlay
            old = tuple(memory.get(word, self.initial[word]) for word in words)
            result, new = effect(name, old, operands)
            memory.update(zip(words, new, strict=True))
            return result
        if self.split_swaps and name.startswith("cas"):
            if tuple(map(atomics.load, words)) != operands[: len(words)]:
                return False
            for word, value in zip(words, operands[len(words) :], strict=True):
                atomics.store(word, value)
            return True
        return self.root.switch((name, words, operands))

    def _apply(self, operation, memory):
        name, words, operands = operation
        if name == "pause":
            return None, memory
        places = self.places
        if name == "load" and words[0] in places:
            return memory[places[words[0]]], memory
        old = tuple(memory[places[at]] if at in places else self.initial[at] for at in words)
        result, new = effect(name, old, operands)
        for at, before, value in zip(words, old, new, strict=True):
            if value != before:
                if at not in places:
                    places[at] = len(places)
                    raise NewWordError
                memory = (*memory[: places[at]], value, *memory[places[at] + 1 :])
        return None if name.startswith("add") and self.blind(words[0]) else result, memory

    def _search(self, steps, always):
        memory = tuple(self.initial[at] for at in self.places)

        @functools.cache
        def past_constants(step):
            while (op := step.operation) and op[1] and not self.places.keys() & op[1]:
                step = step.after(self._apply(op, ())[0])
            return step

        first = (tuple(map(past_constants, steps)), memory, None, None, self.preemptions)
        seen, stack, endings = {first}, [(first, ())], {}
        while stack:
            (steps, memory, dead, last, budget), trail = stack.pop()
            outcome = Outcome(tuple([step.facts for step in steps]), dead)
            try:
                always(outcome)
            except AssertionError:
                with _explained(trail, outcome):
                    raise
            running = [n for n, step in enumerate(steps) if step.operation and n != dead]
            if not running:
                endings.setdefault((outcome, memory), trail)
            following = []
            for n in running:
                left = budget if budget is None or last == n or last not in running else budget - 1
                if left != -1:
                    result, changed = self._apply(steps[n].operation, memory)
                    moved = (*steps[:n], past_constants(steps[n].after(result)), *steps[n + 1 :])
                    following.append((n, (moved, changed, dead, None if left is None else n, left)))
            for n, death in self.deaths.items() if dead is None else ():
                remains = (*steps[:n], _remains(steps[n].facts), *steps[n + 1 :])
                changed = self._apply(death, memory)[1]
                following.append((f"{n} dies", (remains, changed, n, last, budget)))
            for move, state in following:
                if state not in seen:
                    seen.add(state)
                    stack.append((state, (trail, move)))
        self.states = len(seen)
        return endings


@functools.cache
class _remains:
    """A dead actor. Where it died no longer matters, so equal ones are one object."""

    operation = None

    def __init__(self, facts):
        self.facts = facts


@contextlib.contextmanager
def _explained(trail, outcome):
    try:
        yield
    except AssertionError as error:
        moves = []
        while trail:
            trail, move = trail
            moves.append(move)
        error.add_note(f"after the moves {moves[::-1]}, with {outcome}")
        raise
