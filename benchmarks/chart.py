"""The comparison as an SVG: for each case, our figure as a share of the original's."""

from html import escape

_LEFT, _WIDTH, _ROW = 430, 330, 26


def chart(rows):
    height = _ROW * len(rows) + 62
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 {height}" font-family="sans-serif" font-size="12">',
        f'<rect width="900" height="{height}" rx="8" fill="#fff"/>',
        f'<text x="{_LEFT}" y="26" font-weight="bold">OpenPrism (blue), the original (grey). Less is better.</text>',
    ]
    for at, (case, theirs, ours, unit) in enumerate(rows):
        y, longest = 44 + at * _ROW, max(theirs, ours)
        parts += [
            f'<text x="{_LEFT - 10}" y="{y + 13}" text-anchor="end">{escape(case)}</text>',
            f'<rect x="{_LEFT}" y="{y}" width="{_WIDTH * theirs / longest:.0f}" height="18" fill="#d5d9e0"/>',
            f'<rect x="{_LEFT}" y="{y + 3}" width="{_WIDTH * ours / longest:.0f}" height="12" fill="#2563eb"/>',
            f'<text x="{_LEFT + _WIDTH + 8}" y="{y + 13}">{ours:.3g} / {theirs:.3g} {unit}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
