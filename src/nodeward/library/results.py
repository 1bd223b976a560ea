"""`nodeward.to_dict`"""

from typing import Any

import msgspec

from nodeward.views import data


def to_dict(result: msgspec.Struct) -> dict[str, Any]:
    """A result as its command's `-o json` gives it, for `json.dump` or a data frame."""
    plain: dict[str, Any] = msgspec.json.decode(data.as_json(result))
    return plain
