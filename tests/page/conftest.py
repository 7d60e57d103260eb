"""Opens the page that tests/it/trace/page.rs made, in the system's Chromium."""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import Browser, Page, sync_playwright

pytest.register_assert_rewrite("seeing")


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not installed"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """The page, which must neither throw nor fetch anything."""
    url = Path(os.environ["TEST_PAGE"]).as_uri()
    page = browser.new_page(viewport={"width": 1400, "height": 900}, color_scheme="light")
    errors: list[str | None] = []
    requests: list[str] = []
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("request", lambda request: requests.append(request.url))
    # A busy machine is no fault of the page.
    page.set_default_timeout(120_000)
    page.goto(url)
    yield page
    page.close()
    assert (errors, requests) == ([], [url])


@pytest.fixture
def facts() -> Any:
    """What the maker of the run knows of it."""
    return json.loads(os.environ["TEST_FACTS"])
