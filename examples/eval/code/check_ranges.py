from ranges import subtract

assert subtract([(0, 10)], [(3, 5)]) == [(0, 3), (5, 10)]
assert subtract([(5, 8), (0, 5)], []) == [(0, 8)]
assert subtract([(0, 4), (2, 9)], [(8, 20), (-5, 1)]) == [(1, 8)]
assert subtract([(0, 4)], [(2, 2), (4, 6)]) == [(0, 4)]
assert subtract([(3, 3)], []) == []
assert subtract([(0, 10**12)], [(1, 10**12)]) == [(0, 1)]
