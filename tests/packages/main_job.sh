#!/bin/sh
# main_job.sh GATEWAY takes a webhook through a channel, a hook, a model, a policy and a tool, far from the checkout.
set -eu
gateway=$(realpath "$1")
demo=$(realpath "$(dirname "$0")/../../examples/demo")
shelf=$(mktemp -d)
server=
trap '[ -z "$server" ] || { kill "$server"; wait "$server"; }; rm -rf "$shelf"' EXIT
cd "$shelf"
export GATEWAY_HOME="$shelf/home" DEMO_HOME="$shelf/home"

for example in signed_webhook mask_emails rules spending_limit; do
    "$gateway" plugin install "$example" --yes >/dev/null
done
sed 's/bills:\*/pay/' "$demo/gateway.toml" >home/gateway.toml
cat >home/plugins/bank.py <<'PYTHON'
from gateway_sdk import Plugin

plugin = Plugin()
plugin.tool(name="pay")(lambda amount, to: f"paid {amount} to {to}")
PYTHON
touch log
"$gateway" serve --listen 127.0.0.1:0 2>log &
server=$!
until grep -q ready log; do
    kill -0 "$server"
    sleep 0.1
done

expect() {
    reply=$("$demo/send.py" "call pay {\"amount\": $1, \"to\": \"ada@example.com\"}" 2>/dev/null)
    echo "$reply" | grep -qF "$2" || { echo "expected \"$2\", got \"$reply\"" && cat log && exit 1; }
}
expect 90 "paid 90 to ada@example.com"
expect 9000 "over the spending limit"
"$gateway" doctor >doctor || { cat doctor && exit 1; }
echo "ok: $1 runs the main job"
