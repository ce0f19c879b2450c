#!/usr/bin/env bash
# SeaweedFS, the S3 server that the object storage tests start.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [ ! -x .tools/bin/weed ]; then
    micromamba create --yes --quiet --prefix "$PWD/.tools/seaweedfs" --channel conda-forge seaweedfs
    mkdir -p .tools/bin
    ln -sf ../seaweedfs/bin/weed .tools/bin/weed
fi
