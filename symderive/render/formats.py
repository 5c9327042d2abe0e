"""The output formats. Each writer's module is imported when it is used."""

from pkgutil import resolve_name
from typing import Any

from symderive.errors import SymderiveError

FORMATS = {
    "latex": "latex:fragment",
    "text": "text:plain",
    "markdown": "markdown:for_github",
    "html": "html:page",
    "json": "json:dumps",
}
# What a file holds, by its extension: (the format, the writer of a whole document).
FILES = {
    ".tex": ("latex", "latex:whole"),
    ".pdf": ("latex", "pdf:typeset"),
    ".txt": ("text", FORMATS["text"]),
    ".md": ("markdown", FORMATS["markdown"]),
    ".html": ("html", FORMATS["html"]),
    ".json": ("json", FORMATS["json"]),
}


def for_format(name: str) -> Any:
    if name not in FORMATS:
        raise SymderiveError(f"unknown format {name!r}; the choices are {', '.join(FORMATS)}")
    return resolve_name(f"symderive.render.{FORMATS[name]}")


def for_file(extension: str, name: str | None) -> Any:
    """The writer for a file. Its extension chooses, and must agree with the format if that is named too."""
    implied, writer = FILES.get(extension.lower(), (None, None))
    if implied is None and name is None:
        raise SymderiveError(
            f"cannot tell the format of a '{extension}' file; use {', '.join(FILES)}, or name a format"
        )
    if implied and name and implied != name:
        raise SymderiveError(f"a {extension} file holds {implied}, not {name}; change one of the two")
    return resolve_name(f"symderive.render.{writer}") if writer else for_format(str(name))
