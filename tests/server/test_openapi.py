import subprocess
import sys

from support.server import site

# Most strings that the schema allows are not Cypher, and refusing them is right.
SKIPPED_CHECKS = "positive_data_acceptance"


def test_schemathesis_finds_nothing(fresh, chat, tmp_path):
    graph, client = fresh
    clip = graph.query("MATCH (c:Clip) RETURN c.id ORDER BY c.start_time LIMIT 1")[0][0].as_py()
    (tmp_path / "schemathesis.toml").write_text(
        f'[parameters]\n"path.id" = "{clip}"\n"query.id" = "{clip}"\n'
    )
    run = subprocess.run(
        [
            *(sys.executable, "-m", "schemathesis.cli", "run", site(client, "/openapi.json")),
            *("--checks", "all", "--exclude-checks", SKIPPED_CHECKS),
            *("--max-examples", "10", "--generation-deterministic", "--seed", "1"),
            *("--suppress-health-check", "all", "--request-timeout", "300", "--no-color"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
