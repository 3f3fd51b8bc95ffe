"""Checks the manual against the product. Run it from the repository's root.

Usage: manual_test.py OSC_INFO
"""

import re
import subprocess
import sys
import unittest
from pathlib import Path

import markdown

README = Path("README.md")
PAGES = sorted(Path("docs").glob("*.md"))


def _settings() -> dict[str, str]:
    printed = subprocess.run([sys.argv[1]], env={"LC_ALL": "C"}, check=True, capture_output=True, text=True).stdout
    return dict(re.findall(r"^  (OSC_\w+)=.* \(default '(.*)'\)$", printed, re.MULTILINE))


def _links(page: Path) -> list[str]:
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", markdown.prose(page))


def _anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)$", markdown.prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


class ManualTest(unittest.TestCase):
    def test_the_settings_page_has_exactly_the_settings(self) -> None:
        settings = _settings()
        self.assertIn("OSC_TRANSPORT", settings)
        rows = re.findall(r"^\| `(OSC_(?!BUILD_)\w+)` \| (.*?) \|", Path("docs/settings.md").read_text(), re.MULTILINE)
        self.assertCountEqual([name for name, _ in rows], settings)
        for name, default in rows:
            # An empty default is described in words.
            self.assertEqual("".join(re.findall(r"^`(.*)`$", default)), settings[name], name)

    def test_links_lead_somewhere(self) -> None:
        for page in [README, *PAGES]:
            for link in _links(page):
                with self.subTest(page=page.name, link=link):
                    name, _, anchor = link.partition("#")
                    target = page.parent / name if name else page
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, _anchors(target))

    def test_the_readme_lists_every_page(self) -> None:
        self.assertEqual(set(map(str, PAGES)) - set(_links(README)), set())


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
