"""Tests and times lagwalk on a GPU, in parts of under ten minutes, and prints the tables for docs/performance.md.

`bundle` builds all that is needed into one folder. The copy of this script in that folder can then `run` on a Linux
machine that has no Rust and no network. The comparisons need NumPyro, SciPy and JAX for the card there.
"""

import argparse
import ctypes.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Leaves a minute of the ten for starting and for copying.
PART_SECONDS = 540
# A test keeps a few cores busy with its shaders and its reference fit.
CORES_PER_TEST = 3
# Compute nodes often lack Vulkan's loader, and the two libraries that NVIDIA's Vulkan driver loads.
LIBRARIES = {"vulkan": "libvulkan.so.1", "EGL": "libEGL.so.1", "GLdispatch": "libGLdispatch.so.0"}


def bundle(options: argparse.Namespace) -> bool:
    folder: Path = options.folder
    if folder.exists():
        sys.exit(f"{folder} is in the way")
    build = ["cargo", "build", "--locked", "--profile", options.profile, "--bin", "lagwalk", "--test", "devices"]
    messages = subprocess.check_output([*build, "--message-format", "json-render-diagnostics"], cwd=ROOT, text=True)
    (folder / "bin").mkdir(parents=True)
    for message in map(json.loads, messages.splitlines()):
        if message.get("executable"):
            subprocess.run(
                ["strip", "-o", folder / "bin" / message["target"]["name"], message["executable"]], check=True
            )
    for part in ["benches", "examples", "tests/data"]:
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    if options.posteriordb:
        (folder / "posteriordb").mkdir()
        for model in (ROOT / "tests/data/models").glob("*.toml"):
            shutil.copy(options.posteriordb / f"{model.stem}.csv", folder / "posteriordb")
    for name, file in LIBRARIES.items():
        found = Path(subprocess.check_output(["cc", f"-print-file-name={file}"], text=True).strip())
        if found.is_absolute():
            (folder / "lib" / name).mkdir(parents=True)
            shutil.copy(found, folder / "lib" / name / file)
        else:
            print(f"{file} is not installed here, so the other machine must have it.")
    size = sum(file.stat().st_size for file in folder.rglob("*"))
    print(f"Bundled {size / 1e6:.0f} MB. Copy {folder}, and in it run `python3 benches/gpu.py run`.")
    return True


def execute(command: list[str], deadline: float, shows_output: bool = False) -> tuple[str, str]:
    """Returns `passed`, `failed` or `unfinished`, and any output that wasn't shown. What went wrong goes to stderr."""
    if time.monotonic() >= deadline:
        return "unfinished", ""
    stdout = None if shows_output else subprocess.PIPE
    with subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            printed, remarks = process.communicate(timeout=deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            return "unfinished", ""
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode != 0:
        print(f"{' '.join(command)} failed:\n{printed or ''}{remarks}", file=sys.stderr, flush=True)
        return "failed", ""
    return "passed", printed


def test(groups: list[str], deadline: float, is_trial: bool) -> bool:
    """Runs each GPU test of some groups in a process of its own, so that one that hangs or crashes hides no other."""
    listing = [subprocess.check_output(["devices", "--list", *flags], text=True) for flags in [[], ["--ignored"]]]
    every, ignored = ({*re.findall(r"^(\S+::gpu): test$", text, re.MULTILINE)} for text in listing)
    chosen = {group: sorted(name for name in every - ignored if name.startswith(f"{group}::")) for group in groups}
    # Groups take turns, so that each has had some if time runs out.
    turns = sorted((turn, name) for names in chosen.values() for turn, name in enumerate(names))
    names = [name for turn, name in turns if turn == 0 or not is_trial]
    with ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) // CORES_PER_TEST, 1)) as pool:
        outcomes = dict(zip(names, pool.map(lambda name: execute(["devices", "--exact", name], deadline)[0], names)))
    print("| Tests | Passed | Failed | Unfinished |\n| --- | --- | --- | --- |")
    for group, members in chosen.items():
        counts = [[*map(outcomes.get, members)].count(outcome) for outcome in ["passed", "failed", "unfinished"]]
        print(f"| `{group}` | {' | '.join(map(str, counts))} |")
    faults = [f"\n- `{name}`: {outcome}" for name, outcome in outcomes.items() if outcome != "passed"]
    print("".join(faults), end="\n" * bool(faults))
    return all(chosen.values()) and not faults


def bench(deadline: float, is_trial: bool) -> bool:
    is_whole = True
    for part, header, row in [
        ("kernels", ["Kernel", "Millions/s"], "| {model}: {kernel} | {millions:,.2f} |"),
        ("fits", ["Fit", "Converged", "Seconds", "ESS"], "| {fit} | {converged} | {seconds:.2f} | {ess:,.0f} |"),
    ]:
        command = ["lagwalk", "bench", "--device", "gpu", "--json", "--only", part, *["--cells", "50"] * is_trial]
        outcome, printed = execute(command, deadline)
        if outcome != "passed":
            print(f"Timing the {part}: {outcome}.\n")
            is_whole = False
            continue
        print(f"| {' | '.join(header)} |\n|{' --- |' * len(header)}")
        for speed in json.loads(printed)["devices"][0][part]:
            print(row.format(**speed, millions=speed.get("items_per_second", 0) / 1e6))
        print()
    return is_whole


def compare(name: str, deadline: float, is_trial: bool) -> bool:
    data = [str(ROOT / "posteriordb")] * (name == "sample")
    if not all(map(os.path.exists, data)):
        print("Left out: the bundle was made without `--posteriordb`.")
        return True
    script = [sys.executable, "-B", "-u", str(ROOT / f"benches/peers/compare_{name}.py"), *data]
    outcome, _ = execute([*script, "--device", "gpu", "--seeds", "1" if is_trial else "3"], deadline, shows_output=True)
    if outcome != "passed":
        print(f"\nThe rest of this comparison: {outcome}.")
    return outcome == "passed"


PARTS: dict[str, Callable[[float, bool], bool]] = {
    "kernel-tests": partial(test, ["back_ends", "formulas", "convolution", "language", "moves"]),
    "fit-tests": partial(test, ["sampler", "cells", "network", "plate"]),
    "bench": bench,
    **{name: partial(compare, name) for name in ["cells", "scaling", "plate", "sample"]},
}


def installed(package: str) -> str:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return f"no {package}"


def run(options: argparse.Namespace) -> bool:
    if unknown := {*options.parts} - {*PARTS}:
        sys.exit(f"there is no part called {unknown.pop()}; the parts are {', '.join(PARTS)}")
    if not (ROOT / "bin/lagwalk").exists():
        sys.exit("make a bundle first, and run the copy of this script that is in it")
    lacking = [str(ROOT / "lib" / name) for name in LIBRARIES if not ctypes.util.find_library(name)]
    for variable, folders in [("PATH", [str(ROOT / "bin")]), ("LD_LIBRARY_PATH", lacking)]:
        os.environ[variable] = os.pathsep.join(filter(None, [*folders, os.environ.get(variable)]))
    os.environ.update(LAGWALK_ROOT=str(ROOT), LAGWALK_REQUIRE_GPU="1", LAGWALK_TRIAL="1" * options.trial)

    devices = subprocess.check_output(["lagwalk", "devices"], text=True)
    card = re.search(r"^--device gpu takes (.*), and so does auto", devices, re.MULTILINE)
    if not card and not options.trial:
        sys.exit(f"{devices}\nThere is no hardware GPU to measure. --trial tries the steps on a software driver.")
    place = card[1] if card else "a software driver"
    print(f"On {place}, beside {devices.splitlines()[0]}, with {installed('numpyro')} and {installed('jax')}.")
    if options.trial:
        print("This is a trial at tiny sizes, with the peers on the CPU. Its times mean nothing.")
    verdicts = []
    for part in options.parts or PARTS:
        print(f"\n### {part}\n", flush=True)
        began = time.monotonic()
        verdicts.append(PARTS[part](began + options.seconds, options.trial))
        sys.stdout.flush()
        print(f"{part} took {time.monotonic() - began:.0f} s.", file=sys.stderr)
    return all(verdicts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    steps = parser.add_subparsers(required=True)
    step = steps.add_parser("bundle", help="build the programs, and gather them with their data")
    step.add_argument("folder", type=Path, help="a new folder")
    step.add_argument("--posteriordb", type=Path, help="the folder of three cases' CSV files, for the part `sample`")
    step.add_argument("--profile", default="release", help="Cargo's profile [default: release]")
    step.set_defaults(step=bundle)
    step = steps.add_parser("run", help="run some parts, and print their tables")
    step.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)} [default: all]")
    step.add_argument("--seconds", type=float, default=PART_SECONDS, help="when to stop a part [default: %(default)s]")
    step.add_argument("--trial", action="store_true", help="try the steps at tiny sizes, even on a software driver")
    step.set_defaults(step=run)
    options = parser.parse_args()
    sys.exit(0 if options.step(options) else 1)


if __name__ == "__main__":
    main()
