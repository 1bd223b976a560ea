"""The two images, on a stand-in for their base."""

from tests.e2e.node.machines import image, unpacked_sizes

FLEET = """
import datetime, pathlib, nodeward.demo
nodeward.demo.write_fleet(pathlib.Path("/tmp"), datetime.datetime.now().astimezone())
"""


def on_the_demos_fleet(variant, command):
    script = f"cd /tmp && python -c '{FLEET}' && nodeward {command}"
    return image("run", variant, "sh", "-c", script)


def test_the_slim_image_is_at_most_150_mb_above_its_base():
    _, *added = unpacked_sizes("slim")
    print(f"{sum(added) / 1e6:.0f} MB")
    assert 20e6 < sum(added) <= 150e6


def test_the_slim_image_plans_and_says_where_the_study_is():
    plan = on_the_demos_fleet("slim", "plan logs --cluster cluster.json")
    assert "nodes need repair" in plan.stdout, plan.stderr
    study = on_the_demos_fleet("slim", "report logs")
    assert (study.returncode, "use the full image" in study.stderr) == (2, True), study.stderr


def test_the_full_image_has_the_study():
    image("build", "full")
    study = on_the_demos_fleet("full", "report logs")
    assert (study.returncode in (0, 1), "GPU" in study.stdout) == (True, True), study.stderr
