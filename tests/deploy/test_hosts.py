"""The compose stack, the image's recipe and the systemd unit, as far as they can be checked without running them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from deploy.generate import EXAMPLE, FOLDER, GENERATED

from support.data import ADULT_PREDICTIONS, ROOT
from support.servers import program

DOCKERFILE = (FOLDER / "Dockerfile").read_text()
UNIT = (FOLDER / "systemd" / "fairwatch.service").read_text()


def output_of(name, *arguments):
    done = subprocess.run([program(name), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def services():
    return json.loads(output_of("docker-compose", "--file", FOLDER / "compose.yaml", "config", "--format", "json"))[
        "services"
    ]


def outside(service, path):
    """The file of the checkout that a container sees at `path`."""
    (mount,) = (one for one in service["volumes"] if one["type"] == "bind" and Path(path).is_relative_to(one["target"]))
    return Path(mount["source"]) / Path(path).relative_to(mount["target"])


def test_each_container_finds_its_configuration(services):
    assert outside(services["fairwatch"], json.loads(re.search(r"^CMD (.*)", DOCKERFILE, re.M)[1])[1]) == EXAMPLE
    for name, checker in (
        ("prometheus", ["promtool", "check", "config"]),
        ("alertmanager", ["amtool", "check-config"]),
    ):
        config = outside(services[name], services[name]["command"][0].removeprefix("--config.file="))
        assert "SUCCESS" in output_of(*checker, config)
    grafana = services["grafana"]
    (provider,) = yaml.safe_load(outside(grafana, "/etc/grafana/provisioning/dashboards/fairwatch.yml").read_text())[
        "providers"
    ]
    assert outside(grafana, provider["options"]["path"]) == GENERATED["dashboard"].parent
    assert (
        outside(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]) == GENERATED["dashboard"]
    )


def test_the_containers_name_each_others_ports_and_publish_them_on_loopback_only(services):
    addresses = {f"{name}:{port['target']}" for name, service in services.items() for port in service["ports"]}
    files = [FOLDER / "prometheus/prometheus.yml", FOLDER / "grafana/provisioning/datasources/prometheus.yml"]
    named = {address for file in files for address in re.findall(r"[a-z]+:\d+", file.read_text())}
    assert named == addresses - {"grafana:3000"}
    assert {port["host_ip"] for service in services.values() for port in service["ports"]} == {"127.0.0.1"}


def test_only_the_page_goes_to_the_engineer_on_call():
    def receiver(*labels):
        config = f"--config.file={FOLDER / 'alertmanager/alertmanager.yml'}"
        return output_of("amtool", "config", "routes", "test", config, *labels).strip()

    assert (receiver("severity=critical"), receiver("severity=warning")) == ("on-call", "tickets")


def test_the_image_holds_the_examples_data_and_runs_as_the_charts_user():
    example = yaml.safe_load(EXAMPLE.read_text())
    data = Path(example["monitors"][0]["source"]["path"])
    copied = {target: source for source, target in re.findall(r"^COPY (\S+) (/\S+)$", DOCKERFILE, re.M)}
    assert (ROOT / copied[str(data.parent)] / data.name).read_bytes() == ADULT_PREDICTIONS.read_bytes()
    assert f"VOLUME {Path(example['state']).parent}\n" in DOCKERFILE
    (user,) = re.findall(r"^USER ([1-9]\d*):", DOCKERFILE, re.M)
    assert f"runAsUser: {user}\n" in (FOLDER / "helm/fairwatch/templates/deployment.yaml").read_text()


@pytest.mark.slow
def test_the_package_builds_from_the_files_that_the_image_copies(tmp_path):
    build_stage = DOCKERFILE.split("\nFROM ")[1]
    sources = [name for line in re.findall(r"^COPY (.*)", build_stage, re.M) for name in line.split()[:-1]]
    assert set(sources) == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    subprocess.run(["cp", "-R", *sources, tmp_path], cwd=ROOT, check=True)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", tmp_path], check=True)
    assert list(tmp_path.glob("dist/fairwatch-*.whl"))


def verified(folder, text):
    # systemd wants the program to exist.
    unit = folder / "fairwatch.service"
    unit.write_text(text.replace("/opt/fairwatch/bin", str(Path(sys.executable).parent)))
    command = [program("systemd-analyze"), "verify", "--recursive-errors=no", unit]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_unit_passes_strict_validation_and_a_misspelt_one_does_not(tmp_path):
    done = verified(tmp_path, UNIT)
    assert (done.returncode, done.stderr) == (0, "")
    assert verified(tmp_path, UNIT.replace("ProtectHome", "ProtectHomes")).returncode != 0


def test_the_units_exposure_is_at_most_two_on_systemds_scale_of_ten():
    report = output_of(
        "systemd-analyze", "security", "--offline=true", "--threshold=20", FOLDER / "systemd/fairwatch.service"
    )
    assert "Overall exposure level" in report
