"""Runs the Java programs in benchmarks/java against Sentinel's jars from Maven."""

import shutil
import subprocess
from pathlib import Path

VERSION = "1.8.9"
BUILD = Path("build/java").absolute()
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>local</groupId><artifactId>peer</artifactId><version>0</version>
<dependencies>{}</dependencies></project>"""
DEPENDENCY = (
    "<dependency><groupId>com.alibaba.csp</groupId><artifactId>{}</artifactId>"
    f"<version>{VERSION}</version></dependency>"
)


def available() -> bool:
    return all(map(shutil.which, ("java", "javac", "mvn")))


def command(source: Path, *artifacts: str) -> list[str]:
    """Return the command line that runs a single-file Java program."""
    folder = BUILD / "+".join(artifacts)
    class_path = folder / "classpath"
    if not class_path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "pom.xml").write_text(POM.format("".join(map(DEPENDENCY.format, artifacts))))
        goal = ["dependency:build-classpath", f"-Dmdep.outputFile={class_path}"]
        subprocess.run(["mvn", "-q", "-B", *goal], cwd=folder, check=True, capture_output=True)
    logs = f"-Dcsp.sentinel.log.dir={BUILD / 'logs'}"
    return ["java", logs, "-cp", class_path.read_text().strip(), str(source)]
