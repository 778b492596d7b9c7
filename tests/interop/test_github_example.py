"""Runs the steps of examples/github-actions.yml as written, as a runner would.

Only its `env` is replaced: by a server that each side's checkout describes, and by short options.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/github-actions.yml"
WORKFLOW = yaml.safe_load(EXAMPLE.read_text())
BUILD, *STEPS = [step for step in WORKFLOW["jobs"]["gate"]["steps"] if "run" in step]
ENV = {
    "SERVER": "sh serve.sh {port}",
    "CHECK_OPTIONS": "--only hang/plain,order/alone,stream/json --explore 0",
    # Wide enough for a busy machine, since the verdicts' rates are not what is tested here.
    "LOAD_OPTIONS": "--concurrency 4 --requests 4 --output-tokens 24 --tolerance 50%",
}
SOUND = "--ttft 50ms --itl 2ms"
# A compiler cache, filled by the build under test. What that lacks is compiled.
REUSE_OBJECT = """#!/bin/bash
for word in "$@"; do
    [[ $previous == -o && -f $BUILT/$word ]] && exec cp "$BUILT/$word" "$word"
    previous=$word
done
exec "$@"
"""


def run_step(step, folder, env):
    (folder / "step.sh").write_text(step["run"])
    (folder / "summary").write_text("")
    env = {**os.environ, **env, "GITHUB_STEP_SUMMARY": str(folder / "summary")}
    done = subprocess.run(["bash", "-e", "step.sh"], cwd=folder, env=env, timeout=900)
    return done.returncode, (folder / "summary").read_text()


@pytest.fixture(scope="module")
def path(tmp_path_factory, build):
    """PATH, after the step that builds Weir."""
    folder = tmp_path_factory.mktemp("runner")
    shutil.copytree(ROOT, folder / "weir", ignore=shutil.ignore_patterns(".*", "build", "build-*"))
    (folder / "reuse").write_text(REUSE_OBJECT)
    (folder / "reuse").chmod(0o755)
    env = {
        "GITHUB_PATH": str(folder / "path"),
        "BUILT": str(build),
        "CMAKE_C_COMPILER_LAUNCHER": str(folder / "reuse"),
        "CMAKE_GENERATOR": "Ninja",
    }
    assert run_step(BUILD, folder, env)[0] == 0
    return (folder / "path").read_text().strip() + os.pathsep + os.environ["PATH"]


def run_job(folder, path, base, new):
    """Gives each step's exit code and summary, by its name."""
    assert set(ENV) == set(WORKFLOW["env"])
    for side, options in (("base", base), ("new", new)):
        (folder / side).mkdir(exist_ok=True)
        script = f"echo $$ >> ../servers\nexec weir serve --quiet --port $1 {options}\n"
        (folder / side / "serve.sh").write_text(script)
    outcomes = {}
    for step in STEPS:
        if "if" in step or not any(code for code, _ in outcomes.values()):
            assert step.get("if") in (None, "${{ !cancelled() }}")
            outcomes[step["name"]] = run_step(step, folder, {**ENV, "PATH": path})
    servers = (folder / "servers").read_text().split()
    assert len(servers) >= 4 and not [pid for pid in servers if Path("/proc", pid).exists()]
    return outcomes


def test_it_is_well_formed():
    actionlint = shutil.which("actionlint") or pytest.skip("needs actionlint, from conda-forge")
    subprocess.run([actionlint, EXAMPLE], check=True, timeout=60)


def test_a_known_failure_passes(tmp_path, path):
    (tmp_path / "new").mkdir()
    (tmp_path / "new/weir-known.txt").write_text("order/alone\n")
    outcomes = run_job(tmp_path, path, SOUND, f"{SOUND} --fault swap:at=10")
    assert [code for code, _ in outcomes.values()] == [0, 0, 0], outcomes
    assert "order/alone" in outcomes["Compare the checks"][1]
    assert "took turns" in outcomes["Compare the speed"][1]


def test_a_new_failure_does_not_hide_a_slowdown(tmp_path, path):
    outcomes = run_job(tmp_path, path, SOUND, "--ttft 150ms --itl 2ms --fault swap:at=10")
    assert [code for code, _ in outcomes.values()] == [0, 1, 1], outcomes
    assert "order/alone" in outcomes["Compare the checks"][1]
    assert "regression" in outcomes["Compare the speed"][1]
