"""Where the header and the data are, among the first rows of a table that a person saved."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, zip_longest

from sdnlab.errors import Advice, InputError
from sdnlab.io.cells import are_numbers, is_missing, is_number
from sdnlab.io.names import key, usual
from sdnlab.io.table import FORMULA, XYZ, quote

_FACTOR = (
    r"([kcmµμun]?([msglL]|Hz|Pa|mol)|[kmµμ][NVAWJM]|ft|in|px|h|hr|°[CF]?|%|a\.?u\.?|fps"
    r"|(m?sec|second|min|minute|hour|pixel|micron|(milli|centi|micro)?met(er|re)|deg|degree|rad)s?)"
    r"(\^-?\d|-1|-?[23]|⁻?[¹²³])?"
)
_UNIT = re.compile(rf"\(.*\)|\[.*\]|(1?/)?{_FACTOR}([/·*. ]{_FACTOR}){{0,3}}")
_NO_NUMBERS = "the file holds no numbers: it is empty but for a header or title"


@dataclass
class Row:
    line: int
    cells: list[str]

    @cached_property
    def numbers(self) -> list[bool]:
        """This says of each cell whether it is a number."""
        return are_numbers(self.cells)

    @property
    def width(self) -> int:
        """This is the number of cells, without those that trailing separators make."""
        if self.cells and self.cells[-1]:
            return len(self.cells)
        return next((i + 1 for i in reversed(range(len(self.cells))) if self.cells[i]), 0)

    def at(self, columns: Sequence[int]) -> list[str]:
        return [self.cells[i] if i < len(self.cells) else "" for i in columns]

    def count_numbers(self, columns: Sequence[int]) -> int:
        """Return how many of those columns hold a number."""
        numbers, length = self.numbers, len(self.cells)
        return sum([numbers[i] for i in columns if i < length])


@dataclass(frozen=True)
class Layout:
    names: list[str]
    named: bool
    first_line: int
    """The data starts on this line."""
    declared: int | None = None
    """This is the count of points that some scanners write above them."""
    warnings: tuple[str, ...] = ()
    second_names: Sequence[str] = ()
    """These are the keys that TrackMate writes in a header row of their own."""
    repeats: Mapping[str, str] = field(default_factory=dict)
    """This maps each name that was made distinct, such as A.1, to the one that was written."""
    units: Sequence[str] = ()
    """These are the cells of a row of units under the header, without their brackets."""


def find_layout(
    rows: list[Row], comments: list[Row], delimiter: str, header: bool | None
) -> Layout:
    """Find a table's header and the line on which its data starts.

    `rows` are those that are neither blank nor comments. `header` overrules the guess.
    """
    width, numeric = _shape(rows)
    start = _first_full_row(rows, numeric)
    above, data = rows[:start], rows[start:]
    if header is not False and (names := _header(above, data, width, numeric)):
        return _with_upper_rows(_under(names, rows, width, numeric), names, above)
    if not data:
        raise InputError(_NO_NUMBERS)
    if header:
        return _under(data[0], rows, width, numeric)
    if header is None and _numbers_columns(data[0], index=False) and _fractions(data[1:]):
        warning = Advice(
            f"took line {data[0].line} for a header that numbers the columns; "
            "if it is a point, turn the header option off",
            "header",
        )
        return replace(_under(data[0], rows, width, numeric), warnings=(warning,))

    # Titles are passed over, but not a first point with a slip or a gap in it.
    body = [row for row in above if _is_point(row, numeric)] + data
    title = above[-1] if above and above[-1] not in body else None
    declared = int(title.cells[0]) if title and _is_count(title) else None
    if header is None and title:
        _refuse_one_column_of_decimals(title, body)
        _refuse_split_decimals(title, body, delimiter)
    comments = [row for row in comments if row.line < body[0].line]
    if header is not False and (names := _commented_header(comments, width, delimiter)):
        return Layout(distinct_names(names.cells[:width]), True, body[0].line, declared)
    separated = min(len(row.cells) for row in body)  # a last column may be mostly blank
    width = max(width, min(separated, max(row.width for row in body)))
    warnings = _first_point_warning(body) if header is None else ()
    return Layout([str(i) for i in range(width)], False, body[0].line, declared, warnings)


def stacked_names(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return one name for each column under several header rows, such as mouse1/snout/x.

    DeepLabCut's first row only names its network, and is left out.
    """
    levels = rows[1:] if rows[0][0].lower() == "scorer" else rows
    columns = zip_longest(*levels, fillvalue="")
    return distinct_names(
        ["/".join(c for c in cells if c and not c.startswith("Unnamed: ")) for cells in columns]
    )


def are_units(cells: Sequence[str]) -> bool:
    """Tell whether no cell is a number, and most of those that say anything are known units."""
    stated = [cell for cell in cells if not is_missing(cell)]
    known = sum(bool(_UNIT.fullmatch(cell)) for cell in stated)
    return 2 * known > len(stated) and not any(map(is_number, stated))


def _with_upper_rows(layout: Layout, header: Row, above: list[Row]) -> Layout:
    """Add to the layout the names in the rows above its header, where those belong to it."""
    upper = [row for row in above if row.line < header.line]
    if keys := next((row for row in upper if "POSITION_X" in row.cells), None):
        return replace(layout, second_names=keys.cells)
    xs = [k for k, cell in enumerate(header.cells) if key(cell) == "x"]
    if len(xs) < 2 and header.cells[0] != "coords":
        return layout
    levels = []
    for row in (row for row in upper if xs and all(row.at(xs[:1])) and row.width > 1):
        cells = row.at(range(len(layout.names)))
        # A spreadsheet's merged cell has its text only in the first of its columns.
        for k in range(xs[0] + 1, len(cells)):
            cells[k] = cells[k] or cells[k - 1]
        levels.append(cells)
    if not levels or len(layout.names) != header.width:
        return layout
    names = stacked_names([*levels, header.cells[: header.width]])
    below = next((row for row in above if row.line == layout.first_line), None)
    if below and below.width == 1 and not is_number(below.cells[0]):  # pandas names its index there
        names[0] = names[0] if header.cells[0] else below.cells[0]
        layout = replace(layout, first_line=below.line + 1)
    return replace(layout, names=names)


def _first_point_warning(body: list[Row]) -> tuple[str, ...]:
    """Return a warning if the first row, which was taken for a point, may be a header.

    Columns may be named by rising whole numbers, such as wavelengths or doses.
    """
    first = body[0].cells[: body[0].width]
    if len(first) < 3 or len(body) < 4 or not all(re.fullmatch(r"\d{1,9}", c) for c in first):
        return ()
    if any(int(a) >= int(b) for a, b in pairwise(first)) or not _fractions(body[1:]):
        return ()
    warning = f"took line {body[0].line} for a point; if it holds names, turn the header option on"
    return (Advice(warning, "header"),)


def _under(header: Row, rows: list[Row], width: int, numeric: list[int]) -> Layout:
    body = [row for row in rows if row.line > header.line]
    warnings = []
    units = []
    if body and _is_row_of_units(body[0], numeric):
        units = [cell.strip("()[]") for cell in body.pop(0).cells]
    elif body and _repeats_a_word(body[0], numeric):
        word = quote(body[0].at(numeric)[0])
        warnings.append(f"took line {body[0].line}, which repeats {word}, for a row of units")
        body = body[1:]
    if not body:
        raise InputError(_NO_NUMBERS)
    cells = header.cells[: width if _names_pairs(header, width) else header.width]
    if len(cells) == width - 1 and _has_row_names(body):
        cells = ["", *cells]  # as R's write.table leaves it
        units = ["", *units] if len(units) == width - 1 else units
        if is_number(body[0].cells[0]) and body[-1].cells[0] != str(len(body)):
            warnings.append("the header is one name short, so took the first column for row names")
    named = not all(cell.isdecimal() for cell in cells if cell)
    names = distinct_names(cells)
    repeats = {n: cell for n, cell in zip(names, cells, strict=True) if n.startswith(f"{cell}.")}
    return Layout(
        names, named, body[0].line, warnings=tuple(warnings), repeats=repeats, units=units
    )


def _first_full_row(rows: list[Row], numeric: list[int]) -> int:
    """Return the index of the first row that has a number in every numeric column.

    Failing that, it is the first with any number, and failing that the one after a header.
    """
    found = (
        i
        for enough in (len(numeric), 1)
        for i, row in enumerate(rows)
        if row.count_numbers(numeric) >= enough
    )
    return next(found, 1)


def distinct_names(cells: Sequence[str]) -> list[str]:
    """Return the cells as names, with blank and repeated ones filled in as pandas does."""
    names, seen = [], Counter[str]()
    for position, cell in enumerate(cells):
        name = " ".join(cell.split()) or f"Unnamed: {position}"
        if name.startswith("'") and name[1:].startswith(FORMULA):
            name = name[1:]
        names.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return names


def _shape(rows: list[Row]) -> tuple[int, list[int]]:
    """Return the width of the rows that hold most of the numbers, and the numeric columns."""
    data = [row for row in rows if any(row.numbers)]
    if not data:
        width = max(row.width for row in rows)
        return width, list(range(width))
    held = Counter[int]()
    for row in data:
        held[row.width] += sum(row.numbers)
    width = max(held, key=lambda w: (held[w], w))
    usual = [row.numbers[:width] for row in data if row.width == width]
    numbers = list(map(sum, zip(*usual, strict=True)))
    most = max(numbers)
    return width, [i for i, count in enumerate(numbers) if 2 * count > most]


def _header(above: list[Row], data: list[Row], width: int, numeric: list[int]) -> Row | None:
    """Return the lowest row of words that spans the data, unless a better one stands above it."""

    def spans(row: Row) -> bool:
        cells = row.at(numeric)
        numbers = row.count_numbers(numeric)
        words = len(cells) - numbers - sum(map(is_missing, cells))
        if words <= numbers:
            return False
        if row.width == width - 1:
            return _has_row_names(data) or _names_axes(row) or _names_pairs(row, width)
        return (row.width >= width and 2 * words >= len(cells)) or _names_axes(row)

    def merit(row: Row) -> tuple[bool, bool, int]:
        units = _is_row_of_units(row, numeric) or _repeats_a_word(row, numeric)
        return _names_axes(row), not units, row.line

    numbered = (row for row in above + data[:1] if _numbers_columns(row, index=True))
    found = list(filter(spans, above))
    return max(found, key=merit) if found[1:] else next(iter(found or numbered), None)


def _is_row_of_units(row: Row, numeric: list[int]) -> bool:
    cells = row.at(numeric)
    return (not row.count_numbers(numeric) and are_units(cells)) or set(cells) <= {"", "-"}


def _names_pairs(row: Row, width: int) -> bool:
    """Tell whether the last names each stand over two columns, as merged cells do."""
    return len(row.cells) == width and [*map(bool, row.cells[-4:])] == [True, False] * 2


def _repeats_a_word(row: Row, numeric: list[int]) -> bool:
    """Tell whether a row has one word in every numeric column, such as MFI under each marker."""
    word, *rest = row.at(numeric) or [""]
    return set(rest) == {word} and not is_number(word) and not is_missing(word)


def _names_axes(row: Row) -> bool:
    return {*XYZ[:2]} <= set(map(key, row.cells))


def _is_count(row: Row) -> bool:
    return row.width == 1 and row.cells[0].isdecimal()


def _is_point(row: Row, numeric: list[int]) -> bool:
    cells = row.at(numeric)
    if _is_count(row) and len(row.cells) <= numeric[-1]:
        return False
    if row.width > 1 and all(map(is_number, row.cells[: row.width])):
        return True
    return 2 * sum(is_number(c) or (bool(c) and is_missing(c)) for c in cells) >= len(cells)


def _has_row_names(data: list[Row]) -> bool:
    first = [row.cells[0] for row in data]
    if all(cell.isdecimal() for cell in first):
        numbers = list(map(int, first))
        return numbers == sorted(set(numbers)) and any(row.width > 2 for row in data)
    return not any(map(is_number, first))


def _numbers_columns(row: Row, index: bool) -> bool:
    """Tell whether a row is pandas' header for no names: "0,1,2", or ",0,1,2" with an index."""
    names = ["", *map(str, range(row.width - 1))] if index else [*map(str, range(row.width))]
    return row.cells[: row.width] == names


def _fractions(rows: list[Row]) -> bool:
    return bool(rows) and not any(c.lstrip("-").isdecimal() for row in rows for c in row.cells)


def _commented_header(comments: list[Row], width: int, delimiter: str) -> Row | None:
    """Return the comment that holds the names, as NumPy and CloudCompare write it, or None.

    Most comments are only prose.
    """
    for row in reversed(comments):
        cells = row.cells[: row.width]
        if not 1 < len(cells) == width or any(map(is_number, cells)):
            continue
        listed = delimiter != " " and not any(" " in cell for cell in cells)
        numbered = all(cell[-1:].isdigit() for cell in cells[1:])
        if _names_axes(row) or listed or numbered or usual(cells, "header"):
            return row
    return None


def _refuse_one_column_of_decimals(title: Row, body: list[Row]) -> None:
    halves = (re.fullmatch(r"-?\d+,\d+", ",".join(row.cells)) for row in body)
    if len(title.cells) == 1 and title.cells[0].isidentifier() and all(halves):
        raise InputError(
            Advice(
                f"{quote(title.cells[0])} could name one column with decimal commas, or be a title "
                "above two; set the decimal option to ',' or turn the header option off",
                "decimal",
                "header",
            )
        )


def _refuse_split_decimals(title: Row, body: list[Row], delimiter: str) -> None:
    names = title.cells[: title.width]
    pairs = re.compile(",".join([r"-?\d+,\d+"] * len(names)))
    if delimiter != "," or len(names) < 2 or any(map(is_number, names)):
        return
    if all(pairs.fullmatch(",".join(row.cells)) for row in body):
        raise InputError(
            Advice(
                f"line {title.line} has {len(names)} names above {2 * len(names)} cells; decimal "
                "commas need another separator, or quotes. If it is a title, turn the header "
                "option off",
                "header",
            )
        )
