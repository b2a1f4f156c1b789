"""The report's printed part as one picture, laid out from the same HTML for readers without a browser."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from html.parser import HTMLParser
from itertools import accumulate, pairwise

from PIL import Image, ImageDraw, ImageFont

from hepatree.export.page.pages import Pages, standard_operations
from hepatree.results.analysis import AnalysisResult

_MARGIN, _GAP = 36, 22
_SIZES = {"h1": 34, "h2": 26}
_BODY_SIZE = 19
_LINE_HEIGHTS = 1.4
_PLAIN = str.maketrans({"×": "x", "²": "2", "–": "-"})  # noqa: RUF001  Pillow's own font lacks these.


@dataclass
class Block:
    """A table, or a line of text as a table of one cell."""

    tag: str
    rows: list[list[str]] = field(default_factory=list)


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.blocks, self._is_skipping = list[Block](), False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._is_skipping |= (tag, dict(attrs).get("class")) == ("details", "screen")
        if self._is_skipping:
            return
        if tag in ("h1", "h2", "p", "summary", "footer"):
            self.blocks.append(Block(tag, [[""]]))
        elif tag in ("table", "dl"):
            self.blocks.append(Block(tag))
        if tag in ("tr", "dt"):
            self.blocks[-1].rows.append([])
        if tag in ("th", "td", "dt", "dd"):
            self.blocks[-1].rows[-1].append("")

    def handle_endtag(self, tag: str) -> None:
        self._is_skipping &= tag != "details"

    def handle_data(self, data: str) -> None:
        if not self._is_skipping and self.blocks and (rows := self.blocks[-1].rows) and rows[-1]:
            rows[-1][-1] += data.translate(_PLAIN)


def read_blocks(analysis: AnalysisResult, title: str) -> list[Block]:
    reader = _Reader()
    reader.feed(
        Pages().render("printed.html", analysis, title=title, operations=standard_operations(analysis))
    )
    return reader.blocks


def draw_sheet(blocks: list[Block], picture: Image.Image) -> Image.Image:
    """Two columns of about one height, light on dark as a PACS is. The picture follows the headline."""
    starts = [at for at, block in enumerate(blocks) if block.tag == "h2"][1:]
    parts = [_drawn(blocks[a:b], picture.width) for a, b in pairwise([0, *starts, len(blocks)])]
    parts.insert(1, picture)
    tops = [0, *accumulate(part.height for part in parts)]
    left = min(tops[2:], key=lambda top: max(top, tops[-1] - top))
    sheet = Image.new("RGB", (2 * picture.width, max(left, tops[-1] - left)))
    for part, top in zip(parts, tops, strict=False):
        sheet.paste(part, (0, top) if top < left else (picture.width, top - left))
    return sheet


def _drawn(blocks: list[Block], width: int) -> Image.Image:
    texts, rules, y = [], [], _MARGIN
    for block in filter(lambda block: block.rows, blocks):
        font = ImageFont.load_default(size := _SIZES.get(block.tag, _BODY_SIZE))
        widths = _column_widths(block, font, width - 2 * _MARGIN)
        for row in block.rows:
            x, bottom = _MARGIN, y
            for cell, room in zip(row, widths, strict=False):
                for number, line in enumerate(_wrapped(cell, font, room)):
                    texts.append(((x, top := y + round(number * size * _LINE_HEIGHTS)), line, font))
                    bottom = max(bottom, top + round(size * _LINE_HEIGHTS))
                x += room + _GAP
            y = bottom + 6
            rules += [(_MARGIN, y - 5, x - _GAP, y - 5)] if block.tag in ("table", "dl") else []
    sheet = Image.new("RGB", (width, y))
    pen = ImageDraw.Draw(sheet)
    for rule in rules:
        pen.line(rule, (70, 70, 70))
    for place, line, font in texts:
        pen.text(place, line, "white", font)
    return sheet


def _column_widths(block: Block, font: ImageFont.BaseImageFont, room: int) -> list[int]:
    """Each holds its longest word, and the room that is left goes to those with more to say."""
    columns = [[row[at] for row in block.rows if at < len(row)] for at in range(max(map(len, block.rows)))]
    least = [max(font.getlength(word) for cell in cells for word in ["", *_words(cell)]) for cells in columns]
    most = [max(font.getlength(" ".join(cell.split())) for cell in cells) for cells in columns]
    spare = room - _GAP * (len(columns) - 1) - sum(least)
    share = min(max(spare, 0) / max(sum(most) - sum(least), 1), 1)
    return [int(low + share * (high - low)) + 1 for low, high in zip(least, most, strict=True)]


def _words(text: str) -> list[str]:
    """A lesion or segment stays on one line with its number."""
    return re.findall(r"(?:Lesion |Segment )?\S+", text)


def _wrapped(text: str, font: ImageFont.BaseImageFont, room: int) -> Iterator[str]:
    line = ""
    for word in _words(text):
        if line and font.getlength(f"{line} {word}") > room:
            yield line
            line = word
        else:
            line = f"{line} {word}".lstrip()
    yield line
