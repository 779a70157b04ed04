"""Write the generated pages of docs/reference/. With --check, fail if one is out of date."""

import argparse
import sys
from pathlib import Path

from tools.manual import commands, params, python_api

REFERENCE = Path(__file__).parents[2] / "docs/reference"
NOTICE = "<!-- `make reference` generates this page from the code. Don't edit it. -->\n\n"
PAGES = {"commands.md": commands.page, "params.md": params.page, "python.md": python_api.page}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    is_check = parser.parse_args().check
    for name, page in PAGES.items():
        file, text = REFERENCE / name, NOTICE + page()
        if not is_check:
            file.write_text(text, encoding="utf-8")
        elif file.read_text(encoding="utf-8") != text:
            sys.exit(f"docs/reference/{name} differs from the code. Type `make reference`.")


if __name__ == "__main__":
    main()
