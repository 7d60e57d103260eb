"""The top of the page tells the truth, and a finding leads to its launch."""

from typing import Any

from playwright.sync_api import Page
from seeing import (
    ERROR,
    is_in_sight,
    marked_on_timeline,
    pills,
    pixels,
    rows,
    selected,
    text,
    texts,
    tooltip,
)

HEADLINES = ".problem > .lead .words"


def test_counts(page: Page, facts: Any) -> None:
    assert pills(page) == [(facts["summary"], "bad"), ("exited with status 0", "plain")]
    kinds = [headline.split(":")[0] for headline in texts(page, HEADLINES)]
    if facts["taken"]:
        assert kinds == ["error[uninit]", "warning[races]", "error[races]"]
    else:
        assert kinds == ["error[races]", "error[uninit]", "warning[races]"]
    assert texts(page, ".problem .pill") == ["taken by the program"] * facts["taken"]
    assert texts(page, "#remarks span")[0] == "checks: uninit, races"

    # The probe is among the records, but it is neither red nor counted.
    assert "0 failed" in texts(page, ".tile .hint")
    page.fill("#search", "cuGetExportTable")
    assert rows(page) == ["cuGetExportTable → CUDA_ERROR_NOT_SUPPORTED"]
    assert texts(page, ".row.alarm") == []


def test_fault(page: Page, facts: Any) -> None:
    assert pills(page) == [("1 error and 0 warnings", "bad"), ("exited with status 1", "bad")]
    assert facts["headline"] in text(page, HEADLINES)
    assert selected(page).startswith("cuLaunchKernel")
    assert texts(page, ".source pre > *").index(text(page, ".source strong")) == 4
    assert facts["failed"] > 5 and text(page, ".problem summary") == f"{facts['failed']} calls failed because of it"
    assert texts(page, ".folded") == []
    page.click(".problem summary")
    page.locator(".folded button", has_text="cuModuleUnload").click()
    assert selected(page).startswith("cuModuleUnload module#1 → CUDA_ERROR_")


def test_two_faults(page: Page) -> None:
    assert pills(page) == [("2 errors and 0 warnings", "bad"), ("exited with status 0", "plain")]
    assert [headline.split("`")[1] for headline in texts(page, HEADLINES)] == ["missing_guard", "absent_bias"]
    # After each launch, a wait and four frees.
    assert texts(page, ".problem summary") == ["5 calls failed because of it"] * 2


def test_unchecked(page: Page) -> None:
    assert pills(page) == [("4 errors and 1 warning", "bad"), ("killed by signal 9", "bad")]
    panic, room, fault, stuck, slow = texts(page, HEADLINES)
    assert (panic, selected(page)) == ("a panic in inner", "inner = panicked")
    assert (room, stuck, slow) == ("error: no room", "cuCtxDestroy never returned", "step 0 is slow")
    assert fault.endswith("a fault in earlier work on the device")
    assert text(page, ".problem summary") == "2,000 calls failed because of it"
    assert "3 ×" in texts(page, ".problem:last-child .number")
    page.get_by_role("button", name=room).click()
    assert selected(page) == "cuMemAlloc → CUDA_ERROR_OUT_OF_MEMORY"
    assert text(page, ".notes") == "= cuMemAlloc returned CUDA_ERROR_OUT_OF_MEMORY"


def test_lead(page: Page, facts: Any) -> None:
    # The launch is hidden in every way: folded, filtered, and outside the timeline.
    page.click("#collapse")
    page.fill("#search", "cuInit")
    page.press("#search", "Enter")
    page.press("#tree", "Enter")
    page.locator(".lead", has_text="error[uninit]").click()

    launch = "cuLaunchKernel accumulator_not_zeroed<<<1, 32>>>(out, in, counts, fresh, 100)"
    assert selected(page).startswith(launch)
    assert is_in_sight(page.locator(".row.selected .says"))
    assert texts(page, ".chip .name") == ["accumulator_not_zeroed", "out", "in", "counts", "fresh"]
    assert texts(page, ".chip .number") == ["400 B"] * 4
    line, source = facts["line"], facts["source"].split("\n")
    assert texts(page, ".source pre > *") == [f"{n}{source[n - 1]}" for n in range(line - 4, line + 5)]
    assert text(page, ".source strong .number") == str(line) and is_in_sight(page.locator(".source strong"))
    assert str(page.get_attribute(".source a", "href")).endswith(f"/tests/data/checks/faults.cu#L{line}")

    page.press("#tree", "Enter")
    assert str(marked_on_timeline(page)).startswith(launch)
    x, y = min(pixels(page, ERROR), key=lambda pixel: (pixel[1], -pixel[0]))
    assert str(tooltip(page, x, y + 2)).startswith("error[uninit]")


def test_changed_source(page: Page, facts: Any) -> None:
    page.locator(".lead", has_text="error[uninit]").click()
    line = facts["line"]
    assert texts(page, ".source pre > *") == [f"{line}{facts['source'].splitlines()[line - 1]}"]
    assert "has changed" in text(page, ".source p")


def test_first_release(page: Page) -> None:
    assert len(rows(page)) == 19
    counts, other, _ = pills(page)
    assert (counts[0], other[0]) == ("1 error and 0 warnings", "1 other problem")
    assert texts(page, HEADLINES) == [
        "error[races]: threads of kernel `every_block_writes_the_total` race on out",
        "cuStreamSynchronize stream=0 → CUDA_ERROR_ILLEGAL_ADDRESS",
    ]
    # The two samples are of different runs.
    assert "Its record is not in this page." in texts(page, "#detail p")

    # Such a problem selects nothing, so a search that is cleared stays at its match.
    page.fill("#search", "cuMemFree")
    page.press("#search", "Enter")
    page.locator(".lead", has_text="error[races]").click()
    page.press("#tree", "Escape")
    assert "cuMemFree buf#2" in rows(page) and "cuMemAlloc weights 4.0 KiB" in rows(page)
