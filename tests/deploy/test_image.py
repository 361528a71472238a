"""What can be known about the image without a container engine."""

import json
import re
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

import service
from service import ROOT, run

MANIFEST = (ROOT / "Cargo.toml").read_text()


def instructions(name):
    """The arguments of each instruction of that name, in order."""
    text = re.sub(r"^\s*#.*\n", "", (ROOT / "deploy/Dockerfile").read_text(), flags=re.MULTILINE)
    return re.findall(rf"^{name} (.*)", text.replace("\\\n", ""), re.MULTILINE)


def copied():
    copies = [copy.split() for copy in instructions("COPY") if not copy.startswith("--from")]
    return {source for copy in copies for source in copy[:-1]}


def is_copied(file):
    return any(file.resolve().is_relative_to(ROOT / source) for source in copied())


def test_the_builder_has_the_rust_that_the_manifest_asks_for():
    version = re.search(r'^rust-version = "(.*)"', MANIFEST, re.MULTILINE)[1]
    assert re.match(rf"rust:{re.escape(version)}[.-]", instructions("FROM")[0])


def test_the_context_holds_what_is_copied_and_nothing_else():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    everything, *exceptions = [line for line in lines if line and not line.startswith("#")]
    assert everything == "*"
    assert set(exceptions) == {f"!{source}" for source in copied()}
    assert [source for source in copied() if not (ROOT / source).exists()] == []


def test_every_target_that_cargo_insists_on_is_copied():
    metadata = run("cargo", "metadata", "--no-deps", "--offline", "--format-version=1", cwd=ROOT)
    declared = re.findall(r'^\[\[(\w+)\]\]\nname = "(.*)"', MANIFEST, re.MULTILINE)
    needed = [
        Path(target["src_path"])
        for target in json.loads(metadata)["packages"][0]["targets"]
        if target["kind"][0] in ("lib", "custom-build")
        or (target["kind"][0], target["name"]) in declared
    ]
    assert len(needed) > len(declared)
    assert [file for file in needed if not is_copied(file)] == []


def test_every_file_that_the_binary_embeds_is_copied():
    embedded = []
    for source in (ROOT / "src").rglob("*.rs"):
        if "tests" not in source.relative_to(ROOT).with_suffix("").parts:
            code = re.split(r"#\[cfg\(test\)\]\nmod \w+ \{", source.read_text())[0]
            names = re.findall(r'include_(?:str|bytes)!\(\s*"(.*?)"', code)
            embedded += [source.parent / name for name in names]
    assert embedded
    assert [file for file in embedded if not is_copied(file)] == []


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """The final tree, assembled by the Dockerfile's own step from this machine's files."""
    if not shutil.which("dpkg-query"):
        pytest.skip("the image is assembled from Debian packages")
    work = tmp_path_factory.mktemp("image")
    (work / "eventwait").symlink_to(service.binary())
    (work / "LICENSE").symlink_to(ROOT / "LICENSE")
    run("sh", "-c", instructions("RUN")[-1], cwd=work)
    assert instructions("COPY")[-1] == f"--from=build {instructions('WORKDIR')[0]}/image /"
    return work / "image"


def program(image, command):
    """The command line that runs `command` with the image's loader and libraries."""
    (loader,) = image.rglob("ld-linux*")
    directories = ":".join({str(library.parent) for library in image.rglob("lib*.so*")})
    return [loader, "--library-path", directories, f"{image}{command[0]}", *command[1:]]


def test_the_image_has_every_library_that_the_binary_loads(image):
    loader, *arguments = program(image, json.loads(instructions("ENTRYPOINT")[0]))
    libraries = re.findall(r"=> (\S+)", run(loader, "--list", *arguments))
    assert any("libc.so" in library for library in libraries)
    assert [library for library in libraries if not Path(library).is_relative_to(image)] == []


def test_the_image_has_the_authorities_where_both_tls_libraries_look(image):
    for path in "etc/ssl/certs/ca-certificates.crt", "usr/lib/ssl/cert.pem":
        assert (image / path).resolve().is_relative_to(image)
        assert "BEGIN CERTIFICATE" in (image / path).read_text()


def test_the_images_user_is_not_root_and_can_read_everything(image):
    assert instructions("USER") == ["65532:65532"]
    assert ":65532:65532:" in (image / "etc/passwd").read_text()
    assert [path for path in image.rglob("*") if not path.stat().st_mode & stat.S_IROTH] == []


def test_the_health_check_passes_only_while_the_default_command_serves(image, namespace, port):
    probe = program(image, json.loads(instructions("HEALTHCHECK")[0].split("CMD")[1]))
    variables = dict(setting.split("=") for setting in instructions("ENV"))
    assert variables["EVENTWAIT_HTTP"] == f"0.0.0.0:{instructions('EXPOSE')[0]}"
    checking = {"EVENTWAIT_HTTP": f"0.0.0.0:{port}"}
    serving = {
        "EVENTWAIT_HTTP": f"127.0.0.1:{port}",
        "EVENTWAIT_KAFKA": service.kafka(),
        "EVENTWAIT_REDIS": service.redis(),
        "EVENTWAIT_NAMESPACE": namespace,
        "EVENTWAIT_PARTITIONS": "1",
        "EVENTWAIT_SHARDS": "1",
    }

    def status():
        return subprocess.run(probe, check=False, env=checking, timeout=service.TIMEOUT).returncode

    with service.serving(json.loads(instructions("CMD")[0]), serving, port):
        assert status() == 0
    assert status() == 1
