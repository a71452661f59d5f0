import pytest

from experiments import scale
from experiments.simulation import ForgetfulLedger, Simulation
from spill.channel import Channel, Numbered


@pytest.mark.parametrize("first", range(0, 600, 100))
def test_every_schedule_keeps_the_promises(first):
    for seed in range(first, first + 100):
        Simulation(seed).run()


def test_it_fails_if_doubled_spills_are_kept():
    with pytest.raises(AssertionError, match="folded twice"):
        for seed in range(20):
            Simulation(seed, ForgetfulLedger).run()


def test_it_fails_if_control_messages_are_taken_as_they_come(monkeypatch):
    def receive(_channel, packet):
        return [packet.message] if isinstance(packet, Numbered) else [], []

    monkeypatch.setattr(Channel, "receive", receive)
    with pytest.raises((AssertionError, KeyError, ValueError)):
        for seed in range(20):
            Simulation(seed).run()


def test_messages_do_not_grow_with_tasks_times_reducers():
    (job := scale.Job(workers=100, size=10**10)).run()
    assert job.traffic["others"] / job.tasks < 6
    assert job.now < 1.5 * job.least_seconds
