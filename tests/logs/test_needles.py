from hypothesis import given
from hypothesis import strategies as st

from nodeward.logs import ReadOptions
from nodeward.logs.io.needles import one_by_one, search_for
from nodeward.sources import GRAMMARS

NEEDLES = ReadOptions(grammars=GRAMMARS).grammar().needles


@given(st.lists(st.sampled_from([*NEEDLES, b"-", b"x"])), st.integers(0, 9))
def test_the_plain_search_finds_what_the_fast_one_does(lines, cut):
    data = bytearray(b"\n".join(lines))
    size = max(0, len(data) - cut)
    assert one_by_one(NEEDLES)(data, size) == search_for(NEEDLES)(data, size)
