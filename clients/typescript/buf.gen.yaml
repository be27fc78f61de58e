# Read by scripts/generate_clients.sh. The plugin's version is pinned in package.json.
version: v2
inputs:
  - directory: ../../protos
plugins:
  - local: node_modules/.bin/protoc-gen-es
    out: src/generated
    opt: [target=ts, import_extension=js]
