import pytest
import yaml

from kubewright.model import client_configs
from kubewright.model.errors import KubewrightError
from kubewright.operations.access.client_files import install
from tests.model.samples import plan

pytestmark = pytest.mark.parametrize("kind", ["kubeconfig", "talosconfig"])


def text(kind, name, authority="ca", certificate="crt"):
    return getattr(client_configs, kind)(plan({"cluster.name": name}), authority, certificate, "key")


def contexts(path):
    document = yaml.safe_load(path.read_text())
    if "context" in document:
        return document["context"], document["contexts"]
    users = {user["name"].removeprefix("admin@"): user for user in document["users"]}
    assert len(users) == len(document["clusters"]) == len(document["contexts"])
    return document["current-context"].removeprefix("admin@"), users


def test_a_merge_keeps_the_others_the_current_context_and_a_link(kind, tmp_path):
    (real := tmp_path / "dotfiles").write_text(text(kind, "work") + "preferences: {colors: true}\n")
    (path := tmp_path / "config").symlink_to(real)
    theirs = contexts(path)[1]["work"]
    install(kind, text(kind, "lab"), path, merge=True, force=False)
    first = contexts(path)[1]["lab"]
    install(kind, text(kind, "lab", certificate="renewed"), path, merge=True, force=False)
    current, found = contexts(path)
    assert (current, list(found), found["work"]) == ("work", ["work", "lab"], theirs)
    assert found["lab"] != first
    assert yaml.safe_load(path.read_text())["preferences"] == {"colors": True}
    assert (path.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o600)


@pytest.mark.parametrize("merge", [True, False])
def test_a_new_file_is_private(kind, tmp_path, merge):
    install(kind, text(kind, "lab"), path := tmp_path / "new/config", merge, force=False)
    assert (contexts(path)[0], path.stat().st_mode & 0o777) == ("lab", 0o600)


@pytest.mark.parametrize(
    ("theirs", "merge", "message"),
    [
        (lambda kind: text(kind, "work"), False, r"holds other contexts \(\S*work\); add --merge"),
        (lambda kind: text(kind, "lab", authority="other"), True, "another cluster named lab; add --force"),
        (lambda kind: "contexts: [", True, "is not a"),
        (lambda kind: "my notes", False, "is not a"),
        (lambda kind: "config: {}", True, "is not a"),
    ],
)
def test_what_is_not_ours_is_left_as_it_is(kind, tmp_path, theirs, merge, message):
    (path := tmp_path / "config").write_text(theirs(kind))
    with pytest.raises(KubewrightError, match=message):
        install(kind, text(kind, "lab"), path, merge, force=False)
    assert path.read_text() == theirs(kind)
    install(kind, text(kind, "lab"), path, merge=False, force=True)
    assert path.read_text() == text(kind, "lab")
