"""The two images, on a stand-in for their base."""

from tests.e2e.node.machines import image, unpacked_sizes

STUDY = "nodeward demo --keep /tmp/fleet >/dev/null; nodeward report /tmp/fleet/logs"


def test_the_slim_image_is_at_most_150_mb_above_its_base():
    _, *added = unpacked_sizes("slim")
    print(f"{sum(added) / 1e6:.0f} MB")
    assert 20e6 < sum(added) <= 150e6


def test_the_slim_image_plans_and_says_where_the_study_is():
    assert "nodes need repair" in image("run", "slim", "nodeward", "demo").stdout
    study = image("run", "slim", "sh", "-c", STUDY)
    assert (study.returncode, "use the full image" in study.stderr) == (2, True), study.stderr


def test_the_full_image_has_the_study():
    image("build", "full")
    study = image("run", "full", "sh", "-c", STUDY)
    assert (study.returncode in (0, 1), "GPU" in study.stdout) == (True, True), study.stderr
