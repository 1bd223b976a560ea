"""Compares what was stored with what is there after a later version has had it."""


def losses(stored, kept, place=""):
    """Lists each field or value of `stored` that `kept` lacks. Fields may have been added."""
    if isinstance(stored, dict) and isinstance(kept, dict):
        found = []
        for key, value in stored.items():
            if key in kept:
                found += losses(value, kept[key], f"{place}.{key}")
            else:
                found.append(f"{place}.{key} is gone")
        return found
    if isinstance(stored, list) and isinstance(kept, list) and len(stored) == len(kept):
        pairs = enumerate(zip(stored, kept, strict=True))
        return [loss for index, pair in pairs for loss in losses(*pair, f"{place}[{index}]")]
    return [] if stored == kept else [f"{place} was {stored!r}, and is {kept!r}"]
