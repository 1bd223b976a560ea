import pytest

from tests.scheduler.recorded import answered, expected, recorded_cases


@pytest.mark.parametrize("case", list(recorded_cases()), ids=lambda case: case["name"])
def test_nodeward_decides_as_the_real_scheduler_did(case):
    assert answered(case) == expected(case)
