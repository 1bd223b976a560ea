"""From the released version to this one and back, on a real Slurm cluster."""

import contextlib
import json
import re
import sqlite3

import pytest

from tests.e2e.slurm.testbed import FREE_HAND, Site, until
from tests.released import versions
from tests.released.upgrade import CAPS, EXPECTED, FLEET_SIZE, ROLES, Upgrade, each_change


class Slurm:
    """The story's `Cluster`, with a new journal and nodes that no earlier test has used."""

    def __init__(self, site, names):
        self._site, self._jobs = site, {}
        self.names = dict(zip(ROLES, names, strict=True))
        self.machines = {role: site.machines[name] for role, name in self.names.items()}
        site.journal = site.folder / f"journal-{names[0]}.db"
        self.flags = [f"--journal={site.journal}"]
        site.run("scontrol", "update", f"nodename={','.join(names)}", "extra=")

    def close(self):
        """Returns what the processes have logged."""
        site = self._site
        started = [name for name in ("controller", *self.names.values()) if name in site.processes]
        for name in started:
            site.kill(name, gently=name == "controller")  # so that it gives up its lease
        for job in self._jobs.values():
            site.end_job(job)
        return "\n".join(f"== {name}\n{site.log(name)}" for name in started)

    def install(self, version):
        """Slurm holds nothing that belongs to a version."""

    def add_sound_nodes(self):
        others = [name for name in self._site.machines if name not in self.names.values()]
        self._site.update(",".join(others), extra=self._site.field(self.names[ROLES[0]], "Extra"))

    def start_controller(self, version):
        self._site.variables["controller"] = version.environment
        self._site.start_controller(*FREE_HAND, *CAPS)

    def start_agent(self, role, version):
        self._site.variables[self.names[role]] = version.environment
        self._site.machines[self.names[role]].has_released_agent = version.is_released
        self._site.start_agent(self.names[role])

    def process(self, role):
        return self._site.processes[self.names.get(role, role)]

    def record(self, role):
        address, query = f"file:{self._site.journal}?mode=ro", "SELECT key, json FROM records"
        try:
            with contextlib.closing(sqlite3.connect(address, uri=True)) as journal:
                return json.loads(dict(journal.execute(query)).get(self.names[role], "{}"))
        except sqlite3.OperationalError:  # the controller has yet to make it
            return {}

    def _message(self, role, field):
        text = self._site.field(self.names[role], field)
        return json.loads(text)["nodeward"] if text.startswith("{") else {}

    def health(self, role):
        return self._message(role, "Extra").get("health", {})

    def request(self, role):
        return self._message(role, "Comment").get("order")

    def in_service(self, role):
        return not self._site.state(self.names[role]) & {"DRAIN", "DOWN"}

    def return_by_hand(self, role):
        self._site.update(self.names[role], state="resume")

    def start_work(self, roles):
        for role in roles:
            self._jobs[role] = self._site.submit("-w", self.names[role], "--gres=gpu:4")
        until(lambda: all(self._site.busy(self.names[role]) for role in roles))

    def begin_drain(self, role, version):
        """A drain only waits for the job."""
        until(lambda: self.record(role).get("repair", {}).get("phase") == "waiting")

    def end_work(self, role):
        self._site.end_job(self._jobs[role])

    def reboots_asked_of_slurm(self, role):
        """Slurm would merge two requests that come close together into one reboot."""
        log = (self._site.folder / "slurm/log/slurmctld.log").read_text()
        return len(re.findall(f"reboot request queued for nodes {self.names[role]}", log))


@pytest.fixture(scope="module")
def version(tmp_path_factory):
    released = versions.released(tmp_path_factory.mktemp("released"))
    return {"released": released, "present": versions.present()}


@pytest.fixture(scope="module")
def site():
    with Site(f"gpua[001-{FLEET_SIZE:03}]") as site:
        yield site


@pytest.fixture(scope="module")
def unused(site):
    return iter(site.machines)


@pytest.fixture
def cluster(site, unused):
    cluster = Slurm(site, [next(unused) for _ in ROLES])
    yield cluster
    logs = cluster.close()
    print(logs)  # pytest shows it if the test has failed
    assert "Traceback" not in logs


@each_change
def test_no_fault_is_lost_no_action_is_repeated_and_every_repair_ends(
    version, cluster, first, controller, agents
):
    Upgrade(cluster).run(version[first], version[controller], version[agents])
    asked = {role: cluster.reboots_asked_of_slurm(role) for role in ROLES}
    assert asked == {role: done.count("reboot") for role, done in EXPECTED.items()}
