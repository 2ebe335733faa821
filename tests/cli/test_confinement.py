"""A script's files stay below --dir, whatever links and ".." say."""

import pytest
from script_support import keel


@pytest.fixture
def root(tmp_path):
    inside = tmp_path / "root"
    (inside / "sub").mkdir(parents=True)
    (tmp_path / "root2").mkdir()
    (tmp_path / "secret").write_bytes(b"\x80\x02K\x01.")
    for name, target in {
        "up": "..",
        "file": "../secret",
        "dangling": "../new",
        "in": "sub",
    }.items():
        (inside / name).symlink_to(target)
    return inside


def run(root, line):
    return keel("run", "--dir", root, "-", script=f"import paddle\n{line}\n")


@pytest.mark.parametrize(
    "path",
    [
        "../secret",
        "up/secret",
        "file",
        "dangling",
        "sub/../../secret",
        "../root2/m",
        "up/new/m",
        "../o/q/y",
        "../secret/m",
        "{}/secret",
    ],
)
def test_paths_that_lead_out_are_refused(root, path):
    path = path.format(root.parent)
    before = sorted(root.parent.iterdir())
    for line in (f"paddle.load({path!r})", f"paddle.save(2, {path!r})"):
        assert b"outside the folder" in run(root, line).stderr
    assert sorted(root.parent.iterdir()) == before
    assert not list((root.parent / "root2").iterdir())
    assert (root.parent / "secret").read_bytes() == b"\x80\x02K\x01."


@pytest.mark.parametrize(
    "path", ["m", "in/m", "sub/../m", "new/folders/m", "up/root/m", "{}/new/m"]
)
def test_paths_that_stay_inside_work(root, path):
    path = path.format(root)
    done = run(root, f"paddle.save(7, {path!r})\nprint(paddle.load({path!r}))")
    assert (done.stdout, done.stderr) == (b"7\n", b"")
    assert (root / path).is_file()
