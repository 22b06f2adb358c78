import re
import signal
import socket
import subprocess
import sys

import httpx
from support.server import PATIENCE_SECONDS


def test_it_serves_a_new_graph_on_loopback_until_interrupted(tmp_path, monkeypatch):
    monkeypatch.setenv("MMKG_TOKEN", "from-the-environment")
    arguments = ["serve", tmp_path / "new", "--create", "--port", "0"]
    with subprocess.Popen(
        [sys.executable, "-m", "lance_mmkg.cli", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            with httpx.Client(base_url=address, timeout=PATIENCE_SECONDS, trust_env=False) as web:
                assert web.get("/api/v1/videos").status_code == 401
                web.headers["Authorization"] = "Bearer from-the-environment"
                assert web.get("/api/v1/videos").json() == {"videos": []}
            server.send_signal(signal.SIGINT)
            assert "Traceback" not in server.communicate(timeout=PATIENCE_SECONDS)[1]
        finally:
            server.kill()


def test_another_address_needs_a_token(mmkg, library, monkeypatch):
    monkeypatch.delenv("MMKG_TOKEN", raising=False)
    result = mmkg("serve", library.uri, "--host", "0.0.0.0", "--port", "0")
    assert result.code == 1
    assert result.err == (
        "error: other machines can reach 0.0.0.0, so it needs a token: "
        "set MMKG_TOKEN or pass --token\n"
    )


def test_a_taken_port_is_one_line(mmkg, library):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = mmkg("serve", library.uri, "--port", port)
    assert result.code == 1
    assert result.err.startswith(f"error: cannot listen on 127.0.0.1, port {port}: Address already")
    assert result.err.count("\n") == 1


def test_a_missing_graph_is_not_created_unasked(mmkg, tmp_path):
    result = mmkg("serve", tmp_path / "typo", "--port", "0")
    assert result.code == 1
    assert "--create" in result.err
    assert not (tmp_path / "typo").exists()
