"""Runs Docker's stock clients against a server's door, and never against another engine."""

import contextlib
import os
import shlex
import subprocess

import docker
import httpx2
from support.harness import needed

WEB = "tiny sh -c 'echo served > /tmp/index.html; exec httpd -f -p 80 -h /tmp'"


def page(address, path=""):
    with contextlib.suppress(httpx2.TransportError):
        return httpx2.get(f"http://{address}/{path}", trust_env=False).text


class Docker:
    """Calling it runs the CLI, checks that it succeeded, and returns its output."""

    def __init__(self, server, folder, **variables):
        self._server, self._variables = server, {**server.env, **variables}
        printed = server.cli("env", "docker", env=self._variables)
        assert printed.returncode == 0, printed.stderr
        lines = map(shlex.split, printed.stdout.splitlines())
        self.exported = dict(words[1].split("=", 1) for words in lines if words[0] == "export")
        self.exported["DOCKER_CONFIG"] = str(folder)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("DOCKER", "COMPOSE"))}
        self.env, self.host = inherited | self.exported, self.exported["DOCKER_HOST"]
        self._folder = folder
        (folder / "cli-plugins").mkdir(parents=True)
        self.python = docker.DockerClient(self.host)

    def add_compose(self):
        (self._folder / "cli-plugins/docker-compose").symlink_to(needed("docker-compose"))

    def run(self, line, *more, **options):
        options = {"capture_output": True, "text": True, "timeout": 120, **options}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.run(self._argv(line, more), env=self.env, **options)

    def start(self, line, *more, **options):
        return subprocess.Popen(self._argv(line, more), env=self.env, **options)

    def _argv(self, line, more):
        return [needed("docker"), *shlex.split(line), *map(str, more)]

    def __call__(self, line, *more, **options):
        done = self.run(line, *more, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def error(self, line, *more, **options):
        done = self.run(line, *more, **options)
        assert done.returncode != 0, done.stdout
        return done.stderr

    def clean(self):
        for container in self.python.api.containers(all=True):
            self.python.api.remove_container(container["Id"], force=True)
        self.python.networks.prune()
        self.python.volumes.prune({"all": "true"})

    def close(self):
        self.python.close()
        self._server.cli("env", "docker", "--stop", env=self._variables)
