"""HTTP/1.1, HTTP/2 and TLS, between nginx and real clients."""

import subprocess

import pytest
from real_servers import SECRET, folder_of, free_port, record_client, serving, shell

CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off; sendfile on; gzip on; gzip_types *; root .; keepalive_requests 100000;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi; client_max_body_size 1m;
    ssl_certificate certificate; ssl_certificate_key key; ssl_protocols TLSv1.2 TLSv1.3;
    server {{
        listen 127.0.0.1:{0}; listen 127.0.0.1:{1} http2; listen 127.0.0.1:{2} ssl;
        location /checkout {{ return 200 "{3}"; }}
        location /broken {{ return 503; }}
        location /upload {{ dav_methods PUT; }}
    }}
}}
"""


@pytest.fixture(scope="module")
def nginx():
    ports = [free_port() for _ in range(3)]
    with folder_of("root") as folder:
        (folder / "nginx.conf").write_text(CONFIGURATION.format(*ports, SECRET))
        (folder / "large").write_text("".join(f"{n * n} {SECRET}\n" for n in range(30000)))
        (folder / "header").write_text(f"Authorization: Bearer {SECRET}")
        subprocess.run(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
            " -keyout key -out certificate".split(), cwd=folder, check=True, capture_output=True)
        with serving(ports[0], "/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr",
                     cwd=folder) as server:
            server.folder = folder
            server.http, server.http2 = (f"http://127.0.0.1:{port}" for port in ports[:2])
            server.tls = f"https://127.0.0.1:{ports[2]}"
            yield server


@pytest.fixture
def visit(nginx, spawn, trace):
    return lambda script: record_client(trace, nginx, shell(spawn), f"cd {nginx.folder}\n{script}")


def test_curl(nginx, visit):
    recording = visit(f"""
        get() {{ url=$1; shift; echo "url = {nginx.http}$url" | curl -s -H @header -K - "$@"; }}
        {{
            get "/checkout/[1-20]?card=$SECRET"
            get "/checkout/$SECRET" --http1.0
            get /broken
            get /large
            get /large --head
            get /large --compressed
            get /large --compressed --http1.0
            get /large -H 'If-None-Match: *'
            get /upload -T large -H 'Expect: 100-continue'
            curl -s -T - {nginx.http}/upload <large
        }} >/dev/null
    """)
    recording.expect("http", {
        ("GET /checkout/*", "200"): 21, ("GET /broken", "503"): 1, ("GET /large", "200"): 3,
        ("HEAD /large", "200"): 1, ("GET /large", "304"): 1, ("PUT /upload", "201"): 1,
        ("PUT /upload", "204"): 1,
    })
    assert {request["name"] for request in recording.requests if request["failed"]} == {
        "GET /broken"
    }


def test_pipelines(nginx, visit):
    recording = visit(f"h2load --h1 -n 2000 -c 4 -m 10 {nginx.http}/checkout/7")
    assert "2000 succeeded" in recording.output
    recording.expect("http", {("GET /checkout/*", "200"): 2000})


def test_http2(nginx, visit):
    recording = visit(f"""
        h2load -n 2000 -c 2 -m 20 {nginx.http2}/checkout/7 {nginx.http2}/broken
        curl -s --http2-prior-knowledge -H @header -o /dev/null {nginx.http2}/large
    """)
    assert "1000 2xx, 0 3xx, 0 4xx, 1000 5xx" in recording.output
    recording.expect("http2", {
        ("GET /checkout/*", "200"): 1000, ("GET /broken", "503"): 1000, ("GET /large", "200"): 1,
    })


@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_tls_has_nameless_exchanges(nginx, visit, version):
    recording = visit(f"curl -sk --tls-max {version} --rate 10/s '{nginx.tls}/checkout/[1-5]'")
    assert recording.output == 5 * SECRET
    recording.expect("tls", {(None, None): 5})
