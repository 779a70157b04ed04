"""Opening a page in the real Chromium."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def opened(file, width=1100):
    """Yields the page. It must need no other file, run nothing, and fit the window's width."""
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or pytest.skip("no chromium")
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=program, args=offline)
        page, requests, faults = browser.new_page(viewport={"width": width, "height": 900}), [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        page.goto(file.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 100)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert not faults and not page.locator("script").count()
        yield page
        browser.close()
