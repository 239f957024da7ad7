"""Runs the `console` listings of the docs. In their output, `...` stands for what is left out."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from exports import tool
from platforms import only_on_linux

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples", copy_function=shutil.copyfile)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"])


@pytest.mark.slow
@only_on_linux("the listings are those of its shell")
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "console")], ids=lambda p: p.name)
def test_listings_are_true(page, folder):
    if "\n$ cc " in page.read_text(encoding="utf-8"):
        tool("cc")
    for block in blocks(page, "console"):
        for command, listing in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.M):
            output = subprocess.run(
                command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            ).stdout
            parts = [re.escape(" ".join(part.split())) for part in listing.split("...")]
            pattern = "".join(f"(?>.*?{part})" for part in parts[1:-1])
            pattern = parts[0] + (f"{pattern}.*?{parts[-1]}" if len(parts) > 1 else "")
            assert re.fullmatch(pattern, " ".join(output.split())), f"$ {command}\n{output[:9000]}"


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, folder):
    exec("\n".join(blocks(page, "python")), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
