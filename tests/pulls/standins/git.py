"""A bare repository, through Git's plumbing."""

import os
import subprocess

ZERO = "0" * 40
IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "lab"), ("EMAIL", "lab@lab.invalid"))
}


class Git:
    def __init__(self, folder):
        folder.mkdir(parents=True)
        self._env = IDENTITY | {"PATH": os.environ["PATH"], "GIT_DIR": str(folder)}
        self.run("init", "--bare", "--initial-branch=main")

    def raw(self, *arguments, given=b""):
        command = ["git", "--literal-pathspecs", *arguments]
        return subprocess.check_output(command, input=given, env=self._env, stderr=subprocess.PIPE)

    def run(self, *arguments, given=b""):
        return self.raw(*arguments, given=given).decode().strip("\n")

    def _look_up(self, name):
        line = self.run("cat-file", "--batch-check", given=name.encode())
        return (None, None) if line.endswith(" missing") else line.split()

    def resolve(self, name):
        return self._look_up(name)[0]

    def kind(self, name):
        return self._look_up(name)[1]

    def head(self, branch):
        return self.resolve(f"refs/heads/{branch}")

    def move(self, branch, commit):
        self.run("update-ref", f"refs/heads/{branch}", commit or ZERO)

    def entries(self, tree, *options):
        """Return each one's mode, type, hash and path."""
        lines = self.run("ls-tree", "-z", *options, tree).split("\0")[:-1]
        return [line.split(maxsplit=3) for line in lines]

    def write_blob(self, content):
        return self.run("hash-object", "-w", "--stdin", given=content)

    def write_tree(self, base, changes):
        """`changes` has a mode and a blob for each path. No blob deletes the file."""
        self.run("read-tree", base or "--empty")
        lines = (
            f"{mode if blob else 0} {blob or ZERO}\t{path}\0"
            for path, (mode, blob) in changes.items()
        )
        self.run("update-index", "-z", "--index-info", given="".join(lines).encode())
        return self.run("write-tree")

    def write_commit(self, tree, parents, message):
        options = (f"-p{each}" for each in parents)
        return self.run("commit-tree", tree, *options, given=message.encode())

    def commit_files(self, parent, files, message):
        old = self.entries(parent, "-r") if parent else ()
        modes = {path: mode for mode, _, _, path in old}
        changes = {
            path: (modes.get(path, "100644"), content is not None and self.write_blob(content))
            for path, content in files.items()
        }
        tree = self.write_tree(parent, changes)
        return self.write_commit(tree, [parent] if parent else [], message)

    def describe(self, commit):
        """Return its tree, parents, date and message."""
        shown = self.run("show", "-s", "--format=%T%x00%P%x00%cI%x00%B", commit)
        tree, parents, date, message = shown.split("\0")
        return tree, parents.split(), date, message

    def log(self, commit, path):
        return self.run("rev-list", commit, "--", *filter(None, [path])).split()

    def changes(self, commit):
        """Return each changed file's old and new path."""
        options = "--root", "-r", "-M", "-z", "--name-status", "--no-commit-id"
        words = iter(self.run("diff-tree", *options, commit).split("\0")[:-1])
        found = []
        for status in words:
            old = next(words)
            found.append((old, next(words) if status.startswith("R") else old))
        return found
