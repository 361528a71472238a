"""Lays out a rendered pod's volumes under a directory, as the kubelet does under the root."""

import re

import helm


def write_volume(directory, files):
    """Each file is a link through `..data`, which is a link to a hidden directory."""
    version = "..2026_01_01_00_00_00.1"
    (directory / version).mkdir(parents=True)
    (directory / "..data").symlink_to(version)
    for name, text in files.items():
        (directory / version / name).write_bytes(text.encode())
        (directory / name).symlink_to(f"..data/{name}")


def content(source, stored):
    if "projected" in source:
        parts = source["projected"]["sources"]
        return {name: text for part in parts for name, text in content(part, stored).items()}
    if "emptyDir" in source:
        return {}
    kind = "secret" if "secret" in source else "configMap"
    data = stored[kind, source[kind]["name"]]
    items = source[kind].get("items", [{"key": key, "path": key} for key in data])
    return {item["path"]: data[item["key"]] for item in items}


def prepare(objects, root, port, stored=None, pod=None):
    """The instance's arguments and variables, with its mounts under `root` and HTTP on loopback.

    `stored` has the user's own Secrets and ConfigMaps, by kind and name. `pod` is another pod
    to prepare, which has no port.
    """
    pod = pod or helm.pod_template(objects)
    container = helm.container(pod)
    assert "command" not in container, "only the image's entrypoint is run here"
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}

    def moved(text):
        for listening in container.get("ports", []):
            text = text.replace(f"0.0.0.0:{listening['containerPort']}", f"127.0.0.1:{port}")
        return re.sub("|".join(mounts.values()), lambda path: f"{root}{path[0]}", text)

    stored = dict(stored or {})
    for each in objects:
        if each["kind"] == "ConfigMap":
            data = {key: moved(text) for key, text in each["data"].items()}
            stored["configMap", each["metadata"]["name"]] = data
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    for name, path in mounts.items():
        write_volume(root / path.lstrip("/"), content(volumes[name], stored))

    arguments = [moved(argument) for argument in container["args"]]
    listens = f"--http=127.0.0.1:{port}" in arguments
    assert listens or port is None, "it would not listen on the container's port"
    # The image sets this too, and the chart's address must win.
    variables = {"EVENTWAIT_HTTP": "127.0.0.1:0"}
    variables |= {each["name"]: moved(each["value"]) for each in container.get("env", [])}
    return arguments, variables
