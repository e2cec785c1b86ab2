"""Build the zipapp: swlink, its libraries, their licences, and bytecode.

Python cannot cache the bytecode of a zip, and ignores a .pyc beside its source in another time
zone. So each Python version gets a folder of bytecode without sources, which `__main__` picks.
"""

import shutil
import subprocess
import sys
import tempfile
import zipapp
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The newest that run on Python 3.6. They run on later Pythons too.
LIBRARIES = ["typer==0.10.0", "click==8.0.4", "typing_extensions==4.1.1", "pyelftools==0.32"]
PACKAGES = ["typer", "click", "elftools", "typing_extensions.py"]
MAIN = """\
import sys

# A Python that has no folder here compiles the sources.
sys.path.insert(0, sys.path[0] + "/bytecode/" + sys.implementation.cache_tag)
from swlink.entry import main

main()
"""
COMPILE = """\
import compileall, sys
assert compileall.compile_dir(sys.argv[1], ddir="swlink.pyz", quiet=1, legacy=True)
print(sys.implementation.cache_tag)
"""
JUNK = shutil.ignore_patterns("__pycache__", "*.pyi", "py.typed")


def gather_sources(sources, licences, downloads):
    # `python -m venv` brings pip where the system has none.
    subprocess.run([sys.executable, "-m", "venv", downloads / "venv"], check=True)
    install = ["install", "--quiet", "--no-deps", "--no-compile", "--target", downloads]
    subprocess.run([downloads / "venv/bin/pip", *install, *LIBRARIES], check=True)
    shutil.copytree(ROOT / "swlink", sources / "swlink", ignore=JUNK)
    for name in PACKAGES:
        if name.endswith(".py"):
            shutil.copy(downloads / name, sources)
        else:
            shutil.copytree(downloads / name, sources / name, ignore=JUNK)
    for licence in downloads.glob("*.dist-info/**/LICENSE*"):
        library = licence.relative_to(downloads).parts[0].partition("-")[0]
        (licences / library).mkdir(parents=True)
        shutil.copy(licence, licences / library)


def runs(python):
    return not subprocess.run([python, "-c", ""], capture_output=True).returncode


def oldest_python():
    built = ROOT / "build/python-oldest/bin/python"
    # pyenv leaves a python3.6 on PATH that does not run.
    found = next(filter(runs, filter(None, map(shutil.which, (built, "python3.6")))), None)
    if not found and shutil.which("micromamba"):
        subprocess.run(["make", "-C", ROOT, "build/python-oldest"])
        found = shutil.which(built)
    if not found:
        print("Without python3.6 or micromamba, the zipapp will start slowly on Python 3.6.")
    return found


def add_bytecode(python, sources, destination, scratch):
    folder = shutil.copytree(sources, scratch / "compiled")
    done = subprocess.run([python, "-c", COMPILE, folder], check=True, stdout=subprocess.PIPE)
    without_sources = shutil.ignore_patterns("*.py")
    target = destination / done.stdout.decode().strip()
    shutil.copytree(folder, target, ignore=without_sources, dirs_exist_ok=True)
    shutil.rmtree(folder)


def main(output):
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        sources, top = scratch / "sources", scratch / "top"
        gather_sources(sources, top / "licences", scratch / "downloads")
        for python in filter(None, [oldest_python(), sys.executable]):
            add_bytecode(python, sources, top / "bytecode", scratch)
        shutil.copytree(sources, top, dirs_exist_ok=True)
        (top / "__main__.py").write_text(MAIN)
        output.parent.mkdir(exist_ok=True)
        zipapp.create_archive(top, output, "/usr/bin/env python3", compressed=True)
    output.chmod(0o755)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
