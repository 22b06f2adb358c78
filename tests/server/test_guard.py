import pytest
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.server import Limits, create_app
from starlette.testclient import TestClient
from support.server import refusal, running, site

TOKEN = "correct-horse-battery"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def locked(library):
    with running(library, token=TOKEN) as client:
        yield client


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:80", "127.0.0.1:8000", "[::1]:8000"])
def test_loopback_hosts_are_served(client, host):
    assert client.get("/videos", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize(
    "host",
    ["other.test", "localhost.other.test", "127.0.0.1.other.test:80", "x@localhost", "0.0.0.0", ""],
)
def test_a_name_rebound_to_loopback_is_refused(client, host):
    for url in ("/videos", site(client)):
        status, detail = refusal(client.get(url, headers={"Host": host}))
        assert status == 403
        assert "Host" in detail


@pytest.mark.parametrize("origin", ["https://other.test", "null", "http://127.0.0.1:1", ""])
@pytest.mark.parametrize("method", ["GET", "POST", "DELETE", "OPTIONS"])
def test_another_origin_is_refused(client, method, origin):
    response = client.request(method, "/videos/ingest", headers={"Origin": origin})
    assert response.status_code == 403
    assert "Origin" in response.json()["detail"]
    assert "access-control-allow-origin" not in response.headers


def test_the_servers_own_origin_is_served(client):
    assert client.get("/videos", headers={"Origin": site(client).rstrip("/")}).status_code == 200


@pytest.mark.parametrize(
    ("destination", "status"), [("image", 403), ("video", 403), ("iframe", 403), ("document", 200)]
)
def test_another_site_may_link_but_not_embed(client, destination, status):
    headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}
    assert client.get("/videos", headers=headers).status_code == status


def test_an_app_with_no_token_refuses_other_machines_however_it_is_hosted(library):
    app = create_app(library)
    with TestClient(app, "http://localhost", client=("192.0.2.1", 1)) as in_process:
        assert refusal(in_process.get("/api/v1/videos")) == (
            403,
            "a server with no token answers only its own machine",
        )


def test_every_operation_needs_the_token(locked):
    document = locked.get(site(locked, "/openapi.json")).json()
    operations = [(method, path) for path, item in document["paths"].items() for method in item]
    assert len(operations) >= 9
    for method, path in operations:
        assert document["paths"][path][method]["security"]
        response = locked.request(method, site(locked, path))
        assert response.status_code == 401, path
        assert response.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize("value", [b"Bearer wrong", b"Bearer \xff", b"Bearer", TOKEN.encode()])
def test_a_wrong_token_is_refused(locked, value):
    assert locked.get("/videos", headers={"Authorization": value}).status_code == 401


def test_the_token_admits_any_host_name_but_no_other_origin(locked):
    headers = {**BEARER, "Host": "films.test"}
    assert locked.get("/videos", headers=headers).status_code == 200
    assert locked.get("/videos", headers=headers | {"Origin": "http://a.test"}).status_code == 403


def test_the_cookie_only_reads_and_does_not_hold_the_token(locked):
    cookie = locked.post("/session", headers=BEARER).headers["set-cookie"]
    locked.cookies.clear()
    assert TOKEN not in cookie
    assert {"httponly", "samesite=strict"} <= set(cookie.lower().split("; "))
    headers = {"Cookie": cookie.split(";")[0]}
    assert locked.get("/videos", headers=headers).status_code == 200
    assert locked.delete("/videos/any", headers=headers).status_code == 401
    assert locked.get("/videos", headers={"Cookie": headers["Cookie"] + "0"}).status_code == 401


@pytest.mark.parametrize("token", ["", "short", "has a space", "pässwörter"])
def test_a_weak_or_unsendable_token_is_refused(library, token):
    with pytest.raises(InvalidInputError, match="8 or more ASCII"):
        create_app(library, token=token)


def test_bodies_past_their_limit_are_refused_with_or_without_a_length(library):
    def too_large(limit):
        return 413, f"the request's body is over the limit of {limit} bytes"

    with running(library, limits=Limits(body_bytes=100, upload_bytes=1000)) as client:
        assert refusal(client.post("/search", json={"query": "x" * 100})) == too_large(100)
        assert refusal(client.post("/query", content=iter([b" " * 101]))) == too_large(100)
        upload = client.build_request("POST", "/videos/ingest", files={"file": b"x" * 1000})
        assert refusal(client.send(upload)) == too_large(1000)
        chunked = client.post(
            "/videos/ingest",
            content=iter([upload.read()]),
            headers={"Content-Type": upload.headers["content-type"]},
        )
        assert refusal(chunked) == too_large(1000)


@pytest.mark.parametrize(
    "path", ["/web/%2e%2e/app.py", "/web/..%2fapp.py", "/swagger/%2e%2e/main.py"]
)
def test_only_the_pages_own_files_are_served(client, path):
    assert client.get(site(client, path)).status_code == 404
