import random

import pytest

from samplecord.model.errors import RequestError
from samplecord.model.queue import PATIENCE, FairQueue, SharedMemory


def served(queue, tickets):
    """The order in which the tickets run, one finishing at a time."""
    order, left = [], list(tickets)
    while left:
        ticket = next(ticket for ticket in left if ticket.running)
        order.append(tickets.index(ticket))
        left.remove(ticket)
        queue.leave(ticket)
    return order


def test_groups_take_turns_and_then_people():
    queue = FairQueue(max_concurrent=lambda model: 1, capacity=99, per_person=9)
    arrivals = ["big ana", "big ana", "big ana", "big ben", "small cy", "small cy"]
    tickets = [queue.join(str(n), *who.split()) for n, who in enumerate(arrivals)]
    assert [ticket.position for ticket in tickets[1:]] == [4, 5, 2, 1, 3]
    assert served(queue, tickets) == [0, 4, 3, 5, 1, 2]


def test_a_conversation_runs_one_at_a_time_in_order():
    queue = FairQueue(max_concurrent=lambda model: 4, capacity=99, per_person=9)
    tickets = [queue.join("same", "s", who) for who in ("ana", "ana", "ben")]
    elsewhere = queue.join("other", "s", "ana")
    assert [ticket.running for ticket in (*tickets, elsewhere)] == [True, False, False, True]
    assert [ticket.position for ticket in tickets[1:]] == [1, 2]
    assert served(queue, tickets) == [0, 1, 2]


def test_the_queue_is_bounded():
    queue = FairQueue(max_concurrent=lambda model: 1, capacity=2, per_person=2)
    first = queue.join("a", "s", "ana")
    queue.join("a", "s", "ana")
    with pytest.raises(RequestError, match="already have 2"):
        queue.join("b", "s", "ana")
    queue.join("b", "s", "ben")
    with pytest.raises(RequestError, match="queue is full"):
        queue.join("c", "s", "cy")
    queue.leave(first)
    assert queue.join("c", "s", "cy").position


def test_a_full_model_does_not_hold_up_another():
    queue = FairQueue(max_concurrent={"slow": 1, "quick": 2}.get, capacity=9, per_person=9)
    models = ["slow", "slow", "quick", "quick", "quick"]
    tickets = [queue.join(str(n), "s", "ana", model) for n, model in enumerate(models)]
    assert [ticket.running for ticket in tickets] == [True, False, True, True, False]


def test_a_second_message_is_not_passed_for_ever_by_newcomers():
    queue = FairQueue(max_concurrent=lambda model: 1, capacity=99, per_person=9)
    running, second = (queue.join(channel, "s", "ana") for channel in "ab")
    for number in range(PATIENCE + 1):
        assert not second.running
        newcomer = queue.join(str(number), "s", str(number))
        queue.leave(running)
        running = newcomer
    assert second.running


def test_a_flood_holds_up_each_newcomer_by_at_most_one_request():
    queue = FairQueue(max_concurrent=lambda model: 1, capacity=999, per_person=999)
    tickets = [queue.join(f"flood {n}", "big", f"person {n % 20}") for n in range(80)]
    for number in range(50):
        newcomer = queue.join(f"new {number}", f"server {number}", "ben")
        for _ in range(2):
            if not newcomer.running:
                (running,) = (ticket for ticket in tickets if ticket.running)
                tickets.remove(running)
                queue.leave(running)
        assert newcomer.running
        tickets.append(newcomer)
    assert len(tickets) < 50


@pytest.mark.parametrize("seed", range(24))
def test_under_any_arrivals_each_request_starts_within_its_bound(seed):
    rng = random.Random(seed)
    models = ["a", "b", "c", "remote"][: rng.randint(1, 4)]
    local = {"a", "b", "c"}
    slots, loaded = rng.choice([1, 3]), ["a"]
    memory = SharedMemory(local, 1, lambda model: model in loaded)
    queue = FairQueue(lambda model: slots, rng.choice([4, 30]), 99, memory)
    newcomers, busyness = rng.choice([0.3, 0.9]), rng.choice([0.5, 0.7])
    tickets, allowed, started = [], {}, set()

    def name(kind, turn):
        return f"{kind} {turn if rng.random() < newcomers else rng.randrange(3)}"

    for turn in range(400):
        running = [ticket for ticket in tickets if ticket.running]
        heads = {ticket.conversation: ticket for ticket in reversed(tickets)}.values()
        if turn < 300 and rng.random() < busyness and queue.waiting < queue.capacity:
            bound = 2 * queue.waiting + PATIENCE
            model = rng.choice(models) if rng.random() < 0.2 else "a"
            tickets.append(queue.join(*(name(kind, turn) for kind in "cgp"), model))
            allowed[tickets[-1]] = bound
        elif running:
            leaving = rng.choice(tickets if rng.random() < 0.1 else running)
            tickets.remove(leaving)
            queue.leave(leaving)
        running = [ticket for ticket in tickets if ticket.running]
        for new in set(running) - started:
            started.add(new)
            for other in heads:
                if other in tickets and not other.running:
                    allowed[other] -= int((new.model in local) == (other.model in local))
                    assert allowed[other] >= 0
        in_memory = {ticket.model for ticket in running} & local
        loaded[:] = in_memory or loaded
        assert len(in_memory) <= 1 and (running or not tickets)
        assert len({ticket.conversation for ticket in running}) == len(running)
    assert not tickets


def test_a_request_that_takes_several_places_leaves_fewer_for_others():
    queue = FairQueue(max_concurrent=lambda model: 4, capacity=99, per_person=9)
    wide = queue.join("a", "s", "ana")
    queue.set_room(wide, 3)
    beside, behind = queue.join("b", "s", "ben"), queue.join("c", "s", "cy")
    assert (beside.running, behind.running, behind.position) == (True, False, 1)
    queue.leave(wide)
    assert behind.running
