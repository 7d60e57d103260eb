"""The crash of the `mistakes` example, with real key events and no mouse."""

from playwright.sync_api import Page
from seeing import is_in_sight, rows, selected, text, texts


def has_focus(page: Page, selector: str) -> bool:
    return bool(page.evaluate("(selector) => document.activeElement.matches(selector)", selector))


def press(page: Page, *keys: str) -> None:
    for key in keys:
        page.keyboard.press(key)


def tab_to(page: Page, selector: str, key: str = "Tab") -> None:
    for _ in range(40):
        press(page, key)
        if has_focus(page, selector):
            assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
            return
    raise AssertionError(f"{key} never reaches {selector}")


def test_problems(page: Page) -> None:
    tab_to(page, ".problem summary")
    press(page, "Enter")
    page.wait_for_selector(".folded button")
    press(page, "Tab", "Tab")
    assert not has_focus(page, "#problems *")
    press(page, "Shift+Tab", "ArrowDown", "Enter")
    assert has_focus(page, "#tree") and selected(page).startswith("cuModuleUnload")
    tab_to(page, ".problem > .lead", "Shift+Tab")
    press(page, "Enter")
    assert selected(page).startswith("cuLaunchKernel") and is_in_sight(page.locator(".source strong"))

    tab_to(page, ".chip[title$=tokens]")
    press(page, "Enter")
    assert [row.split()[0] for row in rows(page)] == ["cuMemAllocAsync", "cuMemcpyHtoDAsync", "cuLaunchKernel", "cuMemFreeAsync"]
    press(page, "n")
    assert text(page, "#match-count") == "4 of 4"
    press(page, "Escape")
    assert len(rows(page)) > 10 and selected(page).startswith("cuMemFreeAsync tokens")


def test_keys_in_a_folded_list(page: Page) -> None:
    tab_to(page, ".problem summary")
    press(page, "Enter")
    page.wait_for_selector(".folded button")
    press(page, "Tab", "End")
    assert has_focus(page, ".folded button:last-child")
    press(page, "Home")
    assert has_focus(page, ".folded button:first-child")
    press(page, "/")
    assert has_focus(page, "#search")


def test_cards_and_the_peak(page: Page) -> None:
    tab_to(page, "#peak")
    press(page, "Enter")
    assert texts(page, ".buffer button") == ["table", "buf#3", "tokens"]
    press(page, "Tab", "ArrowDown", "Enter")
    assert text(page, "#listing .name") == "Uses of buf#3"

    tab_to(page, "[aria-label='Memory at its peak'] button")
    press(page, "End", "Space")
    assert texts(page, ".buffer button") == ["tokens"]
    tab_to(page, "[aria-label=Kernels] button")
    press(page, "Enter")
    assert text(page, "#listing .name") == "Launches of embed"
    press(page, "Escape", "Home")
    tab_to(page, ".spread button")
    press(page, "Enter")
    assert selected(page).startswith("cuLaunchKernel embed")


def test_tab_leaves_the_tree_after_a_search(page: Page) -> None:
    press(page, "/")
    page.keyboard.type("cu")
    press(page, "Enter")
    tab_to(page, "#tree")
    press(page, "Tab")
    assert not has_focus(page, "#tree, #tree *")
    tab_to(page, "#settings summary")
    tab_to(page, "#search", "Shift+Tab")


def test_tree_and_timeline(page: Page) -> None:
    tab_to(page, "#tree")
    press(page, "Home", "ArrowDown", "ArrowDown")
    assert selected(page) == "cuInit"
    assert page.get_attribute("#tree", "aria-activedescendant") == page.get_attribute(".row.selected", "id")
    press(page, "ArrowLeft", "ArrowLeft")
    assert rows(page) == []
    press(page, "ArrowRight", "PageDown", "PageDown", "PageDown", "PageDown", "PageDown")
    assert selected(page).startswith("ocannl-debug: summary")

    whole = text(page, "#span")
    press(page, "Enter")
    assert text(page, "#span") == "200 ns"
    tab_to(page, "#timeline", "Shift+Tab")
    press(page, "-")
    assert text(page, "#span") == "400 ns"
    press(page, "0")
    assert text(page, "#span") == whole
