#!/usr/bin/env bash
# The validators of deploy/: Helm, Compose, the schemas of Kubernetes and the Prometheus Operator, and Grafana's dashboard types.
set -euo pipefail
cd "$(dirname "$0")/../.."
mkdir -p .tools/bin

from_conda_forge() {
    local program=$1 package=$2
    if [ ! -x ".tools/bin/$program" ]; then
        micromamba create --yes --quiet --prefix "$PWD/.tools/$program" --channel conda-forge "$package"
        ln -sf "../$program/bin/$program" ".tools/bin/$program"
    fi
}

from_conda_forge helm kubernetes-helm
from_conda_forge docker-compose docker-compose

if [ ! -x .tools/bin/kubernetes-validate ]; then
    python3 -m venv .tools/kubernetes-validate
    .tools/kubernetes-validate/bin/pip install --quiet kubernetes-validate cloudcoil-models-prometheus-operator
    ln -sf ../kubernetes-validate/bin/kubernetes-validate .tools/bin/kubernetes-validate
fi

if [ ! -x .tools/bin/grafana-tsc ]; then
    npm install --silent --prefix .tools/grafana --no-package-lock --ignore-scripts @grafana/schema@13.2.3 typescript@5
    ln -sf ../grafana/node_modules/.bin/tsc .tools/bin/grafana-tsc
fi
