"""64 ranks of 65 that crash in turn, from rank 40 on. Rank 7's journal is damaged, and rank 9's is gone."""

from playwright.sync_api import Page
from seeing import ERROR, pills, pixels, selected, text, texts, tooltip


def test_one_finding(page: Page) -> None:
    assert pills(page) == [("1 error and 0 warnings", "bad"), ("63 of 64 runs failed", "bad"), ("1 unreadable", "doubtful")]
    # Eight threads fault in each rank.
    assert "512 ×" in texts(page, ".problem > .lead .number")
    assert texts(page, ".problem summary")[0] == "On ranks 0-63"
    assert any(fact.startswith("On rank 40, T1") for fact in texts(page, ".facts span"))

    page.get_by_text("On ranks 0-63").click()
    ranks = page.locator(".folded button")
    ranks.nth(17).click()
    assert ranks.count() == 64 and selected(page).startswith("cuLaunchKernel embed")
    assert any(fact.startswith("On rank 17, T1") for fact in texts(page, ".facts span"))
    assert text(page, ".rank[aria-current=true] b") == "rank 17"
    assert text(page, "#setting-count").endswith("on rank 17")
    page.locator(".folded button", has=page.get_by_text("rank 9", exact=True)).click()
    assert "The trace of rank 9 cannot be read." in texts(page, "#detail p")


def test_damage_is_named(page: Page) -> None:
    damaged, gone, absent = texts(page, "#notices p")
    assert damaged.startswith("rank 7: ") and "is damaged" in damaged
    assert gone.startswith("rank 9 has no trace to read") and absent == "rank 64 left no run."


def test_one_clock(page: Page) -> None:
    assert texts(page, "button.rank > :first-child")[0].startswith("rank 40failed first")
    page.fill("#search", "cuLaunchKernel")
    assert text(page, "#match-count") == "62 matches"
    times = []
    for _ in range(62):
        page.press("#search", "Enter")
        times.append(float(text(page, ".row.selected .time")))
    # Ranks 0 to 39 come first in the tree, less the two that have no records.
    assert times[38:] + times[:38] == sorted(set(times))

    # Each run's strip ends in red, and the last to end is rank 39's.
    x, y = max(pixel for pixel in pixels(page, ERROR) if 30 <= pixel[1] < 30 + 2 * 63)
    assert str(tooltip(page, x, y)).startswith("rank 39")
    page.locator("button.rank", has=page.get_by_text("rank 3", exact=True)).click()
    assert any(fact.startswith("On rank 3, T1") for fact in texts(page, ".facts span"))
