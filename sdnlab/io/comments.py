"""Which lines of a text table are comments, and which are rows whose name begins as one does."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

from sdnlab.io.names import has_role

# Colours such as #ff8000 and a spreadsheet's #N/A are cells, not comments.
COMMENT = re.compile(
    rb'[ \t]*"?(?:#(?![0-9a-fA-F]{6}[,;\t "]|[A-Z/0]{3,}[!?]|N/A)|//|%|```|sep=).*'
)

_COMMENT_LINE = re.compile(b"\n" + COMMENT.pattern)
_REMARK = re.compile(rb"(?<=\d)[ \t]{1,80}# [^\n\"]*")
_NUMBERED = re.compile(rb'\s*"?[#%]\d')
_QUOTED = re.compile(rb'"[^"]*"')
_PROSE = re.compile(rb"\s*[#/%]+\s")
_NUMERIC = re.compile(rb'\s*"?[-+.]?\d')
DELIMITERS = "\t;|, "
"""They are in order of preference, and a space stands for any run of white space."""


@dataclass(frozen=True)
class CommentRule:
    """Tells a table's comments from its rows. By default, no row begins with #, % or //."""

    header: int = 0
    """This is the line of a header whose first column holds names."""
    delimiter: bytes = b""
    count: int = 0
    """A whole row has so many delimiters."""
    keeps_numbered_names: bool = False
    """If this is True, #12 is a name. Among plain numbers, it is rather a row commented out."""

    @classmethod
    def from_head(cls, lines: Mapping[int, str], comments: Mapping[int, str]) -> "CommentRule":
        """Infer the rule from a table's first lines and comments, each keyed by line number."""
        written = {n: line.encode() for n, line in lines.items()}
        marked = [line for line in map(str.encode, comments.values()) if not _PROSE.match(line)]
        some = [*written.values()][:20] + marked[-20:]
        marks = [d for d in map(str.encode, DELIMITERS) if d in b"".join(some)]
        shapes = Counter((d, count) for d in marks for line in some if (count := _count(line, d)))
        if not shapes:
            return cls()
        delimiter, count = max(shapes, key=shapes.__getitem__)
        whole = (n for n, line in written.items() if _count(line, delimiter) == count)
        if not (header := next(whole, 0)) or _NUMERIC.match(written[header]):
            return cls()
        name = _cells(written[header], delimiter)[0].decode().strip('" ')
        has_words = not any(_NUMERIC.match(written[n]) for n in islice(whole, 5))
        has_names = has_words or has_role(name, "sample", "specimen", "subject", "track")
        return cls(header, delimiter, count, has_words) if has_names else cls()

    def _is_row(self, line: bytes) -> bool:
        """Tell whether a line that is under the header, and begins with a mark, is a row."""
        return self.keeps_numbered_names and bool(_NUMBERED.match(line)) and self._is_whole(line)

    def _may_be_row(self, line: bytes) -> bool:
        """Tell whether a comment has the cells of a row, so that to drop it takes a warning."""
        cells = _cells(line, self.delimiter)[1:] if self._is_whole(line) else []
        return any(map(_NUMERIC.match, cells)) and not _PROSE.match(line)

    def remove_comments(self, lines: bytes) -> tuple[bytes, int]:
        """Return lines without their comments, and how many of those may have been rows.

        A comment's line stays as a blank one.
        """
        doubtful = 0

        def blank(found: re.Match[bytes]) -> bytes:
            nonlocal doubtful
            if self._is_row(line := found[0][1:]):
                return found[0]
            doubtful += self._may_be_row(line)
            return b"\n"

        if has_comment_marks(lines):
            lines = _COMMENT_LINE.sub(blank if self.header else b"\n", b"\n" + lines)[1:]
        return _REMARK.sub(b"", lines) if b"#" in lines and b"# " in lines else lines, doubtful

    def _is_whole(self, line: bytes) -> bool:
        return bool(self.header) and _count(line, self.delimiter) == self.count


def has_comment_marks(lines: bytes) -> bool:
    """Tell quickly whether any of these lines could be a comment."""
    return any(mark in lines for mark in (b"#", b"/", b"%", b"`", b"="))


def _count(line: bytes, delimiter: bytes) -> int:
    return len(_cells(_QUOTED.sub(b"_", line) if b'"' in line else line, delimiter)) - 1


def _cells(line: bytes, delimiter: bytes) -> list[bytes]:
    return line.split(None if delimiter == b" " else delimiter)
