# Read by scripts/generate_clients.sh. The plugins' versions are pinned in go.mod.
version: v2
inputs:
  - directory: ../../protos
plugins:
  - local: [go, tool, protoc-gen-go]
    out: envpb
    opt:
      - Menvproto/v1/environment.proto=envserver/clients/go/envpb
      - module=envserver/clients/go/envpb
  - local: [go, tool, protoc-gen-go-grpc]
    out: envpb
    opt:
      - Menvproto/v1/environment.proto=envserver/clients/go/envpb
      - module=envserver/clients/go/envpb
