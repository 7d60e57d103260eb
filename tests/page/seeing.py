"""What a user sees of the page. Nothing here reads its script's variables."""

from playwright.sync_api import Locator, Page

Colour = tuple[int, int, int]
# Those of the light theme.
ACCENT: Colour = (0x2F, 0x62, 0xE0)
ERROR: Colour = (0xD0, 0x2A, 0x3C)


def settle(page: Page) -> None:
    """Waits until scrolling, resizing and drawing have had their frames."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def texts(page: Page, selector: str) -> list[str]:
    settle(page)
    return [text.strip() for text in page.locator(selector).all_text_contents()]


def text(page: Page, selector: str) -> str:
    [only] = texts(page, selector)
    return only


def rows(page: Page) -> list[str]:
    return texts(page, ".row:not(.thread) .says")


def selected(page: Page) -> str:
    return text(page, ".row.selected .says")


def pills(page: Page) -> list[tuple[str, str]]:
    """Each word at the top, with how it is coloured."""
    return [(it.inner_text(), str(it.get_attribute("class")).split()[1]) for it in page.locator("h1 .pill").all()]


def card(page: Page, title: str) -> Locator:
    return page.get_by_role("region", name=title, exact=True)


def is_in_sight(element: Locator) -> bool:
    """Whether both its ends are in the window, with nothing clipping or covering them."""
    settle(element.page)
    script = """(it) => {
        const { left, right, top, height } = it.getClientRects()[0];
        return [left + 2, right - 2].every((x) => it.contains(document.elementFromPoint(x, top + height / 2)));
    }"""
    return bool(element.evaluate(script))


def top_of(element: Locator) -> float:
    """Its distance from the top of the tree's view."""
    settle(element.page)
    script = "(it) => it.getBoundingClientRect().top - it.closest('#tree').getBoundingClientRect().top"
    return float(element.evaluate(script))


def pixels(page: Page, colour: Colour, least_alpha: int = 129) -> list[tuple[int, int]]:
    """Where the timeline has that colour, by default at a strength of more than a half."""
    settle(page)
    script = """(canvas, [colour, leastAlpha]) => {
        const { width, height } = canvas, { data } = canvas.getContext("2d").getImageData(0, 0, width, height), found = [];
        for (let at = 0; at < data.length; at += 4) {
            const isAlike = colour.every((part, index) => Math.abs(data[at + index] - part) <= 4);
            if (isAlike && data[at + 3] >= leastAlpha) found.push([(at / 4) % width, Math.floor(at / 4 / width)]);
        }
        return found;
    }"""
    return [(x, y) for x, y in page.locator("#timeline").evaluate(script, [colour, least_alpha])]


def tooltip(page: Page, x: float, y: float) -> str | None:
    """What the timeline says when the pointer is there."""
    page.locator("#timeline").hover(position={"x": x, "y": y})
    return text(page, "#tooltip pre") if page.locator("#tooltip").is_visible() else None


def marked_on_timeline(page: Page) -> str | None:
    """The tooltip of the highest bar that is outlined as selected."""
    # A short selection also gets a line through all tracks. That has the same colour, but is not opaque.
    outline = pixels(page, ACCENT, least_alpha=255)
    top = min(y for _, y in outline)
    across = [x for x, y in outline if y == top]
    return tooltip(page, (min(across) + max(across)) / 2, top + 10)
