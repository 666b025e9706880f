from durations import seconds

for text, expected in {"45s": 45, "2m": 120, "1h30m": 5400, "1d 2h 3m 4s": 93784, "0s": 0, "90m": 5400}.items():
    assert seconds(text) == expected, text
for text in ("", " ", "10", "h", "5x", "-3s", "1.5h", "30m1h", "1h1h"):
    try:
        seconds(text)
    except ValueError:
        continue
    raise AssertionError(f"{text!r} was accepted")
