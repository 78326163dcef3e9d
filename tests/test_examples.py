"""The examples, through the command line, with the real sandbox and real packages. The model is scripted."""

import csv
import json
from collections import Counter
from pathlib import Path

import pytest

from tests.support.agents import declaring, selfmod
from tests.support.provider import SPECS, Provider, Turn
from tests.support.site import Site

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[1] / "examples"
PAGES = {
    "/": "<h1>Sourdough bread</h1><script>tracker tracker tracker tracker tracker</script>"
    "<p>Sourdough needs flour.</p><a href='/starter'>Starter</a>",
    "/starter": "<p>Feed a sourdough starter flour. Sourdough likes rye flour.</p><a href='/'>Home</a>",
}
SCRAPER = '''
import re
from collections import Counter
from urllib.parse import urljoin
from urllib.request import urlopen

from bs4 import BeautifulSoup


def keywords(url: str, top: int) -> list:
    """Count the commonest words of a site."""
    pages, words = [url], Counter()
    for page in pages:
        soup = BeautifulSoup(urlopen(page).read(), "html.parser")
        words.update(re.findall("[a-z]{4,}", soup.get_text(" ").lower()))
        links = {urljoin(page, link["href"]) for link in soup.select("a[href]")}
        pages += sorted(link for link in links if link.startswith(url) and link not in pages)
    return words.most_common(top)
'''
REVENUE = '''
import pandas as pd


def revenue(by: str) -> dict:
    """Sum the revenue in sales.csv by a column."""
    sales = pd.read_csv("sales.csv")
    return (sales.units * sales.unit_price).groupby(sales[by]).sum().to_dict()
'''


def run(example, task, calls, **env):
    """The answer of a model that makes `calls` in turn, then repeats the last result."""
    turns = iter([Turn(calls=[call]) for call in calls])
    with Provider(lambda seen: next(turns, seen.messages[-1][1])) as provider:
        arguments = ("run", "-a", f"{example}.agent", "--model", SPECS["anthropic"], task)
        done = selfmod(*arguments, env=provider.env | env, cwd=EXAMPLES / example)
    assert done.returncode == 0 and not provider.rejected, done.stderr
    return json.loads(done.stdout)


def test_the_agent_writes_a_scraper_and_lists_a_sites_keywords():
    with Site(PAGES) as site:
        code = declaring(SCRAPER, hosts=[site.host], packages=["beautifulsoup4"])
        calls = [("create_tool", {"python_code": code}), ("keywords", {"url": f"{site.url}/", "top": 3})]
        answer = run("keywords", f"List the three main keywords of {site.url}/", calls, SITE_HOST=site.host)
    assert answer == [["sourdough", 4], ["flour", 3], ["starter", 2]]
    assert [request.path for request in site.requests] == list(PAGES)


def test_the_agent_writes_a_pandas_tool_for_a_csv_file():
    data = EXAMPLES / "csv_report/data"
    expected = Counter()
    for row in csv.DictReader((data / "sales.csv").read_text().splitlines()):
        expected[row["region"]] += int(row["units"]) * float(row["unit_price"])
    code = declaring(REVENUE, read=[data], packages=["pandas"])
    calls = [("create_tool", {"python_code": code}), ("revenue", {"by": "region"})]
    assert run("csv_report", "What is the revenue of each region?", calls) == pytest.approx(dict(expected))
