"""Reports as outside software reads them: a schema validator, a JUnit parser, NumPy, a browser."""

import copy
import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import jsonschema
import junitparser
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
SAMPLE_FOLDER = ROOT / "tests/reports/samples"
SAMPLES = sorted(SAMPLE_FOLDER.glob("*.json"))
SCHEMA = json.loads((ROOT / "docs/result.schema.json").read_text())
NASTY = "<img src=x onerror=alert(1)></pre></svg>]]>\x1b[2J\x00\ufffe\u202e'\"&"


def run(weir, *words):
    done = subprocess.run([weir, *map(str, words)], capture_output=True, text=True, timeout=120)
    assert done.returncode in (0, 1, 3), done.stderr
    return done


def close(schema):
    """Forbids members that the schema does not name, so that none can go undocumented."""
    closed = copy.deepcopy(schema)

    def visit(node, is_use):
        if is_use and ("properties" in node or "$ref" in node):
            node["unevaluatedProperties"] = False
        for child in [*node.get("properties", {}).values(), node.get("items")]:
            if child:
                visit(child, True)

    visit(closed, True)
    for definition in closed["$defs"].values():
        visit(definition, False)
    return jsonschema.Draft202012Validator(closed)


CLOSED = close(SCHEMA)


@pytest.fixture
def results(tmp_path):
    """The samples, and copies of two with hostile text wherever a server could put some."""
    named = {path.stem: json.loads(path.read_text()) for path in SAMPLES}
    check, bench = named["check"], named["bench"]
    for entry in check["checks"]:
        entry["summary"] = entry["evidence"]["wire"] = NASTY
    bench["target"]["model"] = bench["target"]["server"] = NASTY * 9
    bench["runs"][0]["data"]["failures"][0]["example"] = NASTY
    bench["problems"] = [NASTY]
    paths = [tmp_path / "nasty-check.json", tmp_path / "nasty-bench.json"]
    for path, result in zip(paths, (check, bench), strict=True):
        path.write_text(json.dumps(result))
    return SAMPLES + paths


def test_saved_and_rewritten_results_follow_the_schema(weir):
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    assert {json.loads(path.read_text())["kind"] for path in SAMPLES} == set(
        SCHEMA["properties"]["kind"]["enum"]
    )
    for path in SAMPLES:
        CLOSED.validate(json.loads(path.read_text()))
        CLOSED.validate(json.loads(run(weir, "report", path, "--json", "-").stdout))


def test_the_schema_can_refuse():
    result = json.loads((SAMPLE_FOLDER / "bench.json").read_text())
    assert not CLOSED.is_valid(result | {"undocumented": 1})
    assert not CLOSED.is_valid(result | {"requests": result["requests"] | {"undocumented": 1}})
    assert not CLOSED.is_valid(result | {"latency_ms": {}})


@pytest.mark.parametrize(
    "command",
    [
        "bench --demo --requests 4 --output-tokens 4 --concurrency 1,2 --repeat 2",
        "bench --demo --requests 4 --api embeddings",
        "bench --demo --requests 4 --fault truncate",
        "bench --demo --requests 6 --tool-turns 2 --images 1:32x32 --output-tokens 4",
        "check --demo --only stream/json",
        "plan --demo --slo ttft:1ms --output-tokens 2",
    ],
)
def test_new_results_follow_the_schema(weir, command):
    done = run(weir, *command.split(), "--json", "-")
    result = json.loads(done.stdout)
    CLOSED.validate(result)
    assert result["exit_code"] == done.returncode


def test_the_documented_decoder_gives_numpy_our_percentiles():
    manual = (ROOT / "docs/results.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
    result = json.loads((SAMPLE_FOLDER / "bench.json").read_text())
    columns = names["read_records"](result["runs"][0])
    ok = {key: values[columns["outcome"] == 0] for key, values in columns.items()}
    latencies_ns = {
        "ttft": ok["first_token_ns"] - ok["start_ns"],
        "e2e": ok["last_token_ns"] - ok["start_ns"],
        "tpot": (ok["last_token_ns"] - ok["first_token_ns"]) / (ok["output_tokens"] - 1),
    }
    for name, values in latencies_ns.items():
        expected = {f"p{p}": np.percentile(values, p) / 1e6 for p in (50, 90, 95, 99)}
        expected |= {"mean": values.mean() / 1e6, "deviation": values.std() / 1e6}
        assert {key: result["latency_ms"][name][key] for key in expected} == pytest.approx(
            expected, rel=1e-12
        )


def test_junit_is_read_by_a_real_parser_and_agrees_with_the_exit_code(weir, results):
    for inputs in [[path] for path in results] + [[results[0], results[-1]]]:
        done = run(weir, "report", *inputs, "--junit", "-")
        (suite,) = junitparser.JUnitXml.fromstring(done.stdout.encode())
        claimed = (suite.tests, suite.failures, suite.errors, suite.skipped)
        suite.update_statistics()
        assert claimed == (suite.tests, suite.failures, suite.errors, suite.skipped)
        assert suite.tests > 0
        assert done.returncode == (1 if suite.failures else 3 if suite.errors else 0)


# A report forbids scripts, so another page frames each one and measures it from outside.
INSPECTOR = """
<script>
function inspect(frame) {
  const page = frame.contentDocument, all = query => [...page.querySelectorAll(query)];
  const box = element => element.getBoundingClientRect();
  const outside = (inner, outer) => inner.left < outer.left || inner.right > outer.right ||
                                    inner.top < outer.top || inner.bottom > outer.bottom;
  const crowded = text => {
    const next = text.nextElementSibling?.nextElementSibling;
    return text.getAttribute('y') == '100%' && next?.getAttribute('y') == '100%' &&
           box(text).right > box(next).left;
  };
  const folded = all('details:not([open])')[0], height = folded && box(folded).height;
  folded?.querySelector('summary').click();
  return {
    name: frame.title,
    verdict: page.querySelector('h1').textContent,
    verdict_top: box(page.querySelector('h1')).top,
    sideways: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    charts: all('figure').length,
    bad_labels: all('figure text').filter(text => crowded(text) ||
        outside(box(text), box(text.closest('figure')))).map(text => text.textContent),
    foreign: all('script, img, link, iframe, a, [src], [href]').length,
    loads: frame.contentWindow.performance.getEntriesByType('resource').length,
    unfolds: folded ? box(folded).height > height : null,
    red: +getComputedStyle(page.body).backgroundColor.match(/\\d+/)[0],
  };
}
onload = () => {
  const found = [...document.querySelectorAll('iframe')].map(inspect);
  document.body.innerHTML = '<output></output>';
  document.querySelector('output').textContent = JSON.stringify(found);
};
</script>
"""


@pytest.mark.parametrize("dark", [False, True])
def test_pages_read_well_in_a_browser(weir, results, tmp_path, dark):
    chromium = shutil.which("chromium") or pytest.skip("needs Debian's chromium")
    sweep = SAMPLE_FOLDER / "sweep.json"
    frames = ""
    for path in results:
        run(weir, "report", path, "--html", tmp_path / f"{path.stem}.html")
    run(weir, "report", sweep, results[-1], "--html", tmp_path / "both.html")
    for page in sorted(tmp_path.glob("*.html")):
        for width in (360, 1200):
            frames += f"<iframe src={page.name} title={page.stem} width={width}></iframe>"
    (tmp_path / "frames.htm").write_text(f"<!doctype html>{INSPECTOR}{frames}")
    options = [
        "--headless",
        "--no-sandbox",  # which cannot start as root
        "--allow-file-access-from-files",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path / 'profile'}",
        f"--blink-settings=preferredColorScheme={0 if dark else 1}",
        "--dump-dom",
    ]
    command = [chromium, *options, (tmp_path / "frames.htm").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    pages = json.loads(html.unescape(re.search(r"<output>(\[.*\])</output>", dom)[1]))
    assert len(pages) == 2 * (len(results) + 1)
    for page in pages:
        assert page["verdict"].endswith(".") and page["verdict_top"] < 600, page
        assert not (page["sideways"] or page["bad_labels"] or page["foreign"] or page["loads"]), (
            page
        )
        assert (page["red"] < 128) == dark, page
        assert page["unfolds"] if "check" in page["name"] else page["charts"] > 0, page
