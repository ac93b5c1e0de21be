"""The manual says only what the code bears out."""

import re
import subprocess
import sys
import tomllib

import pytest

from tests.docs.reference import PATH

ROOT = PATH.parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def test_the_reference_is_fresh():
    code = "from tests.docs.reference import *; print(reference(), end='')"
    generated = [sys.executable, "-c", code]
    fresh = subprocess.run(generated, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert PATH.read_text() == fresh, "run `uv run python -m tests.docs.reference`"


@each_page
def test_every_link_leads_somewhere(page):
    for target in re.findall(r"\]\((?!\w+:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


@each_page
def test_every_command_shown_exists_with_its_options(page):
    usages = re.findall(r"^\| `(longarm[^`]*)`", PATH.read_text(), re.MULTILINE)
    known = {re.match(r"[a-z -]+?(?= [A-Z\[]|$| --)", usage)[0]: usage for usage in usages}
    shown = re.findall(
        r"(?:`|^|uv run )(longarm(?:-hands)? [a-z][^`\n#|]*)", page.read_text(), re.M
    )
    for line in shown:
        words = line.split(" -- ")[0].split()
        usage = known.get(" ".join(words[:3])) or known.get(" ".join(words[:2]))
        if usage is None:
            assert any(name.startswith(f"{' '.join(words)} ") for name in known), line
        for option in re.findall(r"(?<!\S)--[\w-]+", " ".join(words)) if usage else ():
            assert option in usage or option == "--help", line


@each_page
def test_every_toml_example_parses_and_every_python_example_compiles(page):
    for text in blocks(page, "toml"):
        assert tomllib.loads(text)
    for text in blocks(page, "python"):
        assert compile(text, str(page), "exec", 0x2000)  # allows a top-level await


def test_the_client_example_runs(stack):
    stack.replica()
    [example] = blocks(ROOT / "docs/concepts.md", "python")

    done = subprocess.run([sys.executable, "-c", example], env=stack.env, capture_output=True)

    assert done.stdout == b"done\n", done.stderr
