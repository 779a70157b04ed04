"""Write the generated reference and the tables of figures. With --check, fail if any is stale."""

import argparse
import sys

from tools.manual import commands, params, python_api, tables

NOTICE = "<!-- `make reference` generates this page from the code. Don't edit it. -->\n\n"
REFERENCE = {"commands": commands.page, "params": params.page, "python": python_api.page}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    is_check = parser.parse_args().check
    texts = {f"docs/reference/{name}.md": NOTICE + page() for name, page in REFERENCE.items()}
    texts |= {page: tables.with_tables(page) for page in tables.TEMPLATES}
    for page, text in texts.items():
        if not is_check:
            (tables.ROOT / page).write_text(text, encoding="utf-8")
        elif (tables.ROOT / page).read_text(encoding="utf-8") != text:
            sys.exit(f"{page} is out of date. Type `make reference`.")


if __name__ == "__main__":
    main()
