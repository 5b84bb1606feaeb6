"""A private copy of PostgreSQL with the built extension laid over it, so that nothing is installed in the system."""

import os
import pwd
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[3]
MAJOR = int(os.environ.get("PG_MAJOR", "15"))
NEWEST_MAJOR = 18
# Set by scripts/test to the sanitizers' libraries, for the build that needs them.
SANITIZERS = os.environ.get("PG_STREAMS_SANITIZERS", "")
_NOT_NEEDED = shutil.ignore_patterns("bitcode", "pgxs", "*.a", "man", "doc", "terminfo", "locale")


def build_folder(major: int, release: str | None = None) -> Path:
    tree = REPOSITORY / "build" / f"release-{release}" if release else REPOSITORY
    return tree / "build" / f"pg{major}{'-sanitized' if SANITIZERS else ''}"


def clean_environment() -> dict[str, str]:
    """The caller's environment without libpq's variables, which could point a client at another server."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    # libpq looks for certificates and passwords in the home folder.
    return kept | {"LC_ALL": "C", "HOME": "/nonexistent"}


class Installation:
    """PostgreSQL finds its files relative to its own program, so a copy that keeps the layout works anywhere."""

    def __init__(self, root: Path, pg_config: Path | None = None, major: int = MAJOR,
                 release: str | None = None) -> None:
        """Copy what `scripts/build` left for that version or, given `pg_config`, that server without the extension."""
        self.has_extension = pg_config is None
        self._root = root
        build = build_folder(major, release)
        if pg_config is None:
            if not (build / "stage").is_dir():
                raise FileNotFoundError(f"{build / 'stage'} is missing: run scripts/build {build.name[2:]} first")
            pg_config = Path((build / "pg_config_path").read_text().strip())

        version, *folders = subprocess.check_output(
            [pg_config, "--version", "--bindir", "--sharedir", "--pkglibdir"], text=True).splitlines()
        self.major = int(version.split()[1].split(".")[0])
        self.bindir, self.sharedir, self._libdir = copies = [root / folder.lstrip("/") for folder in folders]
        for folder, copy in zip(folders, copies):
            shutil.copytree(folder, copy, symlinks=True, ignore=_NOT_NEEDED)
        if (home := Path(folders[0]).parent).joinpath("conda-meta").is_dir():
            _relocate(self.bindir / "postgres", home, self.bindir.parent)
        if self.has_extension:
            shutil.copytree(build / "stage", root, dirs_exist_ok=True)
        if SANITIZERS:
            shutil.copy(REPOSITORY / "build" / "start_asan.so", root)

        self._sample_configuration = (self.sharedir / "postgresql.conf.sample").read_text()
        self._account = _unprivileged_account() if os.geteuid() == 0 else None
        self.hand_over(root)

    def install(self, release: str | None = None) -> None:
        """Put another build of the extension in place as a package would: running servers keep their library."""
        for file in [*self._libdir.glob("pg_streams.*"), *self.sharedir.glob("extension/pg_streams[.-]*")]:
            file.unlink()
        shutil.copytree(build_folder(self.major, release) / "stage", self._root, dirs_exist_ok=True)

    def has_setting(self, name: str) -> bool:
        return f"#{name} =" in self._sample_configuration

    def extension_settings(self) -> dict[str, str]:
        """The settings that a server needs to find and use pg_streams."""
        if not self.has_extension:
            return {}
        settings = {"shared_preload_libraries": "pg_streams"}
        if self.has_setting("output_plugin_libraries"):
            settings["output_plugin_libraries"] = "pgoutput, test_decoding, pg_streams"
        return settings

    def hand_over(self, folder: Path) -> None:
        """Give a tree to the account that runs the servers."""
        if self._account:
            for path in (folder, *folder.rglob("*")):
                os.lchown(path, self._account.pw_uid, self._account.pw_gid)

    def process_options(self) -> dict[str, Any]:
        """Arguments for `subprocess` that run a program as the servers' account."""
        options: dict[str, Any] = {"env": clean_environment(), "cwd": self.bindir, "stdin": subprocess.DEVNULL}
        if SANITIZERS:
            # The server never frees much of its memory, and measures its stack by the addresses of locals.
            options["env"] |= {"LD_PRELOAD": f"{SANITIZERS}:{self._root / 'start_asan.so'}",
                               "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0:abort_on_error=1"}
        if self._account:
            options |= {"user": self._account.pw_uid, "group": self._account.pw_gid, "extra_groups": []}
        return options

    def run(self, program: str, *arguments: str | Path, script: str = "") -> str:
        """Run one of PostgreSQL's programs to its end and return its output."""
        options = self.process_options()
        del options["stdin"]
        result = subprocess.run([self.bindir / program, *arguments], capture_output=True, text=True, input=script,
                                **options)
        if result.returncode != 0:
            raise RuntimeError(f"{program} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
        return str(result.stdout)


def _relocate(program: Path, home: Path, new_home: Path) -> None:
    """conda-forge's server knows its folders by their full paths, each followed by room for a longer one."""
    def moved(found: re.Match[bytes]) -> bytes:
        return (bytes(new_home) + found[1] + b"\0").ljust(len(found[0]), b"\0")

    pattern = re.escape(bytes(home)) + rb"(/(?:lib|share)[^\0]*)\0{%d}" % len(bytes(new_home))
    program.write_bytes(re.sub(pattern, moved, program.read_bytes()))


def _unprivileged_account() -> pwd.struct_passwd:
    # Not "postgres": that account owns the machine's real clusters.
    return pwd.getpwnam("nobody")
