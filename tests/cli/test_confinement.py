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


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("", "No such file"),
        ("sub/..", "Is a directory"),
        ("new/../m", "No such file"),
        ("loop", "levels of symbolic links"),
        ("x" * 256 + "/m", "too long"),
        ("new/" + "x" * 256 + "/m", "too long"),
        ("sub/../" * 584 + "m", "too long"),
    ],
    ids=lambda text: text[:12],
)
def test_a_path_that_leads_nowhere_leaves_nothing(root, path, words):
    (root / "loop").symlink_to("loop")
    before = sorted(root.iterdir())
    assert run(root, f"paddle.load({path!r})").returncode == 1
    assert words in run(root, f"paddle.save(2, {path!r})").stderr.decode()
    assert sorted(root.iterdir()) == before


def test_the_folder_may_be_the_whole_file_system(root):
    path = str(root / "new" / "m")
    done = run("/", f"paddle.save(7, {path[1:]!r})\nprint(paddle.load({path!r}))")
    assert (done.stdout, done.stderr) == (b"7\n", b"")


@pytest.mark.parametrize("folder", ["", "missing", "x/" * 3000], ids=["empty", "missing", "long"])
def test_the_folder_must_exist(folder):
    assert b"cannot use the folder" in run(folder, "x = 1").stderr
