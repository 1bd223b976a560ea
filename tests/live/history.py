"""A fleet to which anything can happen, in any order, and what must hold of it all the same."""

import itertools
from collections import Counter
from datetime import timedelta

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from msgspec.structs import replace

from nodeward.protocol.health import Task
from nodeward.protocol.maintenance import Maintenance, Request
from nodeward.repair import Cap, Cost, Rules
from nodeward.repair.flow import Cordon, Phase, Verb
from nodeward.repair.rules import Strategy
from tests.live.world import GPUS, REBOOT, REPLACE, RESET, WHEN_IDLE, World

NODES = 5
numbers = st.sampled_from([0, 0, 1, *range(NODES)])
needs, gpus = st.sampled_from([RESET, RESET, WHEN_IDLE, REBOOT, REPLACE]), st.sampled_from(GPUS)
spells = st.sampled_from([1, 11, 31, 300, 2000])
task_lists = st.sampled_from([("reboot",), ("reset",), ("driver", "reboot"), ("hold",)])


class AnyHistory(RuleBasedStateMachine):
    """The simulated nodes and cluster check the rest, and raise SafetyError."""

    long_lived = power_cycles = False
    strategy, cap = Strategy.CAREFUL, 1

    def __init__(self):
        super().__init__()
        cap = Cap.parse("1")
        rules = Rules(Cap.parse(str(self.cap)), strategy=self.strategy, max_maintenance=cap)
        self.world = world = World(
            NODES,
            rules=rules,
            max_waiting=cap,
            max_per_hour=Cap.parse("99"),
            power_cycles=self.power_cycles,
        )
        world.controller = world.start_controller() if self.long_lived else None
        self.names = itertools.count()
        self.settled = False
        """Whether the controller has had its say on all that has happened."""
        self.overruled, self.troubled, self.approved = set(), set(), set()
        """The nodes on which a person has spoken, a task has gone badly, and a repair was approved."""
        self.occasions = Counter()
        """By node, the new faults and the people's words, each of which may start things afresh."""
        self.harmed, self.requested, self.precious = set(), set(), set()
        for node in world.nodes.values():
            node.site_tasks = ("driver",)

    def node(self, number):
        self.settled = False
        return self.world[number]

    @initialize(first=needs, second=needs)
    def begin(self, first, second):
        self.fault(0, GPUS[0], first)
        self.fault(1, GPUS[1], second)

    @rule(number=numbers, gpu=gpus, need=needs)
    def fault(self, number, gpu, need):
        self.node(number).faults.setdefault(gpu, need)
        self.occasions[number] += 1

    @rule(number=numbers, gpu=gpus)
    def plugin_withdraws(self, number, gpu):
        self.node(number).withdrawn.add(gpu)

    @rule(writes=st.integers(0, 12))
    def controller_runs_until_it_dies(self, writes):
        world, self.settled = self.world, False
        world.writes_left = writes
        world.run_pass()
        if world.writes_left < 0 and self.long_lived:
            world.controller = world.start_controller()

    @rule(works=st.booleans(), turns=st.integers(1, 3))
    def all_goes_on(self, works, turns=1):
        self.world.writes_left = float("inf")
        for _ in range(turns):
            self.world.clock.time += timedelta(seconds=10)
            self.world.run_pass()
            for number in range(NODES):
                self.node_acts(number, "take_order")
                self.task_ends(number, works)
        self.controller_runs()

    @rule()
    def controller_runs(self):
        self.world.writes_left = float("inf")
        self.world.run_pass()
        self.world.run_pass()
        self.settled = True

    @rule(number=numbers, event=st.sampled_from(["take_order", "take_order", "boot"]))
    def node_acts(self, number, event):
        node = self.node(number)
        needless = not (node.faults or node.unchecked or number in self.troubled | self.requested)
        order = getattr(node, event)()
        if order and order.task is Task.REBOOT_NODE:
            assert not needless, "a reboot of a sound node on which nothing has failed"
        if event == "boot" and node.boots_without_driver:
            self.troubled.add(number)

    @rule(number=numbers)
    def agent_loses_its_state(self, number):
        """It forgets the faults that a repair has taken in. Others it finds again in the log."""
        self.controller_runs()
        node, state = self.node(number), self.world.state(number)
        node.lose_state()
        known = state and state.open and not state.phase.under_repair and not node.silent
        if not known or node.name in self.world.malformed or state.phase is Phase.STUCK:
            node.forgotten.clear()

    @rule(number=numbers, works=st.booleans())
    def task_ends(self, number, works):
        node = self.node(number)
        if task := node.running and node.running.task:
            worked = not node.unchecked and number not in self.approved
            node.end_order(works)
            self.troubled |= set() if works and not node.unchecked else {number}
            if task is Task.REBOOT_NODE and worked and node.unchecked:
                self.harmed.add(number)

    @rule()
    def a_bad_image_is_rolled_out(self):
        for node in self.world.nodes.values():
            node.boots_without_driver = True

    @rule(number=numbers, gpu=st.none() | gpus, cost=st.sampled_from([None, None, *Cost]))
    def work_arrives(self, number, gpu, cost):
        if (node := self.node(number)).cordon is Cordon.NONE and not node.running:
            node.work[name := f"w{next(self.names)}"] = gpu, cost
            if cost in (Cost.LOSS, Cost.UNKNOWN):
                self.precious.add(name)

    @rule(number=numbers)
    def work_arrives_that_tolerates_the_cordon(self, number):
        if not ((node := self.node(number)).running or node.order):
            node.work["tolerant"] = GPUS[0], None
            node.tolerant["tolerant"] = next(self.names) * 1000
            self.occasions[number] += 1

    @rule(number=numbers)
    def work_ends(self, number):
        self.node(number).work.clear()

    @rule(number=numbers)
    def someone_cordons_or_uncordons(self, number):
        node = self.node(number)
        node.cordon = Cordon.THEIRS if node.cordon is Cordon.NONE else Cordon.NONE
        node.wiped = False
        self.overruled.add(number)
        self.occasions[number] += 1

    @rule(number=numbers)
    def node_is_recreated(self, number):
        node = self.node(number)
        node.cordon, node.marked, node.wiped = Cordon.NONE, False, True

    @rule(number=numbers, minutes=st.sampled_from([0, 1, 11, 31, 300]))
    def node_is_deleted_for_a_while(self, number, minutes):
        node = self.node(number)
        node.gone, node.work, node.tolerant = True, {}, {}
        self.node_is_recreated(number)
        self.time_passes(minutes)
        self.controller_runs()
        self.node(number).gone = False

    @rule(number=numbers, verb=st.sampled_from(Verb))
    def person_speaks(self, number, verb):
        self.world.say(verb, number)
        (self.approved if verb is Verb.APPROVE else self.overruled).add(number)
        self.occasions[number] += 1
        self.settled = False

    @rule(number=numbers)
    def partition_begins_or_ends(self, number):
        node = self.node(number)
        node.silent = node.down = not node.silent
        if node.running and node.running.task is Task.REBOOT_NODE:
            self.troubled.add(number)  # a reboot fails by silence

    @rule(number=numbers)
    def record_is_spoilt_or_mended(self, number):
        self.world.malformed ^= {self.node(number).name}

    @rule()
    def webhook_goes_down_or_up(self):
        self.world.webhook_is_up ^= True

    @rule()
    def pause_or_resume(self):
        self.world.paused ^= True

    @rule(minutes=spells)
    def time_passes(self, minutes):
        self.controller_runs()
        self.world.clock.time += timedelta(minutes=minutes)
        for number in range(NODES):
            if not (node := self.node(number)).silent and (node.running or node.order):
                self.troubled.add(number)  # it is seen to take too long

    @rule(minutes=spells)
    def controller_is_away(self, minutes):
        self.world.hearing.went_blind()
        self.world.clock.time += timedelta(minutes=minutes)
        self.settled = False

    @rule()
    def clock_jumps_ahead_or_back(self):
        self.world.clock.error = timedelta(days=0 if self.world.clock.error else 1)
        self.settled = False

    def states(self):
        """The repairs that the controller can see to, each with its node."""
        return [
            (number, self.world[number], state)
            for number in range(NODES)
            if (state := self.world.state(number)) and state.node not in self.world.malformed
        ]

    @invariant()
    def the_cap_holds(self):
        repairs = [record.repair for record in self.world.records.values()]
        assert sum(state.phase.under_repair for state in repairs) <= self.cap, "over the cap"

    @invariant()
    def only_a_person_accepts_a_loss_or_a_doubt(self):
        for number in {*range(NODES)} - self.approved:
            assert self.precious.isdisjoint(self.world[number].evicted), "work lost unasked"

    @invariant()
    def every_cordon_of_ours_has_a_repair(self):
        for _, node, state in self.states():
            assert not node.marked or state.open, "a cordon with no repair"

    @invariant()
    def at_most_three_nodes_are_harmed(self):
        assert len(self.harmed - self.overruled) <= 3, "a fourth node harmed"

    @invariant()
    def nothing_loops(self):
        for number, node, _ in self.states():
            assert len({order.id for order in node.done}) == len(node.done), "an order done twice"
            assert len(node.tasks) <= 2 * self.occasions[number], "repairs in a loop"
            assert node.evicted.count("tolerant") <= 3 * self.occasions[number], (
                "evictions in a loop"
            )

    @invariant()
    def only_a_person_dismisses_a_fault(self):
        for number, _, state in self.states():
            assert not state.dismissed or number in self.overruled, "a fault dismissed by nobody"

    @invariant()
    def no_deadline_waits_for_a_clock_that_was_wrong(self):
        for _, _, state in self.states() if self.settled else ():
            assert not state.open or state.since <= self.world.clock.now(), (
                "a repair dated in the future"
            )

    @invariant()
    def a_node_that_hangs_or_is_faulty_has_a_repair(self):
        for number in {*range(NODES)} - self.overruled if self.settled else ():
            node, state = self.world[number], self.world.state(number)
            if (node.down or node.health.faulty) and node.name not in self.world.malformed:
                assert getattr(state, "open", False), "a broken node with no repair"

    def teardown(self):
        """Once the trouble ends and people do their part, every node is sound and in service."""
        world = self.world
        world.writes_left, world.malformed, world.webhook_is_up = float("inf"), set(), True
        for _ in range(3 * NODES * (1 + len(world.maintenance))):
            world.resume()
            for number in range(NODES):
                self._see_to(number)
            world.run(3, minutes=61)
            if not any(world[number].faults or state.open for number, _, state in self.states()):
                break
        world.run(minutes=61)
        for number, node in enumerate(world.nodes.values()):
            left = node.faults, node.cordon, node.marked
            assert left == ({}, Cordon.NONE, False), world.state(number)
        assert all(each.status.stage.is_over for each in world.maintenance.values())
        last = {notice.node: notice for _, notice in world.notices if notice.for_people}
        assert {*last.values()} <= {*world.told}, "a notice that was never sent"

    def _see_to(self, number):
        node, state = self.world[number], self.world.state(number)
        node.silent = node.down = node.boots_without_driver = False
        node.work, node.tolerant, node.forgotten = {}, {}, set()
        node.cordon = Cordon.NONE if node.cordon is Cordon.THEIRS else node.cordon
        if node.unchecked:
            node.unchecked = None
            node.boot()
        if state and state.phase is Phase.REPLACING:
            node.swaps, node.faults = node.swaps + 1, {}
        elif state and (
            state.phase in (Phase.STUCK, Phase.NOTICED, Phase.WAITING) or state.dismissed
        ):
            self.world.say(Verb.APPROVE, number)


class AnyHistoryOfOneController(AnyHistory):
    long_lived = power_cycles = True


class AnyHistoryWithMaintenance(AnyHistory):
    strategy, cap = Strategy.CHEAPEST, 2

    @initialize(tasks=task_lists)
    def begin(self, tasks):
        self.maintenance_is_asked_for(tasks, range(NODES))

    @rule(tasks=task_lists, chosen=st.sets(numbers, min_size=1))
    def maintenance_is_asked_for(self, tasks, chosen):
        name, nodes = f"m{next(self.names)}", tuple(self.node(number).name for number in chosen)
        self.world.maintenance[name] = Request(name, name, Maintenance(tasks, nodes))
        self.requested.update(chosen)
        self.occasions.update(chosen)

    @rule()
    def maintenance_is_cancelled(self):
        requests, self.settled = self.world.maintenance, False
        for name, request in requests.items():
            requests[name] = replace(request, spec=replace(request.spec, cancelled=True))

    @invariant()
    def maintenance_keeps_to_its_budget(self):
        """A node that a fault has emptied, or that is back from deletion, must be out anyway."""
        repairs = [record.repair for record in self.world.records.values()]
        begun = (state for state in repairs if state.timeline[0].phase is Phase.NOTICED)
        planned = [state for state in begun if state.planned and not state.suspects]
        assert sum(s.phase.under_repair or s.phase.waits for s in planned) <= 1, "over its budget"

    def teardown(self):
        for name, request in list(self.world.maintenance.items()):
            if request.spec.tasks == ("hold",):
                del self.world.maintenance[name]
        super().teardown()
