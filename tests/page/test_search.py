"""Searching, and listing the uses of a kernel or a buffer, in 101 steps that are all alike."""

from playwright.sync_api import Page
from seeing import card, is_in_sight, rows, selected, text, texts, top_of

COUNT = "#match-count"


def test_steps(page: Page) -> None:
    page.fill("#search", "LOSS")
    assert text(page, COUNT) == "101 matches"
    for key, step in [("Enter", 1), ("Enter", 2), ("Enter", 3), *[("Shift+Enter", n) for n in (2, 1, 101)], ("Enter", 1)]:
        page.press("#search", key)
        assert text(page, COUNT) == f"{step} of 101"
        assert selected(page).startswith(f"loss of step {step};")
        assert is_in_sight(page.locator(".row.selected mark"))
    page.click("#previous")
    page.click("#previous")
    page.click("#next")
    assert text(page, COUNT) == "101 of 101"
    page.fill("#search", "nothing (like) this")
    page.press("#search", "Enter")
    assert (text(page, COUNT), rows(page)) == ("0 matches", [])


def test_exact(page: Page) -> None:
    # Each step names buf#1 twice and buf#12 once. Both are allocated, and the first is freed.
    page.fill("#search", "buf#1")
    assert text(page, COUNT) == "306 matches"
    page.click("#exact")
    assert text(page, COUNT) == "204 matches"
    assert not any("buf#12" in row for row in rows(page))
    for term, expected in [("BUF#1", 0), ("step 10", 1), ("gemm", 202), ("<<<4,", 202), ("src/gpu.rs:1", 0)]:
        page.fill("#search", term)
        assert text(page, COUNT).split()[0] == str(expected), term


def test_match_in_a_long_row(page: Page) -> None:
    page.fill("#search", "needle")
    assert text(page, ".row mark") == "needle" and is_in_sight(page.locator(".row mark"))
    page.press("#search", "Enter")
    assert is_in_sight(page.locator(".row mark")) and is_in_sight(page.locator("#detail mark"))


def test_clearing_stays_at_the_match(page: Page) -> None:
    page.fill("#search", "loss")
    for _ in range(30):
        page.press("#search", "Shift+Enter")
    before = top_of(page.locator(".row.selected"))
    page.fill("#search", "")
    assert selected(page).startswith("loss of step 72;")
    assert top_of(page.locator(".row.selected")) == before
    assert any("gemm_tail" in row for row in rows(page))
    assert texts(page, "mark") == []


def test_clearing_returns_to_where_the_search_began(page: Page) -> None:
    page.click("#expand")
    page.locator("#tree").evaluate("(tree) => (tree.scrollTop = 5000)")
    before = rows(page)
    assert not any("step 1;" in row for row in before)
    page.locator("#search").press_sequentially("needle")
    assert len(rows(page)) == 1
    page.press("#search", "Escape")
    assert rows(page)[:20] == before[:20]


def test_uses(page: Page) -> None:
    # Neither the messages that name them count, nor the longer names.
    card(page, "Kernels").get_by_title("gemm", exact=True).click()
    assert (text(page, "#listing .name"), text(page, COUNT)) == ("Launches of gemm", "101 matches")
    assert set(rows(page)) == {"pass", "cuLaunchKernel gemm<<<4, 256>>>(buf#1) stream=0"}

    page.click("#next")
    page.locator(".row.selected .link", has_text="buf#1").click()
    assert (text(page, "#listing .name"), text(page, COUNT)) == ("Uses of buf#1", "2 of 103")
    page.press("#tree", "End")
    assert selected(page) == "cuMemFree buf#1"

    page.click("#listing")
    page.fill("#search", "gemm_tail")
    page.press("#search", "Enter")
    assert texts(page, ".chip .name") == ["gemm_tail", "buf#12"]
    page.locator(".chip", has_text="buf#12").click()
    assert (text(page, "#listing .name"), text(page, COUNT)) == ("Uses of buf#12", "2 of 102")
