"""Folding, links, themes, numbers, and a program's text."""

from playwright.sync_api import Page
from seeing import card, marked_on_timeline, rows, text, texts


def test_tour(page: Page) -> None:
    assert len(rows(page)) == 19
    assert texts(page, ".tile b")[1:] == ["19", "13", "4", "4.00 KiB", "5.20 KiB"]
    link = page.locator(".row", has_text="cuMemcpyHtoD").locator("a")
    assert link.get_attribute("href") == "file:///home/me/app/src/gpu.rs#L20"
    page.locator(".row b", has_text="first").click()
    assert len(rows(page)) == 12
    page.fill("#search", "BUF#5")
    assert (rows(page), texts(page, ".row mark")) == (["second", "pass", "cuMemAlloc buf#5 100 B"], ["buf#5"])
    page.fill("#search", "")
    page.click("#chips button:text('Memory')")
    assert not any("cuMem" in row for row in rows(page))

    whole = text(page, "#span")
    page.locator(".row", has_text="update").get_by_text("cuLaunchKernel").dblclick()
    assert text(page, "#span") != whole and page.is_hidden("#listing")

    background = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background) == "rgb(245, 246, 248)"
    page.click("#theme")
    assert page.evaluate(background) == "rgb(14, 17, 22)"


def test_rounding(page: Page) -> None:
    amounts = ".sum > :last-child"
    times = card(page, "Kernels").locator(amounts).all_text_contents()
    assert times == ["1.00 s", "1.00 ms", "999 µs", "100 µs", "10.0 µs", "999 ns"]
    sizes = card(page, "Memory at its peak").locator(amounts).all_text_contents()
    assert sizes == ["1.00 GiB", "1.00 MiB", "1023 KiB", "1023 B"]
    assert [row.split(" ", 2)[2] for row in rows(page)[-4:]] == ["1.0 GiB", "1.0 MiB", "1023.0 KiB", "1023 B"]


def test_sites(page: Page) -> None:
    sites = card(page, "Held at the end").get_by_role("button")
    for index, held in enumerate([["weights"], ["buf#3", "buf#5"]]):
        sites.nth(index).click()
        assert sorted(texts(page, ".buffer button")) == held


def test_many_streams(page: Page) -> None:
    card(page, "Kernels").get_by_role("button", name="slowest").click()
    assert str(marked_on_timeline(page)).startswith("cuLaunchKernel")


def test_markup(page: Page, facts: str) -> None:
    shown = facts.replace("\x1b", "\\u{1b}")
    line = shown.replace("\n", " ")
    assert texts(page, ".problem .words, .headline") == [f"error[bounds]: {line}"] * 2
    assert texts(page, ".source strong, .notes") == [f"1{line}", f"= {line}"]
    page.locator(".row", has_text="key=").locator(".label").click()
    assert text(page, "#detail pre") == f"{shown} key={shown}"
    page.click(".sum")
    assert text(page, "#listing .name") == f"Launches of {shown}"
    assert (page.locator("img").count(), page.title()) == (0, "app · ocannl-debug")
