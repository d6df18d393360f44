#!/bin/sh
# Lays out the demo's home and serves it. `make run` builds first, and then calls this.
set -eu
cd "$(dirname "$0")/../.."
built=${CARGO_TARGET_DIR:-target}/debug
home=${DEMO_HOME:-.demo}

# What is already in the home is the user's to edit, and is left alone.
mkdir -p -m 700 "$home"
mkdir -p "$home/plugins"
[ -e "$home/gateway.toml" ] || cp examples/demo/gateway.toml "$home"
for plugin in signed_webhook.ts mask_emails.py rules.py spending_limit.js; do
    [ -e "$home/plugins/$plugin" ] || cp "examples/plugins/$plugin" "$home/plugins"
done
mkdir -p "$home/plugins/bills"
cp examples/plugins/bills/manifest.json "$built/bills" "$home/plugins/bills"

cat <<TEXT

The demo's model is a few fixed rules, not a language model. Paste these into another terminal:

  examples/demo/send.py "Split 90 between ada@example.com and bob@example.com"
  examples/demo/send.py "Split 9000 between ada@example.com and bob@example.com"
  $built/gateway --home $home plugin list
  $built/gateway --home $home tool call split_bill --args '{"amount": 30, "people": ["a", "b"]}'

TEXT
exec "$built/gateway" --home "$home" serve ${LISTEN:+--listen "$LISTEN"}
