"""`python -m tests.docs.package [REQUIREMENT...]`: installs the project as a user would.

It builds the sdist and, from that, the wheel. Then it runs the README's quick start outside the
checkout, from the wheel and from a git URL. The requirements replace "gunicorn", to pin a version.
"""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from tests.docs.examples import ROOT, run_quick_start
from tests.servers import Site
from tests.web.test_limits_storage import FLASK


def run(*command):
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)


def check_install(folder, requirement, servers):
    bin_folder = folder / "venv" / "bin"
    run(sys.executable, "-m", "venv", bin_folder.parent)
    run(bin_folder / "pip", "install", requirement, "flask", "flask-limiter", *servers)
    with Site(folder) as site:
        run_quick_start(site, bin_folder)
    (folder / "shmsentinel.toml").unlink()
    with Site(folder) as site:
        app = FLASK.format(name=site.name, strategy="moving-window")
        server = site.gunicorn(app=app, hook=False, bin_folder=bin_folder)
        assert server.statuses("/", 40) == {200: 5, 429: 35}, server.log
    print(f"the quick start and an unmodified Flask-Limiter app run from {requirement}")


def main(servers):
    with tempfile.TemporaryDirectory() as scratch:
        run(sys.executable, "-m", "build", "--outdir", ROOT / "dist", ROOT)
        python = f"cp{sys.version_info[0]}{sys.version_info[1]}"
        wheel = max(
            (ROOT / "dist").glob(f"*-{python}-*.whl"), key=lambda each: each.stat().st_mtime
        )
        names = zipfile.ZipFile(wheel).namelist()
        assert {"shmsentinel/py.typed", "shmsentinel/api.py"} <= set(names)
        assert not [name for name in names if name.endswith(".c")]
        for number, requirement in enumerate((wheel, f"git+{ROOT.as_uri()}")):
            check_install(Path(scratch, str(number)), requirement, servers)


if __name__ == "__main__":
    main(sys.argv[1:] or ["gunicorn"])
