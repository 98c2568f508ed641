"""The main journey in a second engine, whose text is also wider. ``make firefox`` runs it."""

import shutil
from pathlib import Path

import pytest
from django.test import Client
from selenium import webdriver
from selenium.webdriver.common.by import By

from jobs import monitor
from tests.dashboard.pages import ADMIN
from tests.support.rows import make_job
from tests.support.waiting import wait_for

pytestmark = [
    pytest.mark.database_independent,
    # Selenium asks geckodriver to shut down, and leaves its refusal unclosed.
    pytest.mark.filterwarnings("ignore:Implicitly cleaning up <HTTPError 405:ResourceWarning"),
]

FIND_FAULTS = (
    f"return (\n{Path(__file__).with_name('layout.js').read_text().rstrip().rstrip(';')})()"
)
GAP = """const box = (name) => document.querySelector(`.row > ${name}`).getBoundingClientRect();
return box(".name").left - box(".state").right"""


@pytest.fixture
def firefox():
    options = webdriver.FirefoxOptions()
    options.add_argument("--headless")
    options.binary_location = shutil.which("firefox-esr") or shutil.which("firefox")
    service = webdriver.FirefoxService(shutil.which("geckodriver"))
    with webdriver.Firefox(options, service) as browser:
        browser.implicitly_wait(60)
        browser.set_window_size(1280, 800)
        yield browser


def test_pill_filter_tick_refresh_requeue(live_server, firefox, make_user, configure, settings):
    def find(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    def total_is(text):
        script = "return document.querySelector('#total')?.textContent"
        wait_for(lambda: firefox.execute_script(script) == text, text)

    configure(REFRESH_INTERVAL=0.7)
    wanted = {"tenant": "42", "region": "eu"}
    make_job("dead_lettered", tags={"tenant": "7"}), make_job("succeeded", tags={"tenant": "42"})
    ticked = make_job("dead_lettered", tags=wanted)
    (client := Client()).force_login(make_user("ann", *ADMIN))
    firefox.get(f"{live_server.url}/sign-in/")
    firefox.add_cookie({"name": settings.SESSION_COOKIE_NAME, "value": client.session.session_key})

    firefox.get(f"{live_server.url}/ops/jobs/")
    find(f"#job-{ticked} [data-tag='tag.tenant=42']").click()
    total_is("2 jobs")
    find("#filter-key").send_keys("region")
    find("#filter-value").send_keys("eu", webdriver.Keys.ENTER)
    total_is("1 job")
    assert firefox.execute_script(GAP) >= 6
    find(f"#job-{ticked} input").click()
    webdriver.ActionChains(firefox).move_to_element(find(".brand")).perform()
    later = make_job("dead_lettered", tags=wanted)
    assert not find(f"#job-{later} input").is_selected()
    assert find(f"#job-{ticked} input").is_selected()
    find("#selected-actions [formaction*=requeue]").click()
    find("#confirmation .primary").click()

    assert "Requeued 1 job" in find(".notices .banner").text
    assert [monitor.get_job(id).state for id in (ticked, later)] == ["scheduled", "dead_lettered"]
    assert firefox.execute_script(FIND_FAULTS) == []
