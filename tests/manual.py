"""Reads the manual's Markdown: its links, its headings' anchors and its blocks of code."""

import re
import shlex

from tests import needs

GUIDES = needs.ROOT / "docs/guides"
PAGES = sorted([*needs.ROOT.glob("*.md"), *needs.ROOT.glob("docs/**/*.md")])
_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def blocks(page):
    """Each one's language and text."""
    return _FENCE.findall(page.read_text())


def commands(text):
    """The arguments of each `detect-jax`, and the exit status that its comment promises."""
    for line in text.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True) or [""]
        if program == "detect-jax":
            promised = re.search(r"#.*exits with (\d+)", line)
            yield arguments, int(promised[1]) if promised else 0


def _prose(page):
    return _FENCE.sub("", page.read_text())


def links(page):
    """Each local link's file, and its anchor or nothing."""
    targets = re.findall(r"\]\(([^)\s]+)\)", _prose(page))
    parts = (target.partition("#") for target in targets if "://" not in target)
    return [((page.parent / file).resolve() if file else page, at) for file, _, at in parts]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", _prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}
