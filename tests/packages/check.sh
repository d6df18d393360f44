#!/bin/sh
# check.sh GATEWAY packs that program and the SDKs, and uses each package as whoever downloads it would.
set -eu
here=$(realpath "$(dirname "$0")")
shelf=$(mktemp -d)
trap 'rm -rf "$shelf"' EXIT
"$here/../../packaging/dist.sh" "$1" "$shelf/dist"
cd "$shelf"

tar -xzf dist/gateway-[0-9]*.tar.gz --strip-components 1
bash -c '. completions/gateway.bash && complete -p gateway' >/dev/null
"$here/main_job.sh" ./gateway

hello='{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocol_versions":[1],"name":"p","config":{},"data_dir":"."}}'
python3 -m venv venv
venv/bin/pip install --quiet --disable-pip-version-check --no-index dist/*.whl
echo "$hello" | venv/bin/python -c 'import gateway_sdk; gateway_sdk.Plugin().run()' | grep -q '"protocol_version":1'
echo '{"type": "module"}' >package.json
npm install --silent --offline ./dist/*.tgz
echo 'import { Plugin } from "gateway-sdk"; import "gateway-sdk/testing"; new Plugin().run();' >plugin.js
echo "$hello" | node plugin.js | grep -q '"protocol_version":1'
echo "ok: the wheel and the npm tarball install and speak the protocol"
