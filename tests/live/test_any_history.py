"""The step function and the brakes, under any order of events."""

import itertools
from datetime import timedelta

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from nodeward.repair import Cap, Cost, Rules
from nodeward.repair.flow import Cordon, Phase, Verb
from tests.live.world import GPUS, REBOOT, REPLACE, RESET, WHEN_IDLE, World

NODES = 3
numbers = st.integers(0, NODES - 1)
needs, gpus = st.sampled_from([RESET, RESET, WHEN_IDLE, REBOOT, REPLACE]), st.sampled_from(GPUS)


class AnyHistory(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world = World(NODES, rules=Rules(Cap.parse("1")), max_waiting=Cap.parse("1"))
        self.names = itertools.count()

    @initialize(first=needs, second=needs)
    def begin(self, first, second):
        self.world[0].faults[GPUS[0]], self.world[1].faults[GPUS[1]] = first, second

    @rule(number=numbers, gpu=gpus, need=needs)
    def fault(self, number, gpu, need):
        self.world[number].faults.setdefault(gpu, need)

    @rule(writes=st.integers(0, 12))
    def controller_runs_until_it_dies(self, writes):
        world = self.world
        world.writes_left = writes
        world.run_pass()

    @rule(works=st.booleans())
    def all_goes_on(self, works):
        self.world.writes_left = float("inf")
        self.world.run(1, works=works)

    @rule(number=numbers, event=st.sampled_from(["take_order", "end_order", "boot"]))
    def node_acts(self, number, event):
        getattr(self.world[number], event)()

    @rule(number=numbers, gpu=st.none() | gpus, cost=st.sampled_from([None, None, *Cost]))
    def work_arrives(self, number, gpu, cost):
        if self.world[number].cordon is Cordon.NONE:
            self.world[number].work[f"w{next(self.names)}"] = gpu, cost

    @rule(number=numbers)
    def work_ends(self, number):
        self.world[number].work.clear()

    @rule(number=numbers)
    def person_cordons_or_uncordons(self, number):
        node = self.world[number]
        node.cordon = Cordon.THEIRS if node.cordon is Cordon.NONE else Cordon.NONE

    @rule(number=numbers, verb=st.sampled_from(Verb))
    def person_speaks(self, number, verb):
        self.world.say(verb, number)

    @rule(number=numbers)
    def agent_falls_silent_or_speaks(self, number):
        self.world[number].silent ^= True

    @rule()
    def pause_or_resume(self):
        self.world.paused ^= True

    @rule(minutes=st.sampled_from([1, 11, 31, 300, 2000]))
    def time_passes(self, minutes):
        self.world.clock.time += timedelta(minutes=minutes)

    @invariant()
    def the_cap_holds_and_every_cordon_of_ours_has_a_repair(self):
        states = [self.world.state(number) for number in range(NODES)]
        assert sum(state.phase.under_repair for state in states if state) <= 1
        for node, state in zip(self.world.nodes.values(), states, strict=True):
            assert not node.marked or state.open
            assert len({order.id for order in node.done}) == len(node.done)
            assert not state or (0 <= state.resets <= 1 and 0 <= state.reboots <= 1)

    def teardown(self):
        """Once the trouble ends and people do their part, every node is sound and in service."""
        world = self.world
        world.writes_left, world.paused = float("inf"), False
        for _ in range(5):
            for number, node in enumerate(world.nodes.values()):
                node.silent, node.work = False, {}
                node.cordon = Cordon.NONE if node.cordon is Cordon.THEIRS else node.cordon
                if (state := world.state(number)) and state.phase is Phase.REPLACING:
                    node.swaps, node.faults = node.swaps + 1, {}
                elif state and (state.phase is Phase.STUCK or state.dismissed):
                    world.say(Verb.APPROVE, number)
            world.run(5, minutes=61)
        for number, node in enumerate(world.nodes.values()):
            assert (node.faults, node.cordon, node.marked) == ({}, Cordon.NONE, False), world.state(
                number
            )


TestAnyHistory = AnyHistory.TestCase
TestAnyHistory.settings = settings(max_examples=60, stateful_step_count=40)
