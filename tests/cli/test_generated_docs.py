import os

import pytest
from generate_docs import DOCS, PAGES


@pytest.mark.parametrize("name", PAGES)
def test_the_page_is_current(name):
    current = (DOCS / name).read_text() == PAGES[name](os.environ["KEEL"])
    assert current, f"run: python3 tests/cli/generate_docs.py {os.environ['KEEL']}"
