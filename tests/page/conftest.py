import json

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from support.servers import program

_FLAGS = (
    "--headless=new",
    "--no-sandbox",  # CI runs as root.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--no-proxy-server",
    # A request to another host is logged, and goes nowhere.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


class Browser(webdriver.Chrome):
    def all(self, selector):
        return self.find_elements("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)"
        return [" ".join(text.split()) for text in self.execute_script(script, selector)]

    def table(self, selector):
        script = (
            "return [...document.querySelectorAll(arguments[0])].map(row => [...row.cells].map(c => c.textContent))"
        )
        return [[" ".join(c.split()) for c in row] for row in self.execute_script(script, f"{selector} tbody tr")]

    def follow(self, text):
        self.find_element("partial link text", text).click()

    def resize(self, width):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def requested(self):
        events = [json.loads(entry["message"])["message"] for entry in self.get_log("performance")]
        return [each["params"]["request"]["url"] for each in events if each["method"] == "Network.requestWillBeSent"]


@pytest.fixture(scope="session")
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for flag in _FLAGS:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with Browser(options=options, service=Service(program("chromedriver"))) as browser:
        browser.get("about:blank")
        yield browser


@pytest.fixture
def browser(chromium):
    """After the test, it must have logged no error and asked no other host for anything."""
    chromium.requested()
    chromium.resize(1200)
    yield chromium
    assert chromium.get_log("browser") == []
    assert [url for url in chromium.requested() if not url.startswith(("http://127.0.0.1:", "file:", "data:"))] == []
