"""The dependencies' licences and sources. Advisories need a network, and are not checked."""

import re
import subprocess

from service import ROOT, TIMEOUT, run

DENY = ["cargo-deny", "--locked", "check", "--hide-inclusion-graph"]


def test_every_dependency_has_an_allowed_licence_and_source():
    verdict = run(*DENY, "licenses", "sources", "bans", cwd=ROOT)
    assert set(re.findall(r"(\w+) ok", verdict)) == {"licenses", "sources", "bans"}


def test_a_licence_that_is_not_on_the_list_is_refused(tmp_path):
    stricter = tmp_path / "deny.toml"
    stricter.write_text((ROOT / "deny.toml").read_text().replace('"Zlib",', ""))
    command = [*DENY, "--config", stricter, "licenses"]
    done = subprocess.run(
        command, check=False, cwd=ROOT, capture_output=True, text=True, timeout=TIMEOUT
    )
    assert done.returncode != 0
    assert "error[rejected]" in done.stderr and "Zlib" in done.stderr
