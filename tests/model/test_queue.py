import pytest

from samplecord.model.errors import RequestError
from samplecord.model.queue import FairQueue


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
