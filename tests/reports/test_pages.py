"""The pages in headless Chromium, on a service that has a key."""

import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from tests.analysis.problems import problem
from tests.server import Server, eventually
from tests.service.support import find_program, require_programs
from tests.support import numeric_frame

KEY = "a-key-for-the-pages"
FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking "
    "disable-component-update disable-sync"
)
MARKUP = "</title></svg><img src=x><script>document.title='run'</script>"
DIAGNOSTICS = ["learning_curve", "bias_variance", "nested_cv"]


def data(truth, rows, columns, noise=None):
    return {"columns": problem(truth, rows, columns, noise, None, None).frame(0).to_dict("list")}


@pytest.fixture(scope="module")
def browser():
    require_programs("chromium", "chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = find_program("chromium")
    as_root = ["no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in FLAGS.split() + as_root:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(find_program("chromedriver"))) as driver:
        phone = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        yield driver


@pytest.fixture(scope="module")
def service(browser, tmp_path_factory):
    """The browser has been asked for the password once, as a person would be."""
    with Server(tmp_path_factory.mktemp("pages"), api_key=KEY) as running:
        browser.get(running.url.replace("//", f"//anyone:{KEY}@"))
        yield running


def texts(browser, selector):
    return [element.text for element in browser.find_elements(By.CSS_SELECTOR, selector)]


def assert_fits_and_stands_alone(browser):
    assert browser.execute_script("return document.documentElement.scrollWidth") == 360
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []


@pytest.mark.parametrize(
    ("spec", "table", "verdict", "titles"),
    [
        (
            {"model": {"type": "linear", "degree": [1, 2]}, "diagnostics": DIAGNOSTICS},
            data("wave", 120, 1, 0.3),
            "Underfitting",
            "Error against degree, Fitted curve, Predicted against actual, Coefficients, "
            "Learning curve, Bias and variance, Nested cross-validation",
        ),
        (
            {"model": [{"type": "linear"}, {"type": "lasso"}], "test": {"fraction": 0.2}},
            data("line", 300, 30, 1),
            "Good fit",
            "Models compared, Error against alpha, Coefficient path, Terms kept across folds",
        ),
        (
            {"model": {"type": "svm"}},
            data("ring", 200, 2),
            "Good fit",
            "C against gamma, Error against C, Decision boundary, ROC curve, Confusion matrix",
        ),
    ],
)
def test_a_report_has_its_verdict_first_and_then_its_charts(
    browser, service, spec, table, verdict, titles
):
    model = service.train(data=table, target="y", **spec)
    browser.get(f"{service.url}/models/{model}/report.html")
    report = service.http.get(f"/models/{model}/cv-report").json()
    assert texts(browser, "h2")[0].startswith(verdict)
    assert report["diagnosis"]["reason"] in texts(browser, ".verdict p")
    cards = texts(browser, "figure h3")
    assert (cards[0] == "What matters") == (len(table["columns"]) > 2)
    assert all(title in ", ".join(cards) for title in titles.split(", "))
    shown = texts(browser, "figure:has(.group) tbody td.group")
    scores = [fold["validation"][report["metric"]] for fold in report["folds"]]
    assert list(map(float, shown)) == pytest.approx(scores, rel=0.005)
    for chart in browser.find_elements(By.CSS_SELECTOR, "section > .cards .plot > svg"):
        assert chart.size["width"] > 300
        assert (
            max(m.size["width"] for m in chart.find_elements(By.CSS_SELECTOR, "svg svg path")) > 20
        )
    assert_fits_and_stands_alone(browser)


def test_users_text_stays_text(browser, service):
    x, z, y = data("steep line", 100, 2)["columns"].values()
    columns = {f"x {MARKUP}": x, '"><b>': z, MARKUP: [f"{label} {MARKUP}" for label in y]}
    model = service.train(data={"columns": columns}, target=MARKUP, model={"type": "logistic"})
    for path in (f"/models/{model}/report.html", "/"):
        browser.get(service.url + path)
        assert MARKUP in texts(browser, "b")
        assert not browser.find_elements(By.CSS_SELECTOR, "img, figure b, main script")
        assert browser.title != "run"
        assert_fits_and_stands_alone(browser)
        assert "default-src 'none'" in service.http.get(path).headers["content-security-policy"]


def test_the_list_leads_to_reports_that_outlive_their_data_and_to_the_docs(browser, service):
    dataset = service.upload(data("wave", 60, 1, 0.3))
    service.train(dataset=dataset, target="y", name="waves", model={"type": "ridge"})
    assert service.http.delete(f"/datasets/{dataset}").is_success
    browser.get(service.url)
    assert "succeeded" in texts(browser, ".badge")
    browser.find_element(By.LINK_TEXT, "waves@1").click()
    assert "Fitted curve" in texts(browser, "h3")
    browser.find_element(By.LINK_TEXT, "Foldwise").click()
    browser.find_element(By.LINK_TEXT, "API docs").click()
    eventually(lambda: "/jobs" in texts(browser, ".opblock-summary-path"), seconds=60)
    browser.get_log("browser")


def test_a_print_on_a4_keeps_every_column(browser, service):
    costs = {"false_positive": 1, "false_negative": 10}
    model = service.train(
        data=data("steep line", 200, 3), target="y", model="logistic", costs=costs
    )
    browser.get(f"{service.url}/models/{model}/report.html")
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    hidden = browser.execute_script(
        "document.body.style.width = '186mm';"
        "return [...document.querySelectorAll('.scroll')].map(e => e.scrollWidth - e.clientWidth)"
    )
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
    assert set(hidden) == {0}
    saved = service.http.get(
        browser.find_element(By.LINK_TEXT, "Save").get_attribute("href"),
        headers={"Accept": "text/html"},
    )
    assert saved.headers["content-disposition"].startswith("attachment")
    assert "<a " not in saved.text + service.http.get(f"/models/{model}/report.html").text


def test_a_browser_alone_trains_a_model_and_lands_on_its_report(browser, service, tmp_path):
    numeric_frame(60, 2)[["y", "x0", "x1"]].to_csv(tmp_path / "table.csv", index=False)
    browser.get(service.url)
    key, file, target, name, train = browser.find_elements(
        By.CSS_SELECTOR, "#train :is(input, select, button)"
    )
    key.send_keys("wrong")
    file.send_keys(str(tmp_path / "table.csv"))
    eventually(lambda: texts(browser, "[role=status]") == ["That is not the API key."], seconds=60)
    # A refusal makes the browser forget its password, and a person would be asked again.
    browser.switch_to.new_window()
    browser.get(service.url.replace("//", f"//anyone:{KEY}@"))
    browser.close()
    browser.switch_to.window(browser.window_handles[0])
    key.clear()
    key.send_keys(KEY, Keys.TAB)
    eventually(lambda: "60 rows and 3 columns" in texts(browser, "[role=status]")[0], seconds=60)
    Select(target).select_by_value("y")
    name.send_keys("by-browser")
    train.click()
    eventually(lambda: browser.current_url.endswith("report.html"))
    assert texts(browser, "h1") == ["by-browser@1"]
    assert texts(browser, ".headline")[0].startswith("Typically off by")
    browser.get_log("browser")


def test_the_list_keeps_unfinished_jobs_in_sight_and_can_be_searched(browser, tmp_path):
    with Server(tmp_path, "--no-worker") as idle:
        spec = {"dataset": idle.upload(data("wave", 60, 1, 0.3)), "target": "y", "model": "ridge"}
        oldest, other = (idle.submit(**spec, name=name)["id"] for name in ("oldest", "other"))
        for number in range(32):
            idle.http.post(f"/jobs/{idle.submit(**spec, name=f'run_{number}')['id']}/cancel")
        browser.get(idle.url)
        assert texts(browser, ".entries li > a")[:3] == ["oldest", "other", "run_31"]
        assert texts(browser, "h2 small") == ["0 running, 2 queued", "0", "32 cancelled"]
        browser.execute_script("document.getElementById(arguments[0]).focus()", oldest)
        idle.http.post(f"/jobs/{other}/cancel")
        eventually(lambda: "33 cancelled" in browser.page_source, seconds=60)
        assert browser.switch_to.active_element.get_attribute("id") == oldest
        idle.http.post(f"/jobs/{oldest}/cancel")
        browser.get(idle.url)
        browser.find_element(By.LINK_TEXT, "Older jobs").click()
        assert texts(browser, ".entries li > a") == ["run_1", "run_0", "other", "oldest"]
        browser.find_element(By.LINK_TEXT, "Newest jobs").click()
        browser.find_element(By.NAME, "q").send_keys("N_3 cancel", Keys.ENTER)
        eventually(lambda: "q=" in browser.current_url, seconds=60)
        assert texts(browser, ".entries li > a") == ["run_31", "run_30", "run_3"]
        assert_fits_and_stands_alone(browser)


def test_a_deleted_model_has_no_link(service):
    model = service.train(data=data("wave", 60, 1, 0.3), target="y", model="ridge", name="gone")
    assert service.http.get("/?q=gone").text.count(f"models/{model}/") == 2
    service.http.delete(f"/models/{model}")
    page = service.http.get("/?q=gone").text
    assert model not in page
    assert "its model was deleted" in page


def test_without_the_key_a_browser_is_asked_for_it(service):
    answer = httpx.get(service.url, headers={"Accept": "text/html"}, trust_env=False)
    assert answer.status_code == 401
    assert answer.headers["www-authenticate"].startswith("Basic")


def test_another_sites_form_cannot_use_the_browsers_password(browser, service, tmp_path):
    form = f'<form method="post" action="{service.url}/datasets" enctype="text/plain">'
    field = '<textarea name="a,b">\n\n1,2\n3,4</textarea>'
    (tmp_path / "index.html").write_text(f"{form}{field}<button>Send</button></form>")
    before = service.http.get("/datasets").json()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        browser.get(f"http://localhost:{other.server_port}")
        browser.find_element(By.TAG_NAME, "button").click()
        eventually(lambda: browser.current_url.endswith("/datasets"), seconds=60)
        other.shutdown()
    assert '"unauthorized"' in browser.page_source
    assert service.http.get("/datasets").json() == before
    browser.get_log("browser")
