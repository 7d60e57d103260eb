"""A long call with a message inside it, and on its stream a short kernel inside the long one."""

from playwright.sync_api import Page, expect
from seeing import ACCENT, marked_on_timeline, pixels, settle, text, tooltip

LONG = "cuLaunchKernel long<<<4, 256>>>(buf#1) stream=0"


def choose(page: Page, words: str) -> None:
    page.locator(".row", has_text=words).locator(".label").click()


def test_bars_stay_past_what_lies_within_them(page: Page) -> None:
    choose(page, "meanwhile")
    for _ in range(12):
        page.click("#zoom-in")
    # The call goes on for at least 20 ms after the message, and the view moves by two of its widths.
    for _ in range(10):
        page.press("#timeline", "ArrowRight")
    settle(page)
    assert pixels(page, ACCENT) == []
    script = """(canvas) => {
        const { data } = canvas.getContext("2d").getImageData(700, 0, 1, canvas.height);
        return [...Array(canvas.height).keys()].filter((y) => data[4 * y + 3] > 40 && data[4 * y + 2] - data[4 * y + 1] > 25);
    }"""
    violet = page.locator("#timeline").evaluate(script)
    tops = [y for y in violet if y - 1 not in violet]
    assert [tooltip(page, 700, top + 9) for top in tops] == [LONG, LONG]


def test_the_message_has_a_bar_of_its_own(page: Page) -> None:
    choose(page, "meanwhile")
    page.press("#tree", "Enter")
    x, y = max(pixels(page, ACCENT))
    assert "meanwhile" in [tooltip(page, x - 1, at) for at in range(30, y, 10)]


def test_zooming_keeps_the_selection_in_view(page: Page) -> None:
    for words in ["early", "late", "short"]:
        page.click("#zoom-all")
        whole = text(page, "#span")
        choose(page, words)
        for _ in range(10):
            page.click("#zoom-in")
            assert pixels(page, ACCENT), words
        assert text(page, "#span") != whole

    # It comes back from wherever the view was moved to.
    choose(page, "long")
    page.press("#tree", "Enter")
    assert marked_on_timeline(page) == LONG
    choose(page, "early")
    for key in ["+"] * 12 + ["ArrowRight"] * 10:
        page.press("#timeline", key)
    assert pixels(page, ACCENT) == []
    page.press("#timeline", "+")
    assert pixels(page, ACCENT)


def test_the_wheel_keeps_a_selection_that_is_near_the_pointer(page: Page) -> None:
    choose(page, "meanwhile")
    x, y = min(pixels(page, ACCENT))
    side = 1 if x < 750 else -1
    for distance, stays in [(20, True), (300, False)]:
        page.click("#zoom-all")
        whole = text(page, "#span")
        page.locator("#timeline").hover(position={"x": x + side * distance, "y": y})
        page.mouse.wheel(0, -2000)
        expect(page.locator("#span")).not_to_have_text(whole, timeout=120_000)
        assert bool(pixels(page, ACCENT)) == stays
