"""What the manual names must exist: its links, commands, options, tools, files and checks."""

import itertools
import re
import tomllib

import click
import pytest

from rig.cli import rig
from rig.quality.limits import Profile
from rig.quality.rules import Scope, rules_of
from tests.support.manual import PAGES, ROOT

_FENCED = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return _FENCED.sub("", page.read_text())


def code_spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def anchors(page):
    """Returns the anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def commands(group=rig, prefix=()):
    for name, command in group.commands.items():
        yield (*prefix, name), command
        if isinstance(command, click.Group):
            yield from commands(command, (*prefix, name))


def options(command):
    return {"--help", *(name for one in command.params for name in one.opts + one.secondary_opts)}


def invocations(page):
    """Yields the words after each `rig` in the page's shell blocks and code spans."""
    blocks = [code for language, code in _FENCED.findall(page.read_text()) if language == "sh"]
    lines = [line for code in blocks for line in code.replace("\\\n", " ").splitlines()]
    for line in (*lines, *code_spans(page)):
        for words in re.findall(r'(?:^|\$\(|&& |uv run |-t |which )rig\)?"? ([^#|&;>)]*)', line):
            yield words.split()


def unknown_words(words):
    command = rig
    while words and isinstance(command, click.Group) and not words[0].startswith("-"):
        name, *words = words
        if not (command := command.commands.get(name)):
            return [name]
    given = [word.partition("=")[0] for word in words if word.startswith("--")]
    # LeRobot's own arguments, which are passed on, have a dot.
    return [name for name in given if name not in options(command) and "." not in name]


@each_page
def test_links_resolve(page):
    links = re.findall(r"\]\((?!https://)([^)]+)\)", prose(page))
    assert [link for link in links if not resolves(page, link)] == []


@each_page
def test_commands_and_their_options_exist(page):
    assert [(words, wrong) for words in invocations(page) if (wrong := unknown_words(words))] == []


@each_page
def test_options_that_stand_alone_belong_to_some_command(page):
    known = set().union(*(options(command) for _, command in commands()))
    known |= {
        name
        for tool in ROOT.glob("tools/**/*.py")
        for name in re.findall(r'"(--[\w-]+)"', tool.read_text())
    }
    spans = [span.split()[0].partition("=")[0] for span in code_spans(page)]
    assert [name for name in spans if re.fullmatch(r"--[\w-]+", name) and name not in known] == []


@each_page
def test_tools_and_files_exist(page):
    text = page.read_text()
    tools = re.findall(r"python\s+-m\s+(tools[a-z0-9_.]*[a-z0-9])\b(?!\.[A-Z])", text)
    paths = re.findall(r"`((?:tests|tools|drivers|configs|\.ci)/[\w./-]+)[` ]", text)
    paths += [tool.replace(".", "/") + ".py" for tool in tools]
    assert [path for path in paths if not (ROOT / path).exists()] == []


@each_page
def test_config_examples_are_toml(page):
    for language, code in _FENCED.findall(page.read_text()):
        if language == "toml":
            tomllib.loads(code)


def test_a_wrong_link_command_or_option_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `b`.c\n`rig lss` `rig calibrate check --jsn`\n```sh\nrig ls \\\n --al\n```"
    )
    assert list(map(unknown_words, invocations(page))) == [["--al"], ["lss"], ["--jsn"]]
    assert [resolves(page, link) for link in ("#a-bc", "#a", "other.md")] == [True, False, False]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_every_command_check_and_limit_is_described():
    manual = [page for page in PAGES if page.name != "CHANGELOG.md"]
    named = {tuple(words[:n]) for page in manual for words in invocations(page) for n in (1, 2)}
    assert [path for path, _ in commands() if path not in named] == []
    names = {*(rule.check for rule in rules_of(*Scope)), *Profile.model_fields} - {"name"}
    assert names - set(code_spans(ROOT / "docs/checks.md")) == set()


def test_pages_that_the_source_names_exist():
    patterns = ("rig/**/*.py", "drivers/**/*.py", "tools/**/*.py", "configs/*.toml")
    files = itertools.chain(*map(ROOT.glob, patterns))
    named = {page for file in files for page in re.findall(r"docs/[\w-]+\.md", file.read_text())}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []
