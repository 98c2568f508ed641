"""Reads pages as a person without JavaScript does: by their text, links and forms."""

from functools import cached_property
from urllib.parse import urlencode, urlsplit

from bs4 import BeautifulSoup
from django.http import QueryDict

from jobs.filters.filterset import JobFilterSet

OPERATOR = ("view_job", "requeue_job", "cancel_job", "pause_queue", "resolve_failure", "view_audit")
OPERATOR += ("manage_alerts", "manage_schedules")
DEVELOPER = (*OPERATOR, "view_errors")
ADMIN = (*OPERATOR, "view_sensitive_data", "edit_job", "erase_job")
HTMX = {"HX-Request": "true"}


def parsed(url):
    return JobFilterSet(QueryDict(urlsplit(url).query)).query


def text_of(element):
    return " ".join(element.get_text(" ").split())


class Page:
    def __init__(self, reader, response):
        self.reader, self.response = reader, response
        self.status = response.status_code
        self.html = response.content.decode()
        self.url = response.wsgi_request.get_full_path()

    @cached_property
    def soup(self):
        return BeautifulSoup(self.html, "html.parser")

    def text(self, selector=None):
        return text_of(self.soup.select_one(selector) if selector else self.soup)

    def texts(self, selector):
        return [text_of(element) for element in self.soup.select(selector)]

    def find(self, selector, text=None):
        found = [e for e in self.soup.select(selector) if text in (None, text_of(e))]
        assert found, f"No {selector} {text!r} among {self.texts(selector)}"
        return found[0]

    @property
    def ids(self):
        return [int(row["id"].removeprefix("job-")) for row in self.soup.select(".row")]

    def follow(self, selector, text=None):
        return self.reader.get(self.find(selector, text)["href"])

    def press(self, text, selector="button", /, **typed):
        """Submit a button's form, with its inputs as they stand except for ``typed``."""
        button = self.find(selector, text)
        form = button.find_parent("form")
        inputs = form.select("input[name]:not([type=checkbox])")
        data = {field["name"]: field.get("value", "") for field in inputs}
        data |= {area["name"]: area.text.removeprefix("\n") for area in form.select("textarea")}
        for menu in form.select("select"):
            data[menu["name"]] = (menu.select_one("[selected]") or menu.option)["value"]
        if button.get("name"):
            data[button["name"]] = button.get("value", "")
        target = button.get("formaction") or form.get("action") or self.url
        if form.get("method") == "post":
            return self.reader.post(target, data | typed)
        return self.reader.get(f"{target}?{urlencode(data | typed)}")


class Reader:
    def __init__(self, client):
        self.client = client

    def get(self, url, headers=None):
        return Page(self, self.client.get(url, follow=True, headers=headers))

    def post(self, url, data=None, headers=None):
        return Page(self, self.client.post(url, data, follow=True, headers=headers))

    def all_ids(self, url):
        """The rows of a list, over all of its pages."""
        page = self.get(url)
        assert page.status == 200, page.text()
        older = page.soup.select_one("[rel=next]")
        return page.ids + (self.all_ids(older["href"]) if older else [])
