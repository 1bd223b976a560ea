"""What the released version wrote, and the means to run it beside the present one."""

import pytest

pytest.register_assert_rewrite("tests.released.upgrade", "tests.released.versions")
