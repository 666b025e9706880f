from versions import is_newer

ORDER = ["0.9.9", "1.0.0-2", "1.0.0-a", "1.0.0-a.1", "1.0.0-a.b", "1.0.0-b-x.2", "1.0.0-b-x.11", "1.0.0", "1.10.0"]
for at, one in enumerate(ORDER):
    for other_at, other in enumerate(ORDER):
        assert is_newer(one, other) == (at > other_at), (one, other)
assert is_newer("1.10.0", "1.9.0")
assert not is_newer("1.0.0+build-9", "1.0.0")
assert not is_newer("1.0.0", "1.0.0+build-9")
