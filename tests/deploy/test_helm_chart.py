import subprocess
from pathlib import Path

import pytest
import yaml
from deploy.generate import EXAMPLE, FOLDER, GENERATED

from fairwatch import __version__
from support.servers import program

CHART = FOLDER / "helm" / "fairwatch"
OWN_CONFIG = """\
listen: ":19740"
state: /var/lib/fairwatch/state
token: ${TOKEN}
tls: {certificate: /tls/tls.crt, key: /tls/tls.key}
monitors:  # {{ .Values.image }}
  - {name: loans, source: {type: file, path: /logs}, decision: ok, protected: {country: {reference: NO}}}
"""
EVERY_VALUE = {
    "image": {"repository": "example.org/fairwatch", "tag": "7"},
    "imagePullSecrets": [{"name": "pull"}],
    "config": OWN_CONFIG,
    "rules": "groups: [{name: mine, rules: [{alert: Mine, expr: up}]}]",
    "dashboard": "{}",
    "env": [{"name": "A", "value": "b"}],
    "envFrom": [{"secretRef": {"name": "secrets"}}],
    "volumes": [{"name": "tls", "secret": {"secretName": "tls"}}],
    "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
    "persistence": {"storageClass": "fast"},
    "serviceMonitor": {
        "labels": {"release": "stack"},
        "tokenSecret": {"name": "secrets", "key": "TOKEN"},
        "tlsConfig": {"serverName": "fairwatch"},
    },
    "prometheusRule": {"labels": {"release": "stack"}},
    "serviceAccountName": "reader",
    "podAnnotations": {"a": "b"},
    "nodeSelector": {"disk": "ssd"},
    "tolerations": [{"operator": "Exists"}],
    "affinity": {"nodeAffinity": {}},
}
# The operator's models come from its CRDs. They drop a key that they do not know, so nothing may be lost.
OPERATOR_CHECK = """
import sys, yaml
from cloudcoil.models.prometheus_operator import v1
for written in yaml.safe_load_all(sys.stdin):
    read = getattr(v1, written["kind"]).model_validate(written)
    assert read.model_dump(mode="json", by_alias=True, exclude_unset=True) == written, written["kind"]
"""


def helm(folder, values, *arguments):
    (folder / "values.yaml").write_text(yaml.safe_dump(values))
    command = [program("helm"), *arguments, CHART, "--values", folder / "values.yaml"]
    return subprocess.run(command, capture_output=True, text=True)


def rendered(folder, values):
    done = helm(folder, values, "template", "watch")
    assert done.returncode == 0, done.stderr
    return {
        (one["kind"], one["metadata"]["name"].removeprefix("watch-fairwatch")): one
        for one in yaml.safe_load_all(done.stdout)
    }


def validation_errors(folder, manifests):
    validator = Path(program("kubernetes-validate"))
    custom = [one for one in manifests if one["apiVersion"].startswith("monitoring.coreos.com/")]
    (folder / "core.yaml").write_text(yaml.safe_dump_all(one for one in manifests if one not in custom))
    runs = [
        subprocess.run([validator, "--strict", folder / "core.yaml"], capture_output=True, text=True),
        subprocess.run(
            [validator.resolve().with_name("python"), "-c", OPERATOR_CHECK],
            input=yaml.safe_dump_all(custom),
            capture_output=True,
            text=True,
        ),
    ]
    return [run.stdout + run.stderr for run in runs if run.returncode or "WARN" in run.stdout]


@pytest.mark.slow
def test_the_chart_passes_strict_validation(tmp_path):
    manifests = []
    for values in ({}, EVERY_VALUE):
        lint = helm(tmp_path, values, "lint", "--strict")
        assert lint.returncode == 0, lint.stdout
        manifests += rendered(tmp_path, values).values()
    assert validation_errors(tmp_path, manifests) == []


@pytest.mark.slow
def test_the_validation_sees_misspelt_fields(tmp_path):
    manifests = rendered(tmp_path, {})
    manifests["Deployment", ""]["spec"]["replica"] = 1
    manifests["ServiceMonitor", ""]["spec"]["endpoints"][0]["intervall"] = "1m"
    assert len(validation_errors(tmp_path, list(manifests.values()))) == 2


def test_by_default_it_runs_the_example_with_its_rules_and_dashboard(tmp_path):
    manifests = rendered(tmp_path, {})
    assert manifests["ConfigMap", ""]["data"] == {"fairwatch.yaml": EXAMPLE.read_text()}
    assert manifests["PrometheusRule", ""]["spec"] == yaml.safe_load(GENERATED["rules"].read_text())
    assert list(manifests["ConfigMap", "-dashboard"]["data"].values()) == [GENERATED["dashboard"].read_text()]
    assert manifests["Deployment", ""]["spec"]["template"]["spec"]["containers"][0]["image"].endswith(f":{__version__}")


def test_the_parts_find_each_other(tmp_path):
    manifests = rendered(tmp_path, EVERY_VALUE)
    service, scrape = manifests["Service", ""], manifests["ServiceMonitor", ""]["spec"]
    pod = manifests["Deployment", ""]["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    mounted = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}

    assert scrape["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    assert scrape["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert service["spec"]["ports"][0]["targetPort"] == container["ports"][0]["name"]
    claim = manifests["PersistentVolumeClaim", ""]["metadata"]["name"]
    assert mounted["/var/lib/fairwatch"]["persistentVolumeClaim"]["claimName"] == claim
    assert mounted[str(Path(container["args"][1]).parent)]["configMap"]["name"] == "watch-fairwatch"
    probes = [container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
    assert {probe["scheme"] for probe in probes} == {scrape["endpoints"][0]["scheme"].upper()} == {"HTTPS"}


def test_a_configuration_arrives_as_written_and_a_change_replaces_the_pod(tmp_path):
    own, default = rendered(tmp_path, {**EVERY_VALUE, "dashboard": ""}), rendered(tmp_path, {})
    assert own["ConfigMap", ""]["data"]["fairwatch.yaml"] == OWN_CONFIG
    assert ("ConfigMap", "-dashboard") not in own
    checksums = {
        one["Deployment", ""]["spec"]["template"]["metadata"]["annotations"]["checksum/config"]
        for one in (own, default)
    }
    assert len(checksums) == 2


def test_it_installs_without_the_operator_on_an_existing_claim(tmp_path):
    off = {"enabled": False}
    values = {"config": OWN_CONFIG, "serviceMonitor": off, "prometheusRule": off, "persistence": {"existingClaim": "x"}}
    assert {kind for kind, _ in rendered(tmp_path, values)} == {"ConfigMap", "Deployment", "Service"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rules": ""}, "needs its own rules"),
        ({"rules": "rules.yml"}, "--set-file rules="),
        ({"config": "fairwatch.yaml"}, "--set-file config="),
        ({"config": OWN_CONFIG.replace('":19740"', "127.0.0.1:19740")}, "listen: 0.0.0.0:19740"),
        ({"config": OWN_CONFIG.replace("/var/lib/fairwatch/state", "state")}, "on the volume"),
        ({"serviceMonitor": {}}, "tokenSecret"),
        ({"replicas": 2}, "replicas"),
    ],
)
def test_an_install_that_would_watch_nothing_or_lose_its_state_is_refused(tmp_path, change, message):
    done = helm(tmp_path, {**EVERY_VALUE, **change}, "template", "watch")
    assert done.returncode != 0
    assert message in done.stderr
