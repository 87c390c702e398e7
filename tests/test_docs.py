"""The manual's Python examples run, its commands exist, and its links lead somewhere."""

import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import pytest
from typer.main import get_command

from veilway.cli.main import COMMANDS, app_for

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def blocks(page, language):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    return [text for name, text in fenced if name in language]


# The example with a Spark session runs in tests/engine, which owns the one JVM.
EXAMPLES = [
    pytest.param(code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, code in enumerate(blocks(page, ["python"]))
    if "pyspark" not in code
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs_and_shows_something(code, tmp_path, monkeypatch, capsys):
    if "trajgan" in code and find_spec("torch") is None:
        pytest.skip("needs PyTorch")
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "__main__"})
    assert capsys.readouterr().out.strip()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_use_options_that_exist(page):
    for line in "\n".join(blocks(page, ["sh", ""])).replace("\\\n", " ").splitlines():
        if line.startswith("veilway "):
            words = shlex.split(line, comments=True)[1:]
            command = get_command(app_for(words))
            while hasattr(command, "commands") and not words[0].startswith("-"):
                command = command.commands[words.pop(0)]
            known = {"--help", *(name for option in command.params for name in (*option.opts, *option.secondary_opts))}
            assert {word for word in words if re.fullmatch(r"--?[a-z-]+", word)} <= known, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings], anchor


@pytest.mark.parametrize("name", COMMANDS)
def test_the_manual_names_every_option(name):
    command = get_command(app_for(name.split()))
    for word in name.split():
        command = command.commands[word]
    flags = {one.opts[0] for one in command.params if one.opts[0].startswith("--") and not one.hidden}
    manual = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
    assert flags - {"--output"} <= set(re.findall(r"--[a-z-]+", manual))


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
