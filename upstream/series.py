"""Writes the patches for lance-graph as ordinary diffs, or tests them.

    python upstream/series.py diffs FOLDER
    python upstream/series.py test

A file in `patches/` is the text of a pull request, and then a diff that holds only our lines: it
has no context, and a hunk's header alone says how many of lance-graph's lines go.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
CRATE = "crates/lance-graph"
"""Where lance-graph's repository has it."""
_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \S+ @@\n((?:\+.*\n)*)", re.MULTILINE)


def published_crate() -> Path:
    """The source that Cargo.lock pins, which the line numbers refer to."""
    command = ["cargo", "metadata", "--locked", "--format-version", "1"]
    packages = json.loads(subprocess.check_output(command, cwd=ROOT))["packages"]
    return next(Path(it["manifest_path"]).parent for it in packages if it["name"] == "lance-graph")


def apply_hunks(file: Path, hunks: str) -> None:
    lines = file.read_text().splitlines(keepends=True) if file.exists() else []
    for line, count, added in reversed(_HUNK.findall(hunks)):
        removed = int(count or 1)
        first = int(line) - bool(removed)
        lines[first : first + removed] = [it[1:] for it in added.splitlines(keepends=True)]
    file.write_text("".join(lines))


def commit_series(repository: Path) -> int:
    """Makes a repository of the crate with a commit for each patch, and gives their number."""

    def commit(message: str) -> None:
        author = ["-c", "user.name=lance-mmkg", "-c", "user.email=", "-c", "commit.gpgsign=false"]
        subprocess.run(["git", "add", "--all"], cwd=repository, check=True)
        subprocess.run(["git", *author, "commit", "-qm", message], cwd=repository, check=True)

    shutil.copytree(published_crate(), repository / CRATE)
    subprocess.run(["git", "init", "-q"], cwd=repository, check=True)
    commit("lance-graph as published")
    patches = sorted((HERE / "patches").glob("*.lines"))
    for patch in patches:
        message, *files = re.split(r"^\+\+\+ (.+)\n", patch.read_text(), flags=re.MULTILINE)
        for name, hunks in zip(files[::2], files[1::2], strict=True):
            apply_hunks(repository / CRATE / name, hunks)
        commit(message)
    return len(patches)


def test(scratch: Path) -> None:
    """Adds `check` to a copy of our workspace, so that what is already built is used again."""
    workspace = scratch / "workspace"
    for folder in ("rust", "upstream/check"):
        shutil.copytree(ROOT / folder, workspace / folder)
    shutil.copy2(ROOT / "Cargo.lock", workspace)
    manifest = (
        (ROOT / "Cargo.toml").read_text().replace("members = [", 'members = ["upstream/check", ')
    )
    (workspace / "Cargo.toml").write_text(manifest)
    options = ["--release", "--workspace", "--test", "patched", "--quiet"]
    options += ["--manifest-path", str(workspace / "Cargo.toml")]
    options += ["--config", "profile.release.package.mmkg-upstream.opt-level=0"]
    environment = {"CARGO_TARGET_DIR": str(ROOT / "target"), **os.environ}
    if subprocess.run(["cargo", "test", *options], cwd=ROOT, env=environment).returncode:
        raise SystemExit("the patched lance-graph fails its tests")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("diffs").add_argument("folder", type=Path)
    actions.add_parser("test")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        count = commit_series(repository := Path(scratch, "lance-graph"))
        if arguments.action == "test":
            test(Path(scratch))
        else:
            command = ["git", "format-patch", f"-{count}", "-o", arguments.folder.resolve()]
            subprocess.run(command, cwd=repository, check=True)


if __name__ == "__main__":
    main()
