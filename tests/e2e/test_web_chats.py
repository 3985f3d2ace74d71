"""The web page's chats: their list, versions, tabs, storage, migration, export and import."""

import base64
import json

import pytest
from playwright.sync_api import expect

from vision_model import picture, png
from web_page import button, composer, hand_over, last_reply, pick, requested, send, send_held

pytest_plugins = ["web_page"]

# Resolves once the tab has written all that it had begun to.
SAVED = "import('./library.js').then(({ openChats, save }) => Promise.all(openChats().map(save)))"
REFUSE_WRITES = """() => {
  window.put = IDBObjectStore.prototype.put;
  IDBObjectStore.prototype.put = () => { throw new DOMException("", "QuotaExceededError") };
}"""
# No write is committed, as when the page goes too soon after them.
LOSE_WRITES = """() => {
  IDBObjectStore.prototype.put = IDBObjectStore.prototype.delete = () => {};
  Object.defineProperty(IDBTransaction.prototype, "oncomplete", { set() {} });
}"""


@pytest.fixture
def server(visit):
    return visit(pieces=["Fine", " answer."])


def say(page, *texts):
    for text in texts:
        send(page, text)
        last_reply(page)


def titles(page):
    return page.locator("#chats .title")


def prompts(page):
    return page.locator("article .prompt")


def choose(page, title, item):
    button(page, f"Options for {title}").click()
    page.get_by_role("menuitem", name=item).click()


def delete(page, title):
    choose(page, title, "Delete")
    button(page, "Delete").click()
    expect(button(page, f"Options for {title}")).to_have_count(0)


def rename(page, title, new):
    choose(page, title, "Rename")
    page.get_by_label("Title").fill(new)
    page.keyboard.press("Enter")
    expect(button(page, f"Options for {new}")).to_be_attached()


def downloaded(page, action):
    with page.expect_download() as download:
        action()
    return download.value.path().read_text(encoding="utf-8")


def second_tab(page):
    page.evaluate(SAVED)
    other = page.context.new_page()
    other.goto(page.url)
    return other


def test_chats_are_listed_renamed_searched_and_deleted(page, server):
    hand_over(page, "drop", "diet.txt", b"Mice\nand shrews", "text/plain")
    say(page, "About   owls\nand more", "Do they eat VOLES (c++)?")
    button(page, "New chat").click()
    assert len(send(page, "About tea")["messages"]) == 1
    expect(titles(page)).to_have_text(["About tea", "About owls and more"])
    rename(page, "About owls and more", "Birds")
    page.reload()
    expect(prompts(page)).to_have_text(["About tea"])

    for query, found in (
        ("(c++ voles", ["Birds"]),
        ("birds", ["Birds"]),
        ("shrews owls", ["Birds"]),
        ("owls tea", []),
        ("", ["About tea", "Birds"]),
    ):
        page.keyboard.press("Control+k")
        page.keyboard.press("Backspace")
        page.keyboard.insert_text(query)
        expect(page.locator("#chats")).to_have_attribute("aria-busy", "false")
        expect(titles(page)).to_have_text(found)
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(prompts(page)).to_have_count(2)
    page.go_back()
    expect(prompts(page)).to_have_text(["About tea"])

    choose(page, "Birds", "Delete")
    expect(page.locator("#question")).to_be_visible()  # It opens only once the menu has closed.
    page.keyboard.press("Escape")
    delete(page, "About tea")
    expect(page.get_by_text("Start a conversation")).to_be_visible()
    page.reload()
    expect(titles(page)).to_have_text(["Birds"])


def test_an_edit_is_a_version_and_destroys_nothing(page, server):
    say(page, "One", "Two", "Three")
    first, second = page.locator("article").nth(0), page.locator("article").nth(1)
    button(second, "Edit").click()
    page.get_by_label("Edited text").fill("Deux")
    body = requested(page, lambda: page.keyboard.press("Enter"))
    assert [message["content"] for message in body["messages"]] == ["One", "Fine answer.", "Deux"]
    expect(last_reply(page).locator(".versions")).to_have_text("2/2")
    expect(prompts(page)).to_have_text(["One", "Deux"])
    button(second, "Previous version").click()
    page.evaluate("import('./database.js').then(({ readSummaries }) => readSummaries())")
    page.reload()
    expect(prompts(page)).to_have_text(["One", "Two", "Three"])

    button(first, "Edit reply").click()
    page.get_by_label("Edited reply").fill("Better.")
    page.evaluate(LOSE_WRITES)
    button(page, "Save").click()
    expect(first.locator(".figures")).to_have_text("Edited")
    page.reload()
    contents = [message["content"] for message in send(page, "Four")["messages"]]
    assert contents == ["One", "Better.", "Two", "Fine answer.", "Three", "Fine answer.", "Four"]
    last_reply(page)
    assert len(requested(page, button(first, "Retry").click)["messages"]) == 1
    expect(last_reply(page).locator(".versions")).to_have_text("3/3")
    button(first, "Previous version").click()
    expect(prompts(page)).to_have_count(4)
    page.keyboard.press("Enter")
    expect(first.locator(".answer")).to_have_text("Fine answer.")
    button(second, "Next version").click()
    expect(prompts(page)).to_have_text(["One", "Deux"])


def test_two_tabs_keep_each_others_work_while_one_streams(page, server):
    say(page, "Shared")
    other = second_tab(page)
    emit = send_held(page, "From the first")
    emit("Half")
    expect(other.locator("article").last).to_contain_text("HalfReplying in another tab")
    rename(other, "Shared", "Renamed")
    requested(other, button(other.locator("article").first, "Retry").click)
    last_reply(other)
    say(other, "From the second")
    button(other, "Settings").click()
    other.get_by_label("Temperature").fill("0.5")

    # The reply goes on behind another chat.
    button(page, "New chat").click()
    expect(page.locator("[name=temperature]")).to_have_value("0.5")
    say(page, "Elsewhere")
    emit(" and whole.", "stop")
    expect(page.locator("#chats .pulse")).to_have_count(0)
    page.evaluate(SAVED)
    page.close()
    other.reload()
    expect(titles(other)).to_have_text(["Elsewhere", "Renamed"])
    expect(prompts(other)).to_have_text(["Shared", "From the second"])
    button(other, "Previous version").click()
    expect(other.locator(".answer")).to_have_text(["Fine answer.", "Half and whole."])


@pytest.mark.parametrize("is_told", [True, False])
def test_a_deleted_chat_does_not_come_back(page, server, is_told):
    """A tab that is frozen hears nothing from the others."""
    emit = send_held(page, "Doomed")
    emit("Half")
    other = second_tab(page)
    if not is_told:
        other.evaluate("() => { BroadcastChannel.prototype.postMessage = () => {} }")
    composer(page).fill("My draft")
    delete(other, "Doomed")
    expect(page.locator("#toast")).to_contain_text("“Doomed” was deleted.")
    page.reload()
    expect(composer(page)).to_have_value("My draft")
    expect(page.get_by_text("Start a conversation")).to_be_visible()
    expect(titles(page)).to_have_count(0)


def test_a_reload_in_the_middle_of_a_reply_loses_nothing(page, server):
    hand_over(page, "drop", "notes.txt", b"A note", "text/plain")
    expect(page.locator("#attachments li")).to_have_count(1)
    page.evaluate(LOSE_WRITES)
    send_held(page, "Go")("So far")
    expect(page.locator(".answer")).to_have_text("So far")
    page.reload()
    expect(last_reply(page)).to_contain_text("GoSo farInterrupted")
    question, answer, _ = send(page, "On")["messages"]
    assert (question["content"], answer["content"]) == ("File: notes.txt\n```\nA note\n```\n\nGo", "So far")
    assert page.evaluate("Object.keys(localStorage).filter((key) => key.includes('unsaved'))") == []


def test_full_storage_is_said_and_loses_nothing(page, server):
    say(page, "Kept")
    page.evaluate(SAVED)
    page.evaluate(REFUSE_WRITES)
    say(page, "At risk")
    expect(page.get_by_role("alert")).to_contain_text("The browser's storage is full, so “Kept” is not saved")
    button(page, "New chat").click()
    page.get_by_label("Search").fill("risk")
    expect(page.locator("#chats mark")).to_have_text("risk")
    assert "At risk" in downloaded(page, button(page, "Export").click)
    page.evaluate("() => { IDBObjectStore.prototype.put = put }")
    button(page, "Try again").click()
    expect(page.get_by_role("alert")).to_have_count(0)
    other = second_tab(page)
    other.get_by_role("link", name="Kept").click()
    expect(prompts(other)).to_have_text(["Kept", "At risk"])


def test_a_chat_can_be_deleted_from_full_storage(page, server):
    say(page, "Large")
    page.evaluate(SAVED)
    page.evaluate(REFUSE_WRITES)
    delete(page, "Large")
    assert page.evaluate("import('./database.js').then(({ readSummaries }) => readSummaries())") == []


def test_the_page_works_without_any_storage(page, visit):
    page.add_init_script("""for (const name of ["indexedDB", "localStorage", "sessionStorage"]) {
      Object.defineProperty(window, name, { get() { throw new DOMException("", "SecurityError") } });
    }""")
    visit()
    expect(page.get_by_role("alert")).to_contain_text("The browser's storage is unavailable")
    say(page, "First")
    button(page, "New chat").click()
    say(page, "Second")
    expect(page.get_by_role("alert")).to_contain_text("2 chats are not saved")
    delete(page, "Second")
    page.get_by_role("link", name="First").click()
    expect(prompts(page)).to_have_text(["First"])
    with page.expect_event("dialog") as warning:
        page.close(run_before_unload=True)
    assert warning.value.type == "beforeunload"
    warning.value.accept()


STORE_OLD_CHAT = """async ([conversation, settings, images]) => {
  localStorage["tandem:/:conversation"] = JSON.stringify(conversation);
  localStorage["tandem:/:settings"] = JSON.stringify(settings);
  sessionStorage["tandem:/:draft"] = JSON.stringify("Unsent");
  if (!images) return;
  sessionStorage["tandem:/:attachments"] = JSON.stringify([{ id: "3-4", name: "waiting.png" }]);
  const opening = indexedDB.open("tandem:/:images");
  opening.onupgradeneeded = () => {
    const store = opening.result.createObjectStore("images");
    for (const id in images) store.put(images[id], id);
  };
  await new Promise((resolve) => (opening.onsuccess = resolve));
}"""


@pytest.mark.parametrize("has_images", [False, True], ids=["before images", "with images"])
def test_the_single_chat_of_earlier_versions_carries_over(page, server, has_images):
    blank = dict.fromkeys(["reasoning", "content", "error", "finish", "figures"], "")
    old = [
        blank | {"prompt": "Old", "reasoning": "Hm.", "content": "**Yes**", "finish": "length", "figures": "3 tokens"},
        blank | {"prompt": "Refused", "error": "too long"},
    ]
    url = f"data:image/png;base64,{base64.b64encode(png(picture(1))).decode()}"
    question = "Old"
    if has_images:
        old = [old[0] | {"pictures": [{"id": "1-2", "name": "cat.png"}]}, old[1] | {"pictures": []}]
        question = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "Old"}]
    settings = {"system": "Be brief.", "temperature": "0", "maxTokens": "7", "thinking": "off"}
    expect(page.get_by_text("Start a conversation")).to_be_visible()
    page.evaluate(STORE_OLD_CHAT, [old, settings, has_images and {"1-2": url, "3-4": url}])

    other = page.context.new_page()
    page.reload(wait_until="commit")
    other.goto(server.url)
    expect(titles(other)).to_have_text(["Old"])
    page.wait_for_function("() => !localStorage['tandem:/:conversation']")
    page.get_by_role("link", name="Old").click()
    page.reload()
    expect(titles(page)).to_have_text(["Old"])
    expect(page.locator(".figures").first).to_have_text("Cut off at the token limit · 3 tokens")
    expect(page.get_by_role("alert")).to_have_text("too long")
    expect(page.locator("#attachments img")).to_have_count(int(has_images))
    expect(composer(page)).to_have_value("Unsent")
    body = send(page, "New")
    assert body["messages"][:-1] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": question},
        {"role": "assistant", "content": "**Yes**", "reasoning_content": "Hm."},
    ]
    assert (body["temperature"], body["max_tokens"], body["chat_template_kwargs"]) == (0, 7, {"enable_thinking": False})


def test_export_and_import(page, server):
    hand_over(page, "drop", "notes.txt", b"A note\n", "text/plain")
    say(page, "First")
    requested(page, button(page, "Retry").click)
    last_reply(page)
    send_held(page, "Code")("- a\n  ```c\n  int", "length")
    last_reply(page)
    button(page, "New chat").click()
    say(page, "Second")
    assert downloaded(page, lambda: choose(page, "First", "Export as Markdown")) == (
        "# First\n\n## User\n\nFile: notes.txt\n```\nA note\n```\n\nFirst\n\n## Assistant (script.gguf)\n\n"
        "Fine answer.\n\n## User\n\nCode\n\n## Assistant\n\n- a\n  ```c\n  int\n  ```\n"
    )

    def export_all(kind):
        button(page, "Export all").click()
        return downloaded(page, page.get_by_role("menuitem", name=kind).click)

    def import_file(text, outcome):
        pick(page, "Import", {"chats.json": text.encode()})
        expect(page.locator("#toast")).to_contain_text(outcome)

    assert [line for line in export_all("Markdown").splitlines() if line.startswith("# ")] == ["# Second", "# First"]
    everything = export_all("JSON")
    assert [len(chat["turns"]) for chat in json.loads(everything)["chats"]] == [1, 3]
    delete(page, "First")
    looped = json.loads(everything)
    looped["chats"][0]["turns"][0]["parent"] = looped["chats"][0]["turns"][0]["id"]
    import_file(json.dumps(looped), "its chat number 1 has a turn whose parent does not come before it")
    import_file(everything[:-9], "chats.json cannot be imported: it is not JSON")
    import_file(everything.replace('"version": 1,', ""), "it has no valid version")
    import_file("[]", "it is not an export of this page")
    expect(titles(page)).to_have_text(["Second"])
    import_file(everything, "Imported 1 chat, and skipped 1 already here")
    page.reload()
    expect(titles(page)).to_have_count(2)
    assert export_all("JSON") == everything


def test_a_thousand_chats_on_a_phone(page, server):
    chats = [
        {
            "summary": {"id": f"c{n}", "title": f"Topic {n}", "updated": n + 1},
            "turns": [{"id": "a", "prompt": f"Question {n}", "content": f"{'long' * 100} needle-{n}-x"}],
        }
        for n in range(1000)
    ]
    pick(page, "Import", {"all.json": json.dumps({"format": "tandem-chats", "version": 1, "chats": chats}).encode()})
    expect(page.locator("#toast")).to_contain_text("Imported 1,000 chats.")
    page.set_viewport_size({"width": 360, "height": 700})
    page.reload()
    button(page, "List of chats").click()
    expect(titles(page)).to_have_count(100)
    titles(page).last.scroll_into_view_if_needed()
    expect(titles(page).nth(100)).to_have_text("Topic 899")
    page.get_by_label("Search").fill("needle-999-x")
    expect(titles(page)).to_have_text(["Topic 999"])
    titles(page).click()
    expect(prompts(page)).to_have_text(["Question 999"])
    expect(page.locator("#sidebar")).to_be_hidden()
    assert page.evaluate("[document.documentElement.scrollWidth, scroller.scrollWidth]") == [360, 360]
