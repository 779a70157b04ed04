"""Small pieces of Markdown that the generated pages share."""

from collections.abc import Iterable, Sequence


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table, without any column whose cells are all empty."""
    cells = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows]
    used = [column for column in range(len(headers)) if any(row[column] for row in cells)]
    lines = [headers, ["---"] * len(headers), *cells] if cells else []
    return "\n".join("| " + " | ".join(line[column] for column in used) + " |" for line in lines)


def document(parts: Iterable[str]) -> str:
    """Join headings, paragraphs and tables into a page."""
    return "\n\n".join(part.strip() for part in parts if part.strip()) + "\n"
