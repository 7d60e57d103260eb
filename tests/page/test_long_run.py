"""A run whose failure, slowest launch and peak of memory all lie in the part that the page leaves out."""

from playwright.sync_api import Page
from seeing import (
    card,
    is_in_sight,
    marked_on_timeline,
    rows,
    selected,
    text,
    texts,
    tooltip,
)


def test_what_is_left_out(page: Page) -> None:
    page.click("#expand")
    assert page.locator("*").count() < 2000
    for term, matches in [("step 0.", 1), ("step 6001.", 0), ("step 39999.", 1), ("ILLEGAL", 1)]:
        page.fill("#search", term)
        assert text(page, "#match-count").split()[0] == str(matches), term
    # Of the 20,002 in the middle, the failure, the slowest launch and two allocations stay, with their steps.
    assert "leaves out 19994 of 120002 records" in text(page, "#notices")


def test_slowest_launch(page: Page) -> None:
    # 39,995 launches of 2 µs and one of 80 ms. The one that failed took no time.
    kernels = card(page, "Kernels")
    assert kernels.locator(".spread > *").all_text_contents() == ["mean 4.00 µs", "slowest 80.0 ms"]
    kernels.get_by_role("button", name="slowest").click()
    slowest = "cuLaunchKernel forward<<<4, 256>>>(buf#7) stream=0"
    assert selected(page) == slowest and is_in_sight(page.locator(".row.selected .says"))
    assert marked_on_timeline(page) == slowest


def test_peak(page: Page) -> None:
    assert text(page, "#peak") == "peak 4.00 MiB"
    page.click("#peak")
    assert text(page, "#detail h3").endswith(": 4.00 MiB in 2 buffers")
    assert texts(page, ".buffer > *") == ["buf#2", "3.00 MiB", "src/gpu.rs:11", "weights", "1.00 MiB", "src/gpu.rs:10"]
    assert rows(page) == ["cuMemAlloc weights 1.0 MiB", "main", "step", "cuMemAlloc buf#2 3.0 MiB"]

    page.locator(".buffer button").first.click()
    assert text(page, "#listing .name") == "Uses of buf#2"
    card(page, "Held at the end").get_by_title("src/gpu.rs:12").click()
    assert texts(page, ".buffer button") == ["buf#3"]

    # The chart does not stay at the peak, which lasted for one step.
    page.click("#next")
    page.press("#tree", "Enter")
    assert tooltip(page, 800, int(page.locator("#timeline").evaluate("(it) => it.clientHeight")) - 10) == "3.00 MiB"


def test_the_peak_is_marked_where_memory_reaches_it(page: Page) -> None:
    page.fill("#search", "cuMemAlloc buf#2")
    page.press("#search", "Enter")
    page.press("#tree", "Enter")
    assert is_in_sight(page.locator(".row.selected"))
    x, y = page.locator("#peak").evaluate("(it) => [it.offsetLeft, it.offsetTop + 40]")
    assert [tooltip(page, at, y) for at in (x - 6, x + 6)] == ["1.00 MiB", "4.00 MiB"]
