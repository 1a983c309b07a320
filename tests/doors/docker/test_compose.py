"""Docker Compose, with a web service that it builds and a database that it waits for."""

import pytest
from support.docker_clients import page
from support.harness import eventually, needs_writable_volumes

pytestmark = [pytest.mark.extended, needs_writable_volumes]

COMPOSE = """
name: shop
services:
  db:
    image: base
    user: root
    command: [python3, /srv/database.py]
    configs: [{source: program, target: /srv/database.py}]
    volumes: ["rows:/var/lib/rows"]
    healthcheck: {test: "test -e /tmp/ready", interval: 200ms, retries: 300}
  web:
    build: .
    ports: ["80"]
    depends_on: {db: {condition: service_healthy}}
volumes: {rows: {}}
configs:
  program:
    content: |
      import socket, sqlite3
      rows = sqlite3.connect("/var/lib/rows/db", isolation_level=None)
      rows.execute("CREATE TABLE IF NOT EXISTS visits (at)")
      server = socket.create_server(("", 5000))
      open("/tmp/ready", "w").close()
      print("accepting connections", flush=True)
      while True:
          with server.accept()[0] as client:
              client.sendall(b"%d\\n" % rows.execute("INSERT INTO visits VALUES (1)").lastrowid)
"""
# The web service exits at once unless the database answers.
DOCKERFILE = """
FROM tiny
COPY --chmod=755 visit /www/cgi-bin/visit
CMD nc db 5000 && exec httpd -f -p 80 -h /www
"""
VISIT = "#!/bin/sh\necho Content-Type: text/plain; echo; nc db 5000\n"


@pytest.fixture(scope="module")
def with_compose(shared_docker):
    shared_docker.add_compose()


@pytest.fixture
def compose(docker, with_compose, tmp_path):
    return lambda line: docker(f"compose --project-directory {tmp_path} {line}")


def test_a_web_service_waits_for_its_database_whose_rows_outlive_it(docker, compose, tmp_path):
    for name, text in {"compose.yaml": COMPOSE, "Dockerfile": DOCKERFILE, "visit": VISIT}.items():
        (tmp_path / name).write_text(text)

    compose("up --build --wait")
    assert eventually(lambda: page(compose("port web 80"), "cgi-bin/visit")) == "2\n"
    assert "(healthy)" in compose("ps db")
    assert "accepting connections" in compose("logs db")
    assert compose("exec -T web nc db 5000") == "3"
    compose("down")
    assert compose("run --rm -T web nc db 5000") == "4"
    compose("down --volumes --rmi local")
    assert docker("ps -aq") == docker("volume ls -q") == docker("images -q shop-web") == ""
    assert "shop" not in docker("network ls")


def test_up_in_the_foreground_ends_with_a_service_s_exit_code(
    docker, with_compose, to_pull, tmp_path
):
    job = "{image: tiny, command: sh -c 'echo done; exit 6', depends_on: [idle]}"
    services = f"{{job: {job}, idle: {{image: '{to_pull}', command: sleep 999}}}}"
    (tmp_path / "compose.yaml").write_text(f"name: once\nservices: {services}")
    done = docker.run(f"compose --project-directory {tmp_path} up --exit-code-from job")
    assert done.returncode == 6 and "| done" in done.stdout
