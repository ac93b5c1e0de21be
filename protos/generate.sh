#!/usr/bin/env bash
# Regenerates the Python code beside hands.proto. Run it with `uv run protos/generate.sh`.
set -euo pipefail
cd "$(dirname "$0")/.."
python -m grpc_tools.protoc -I . --python_out=. --grpc_python_out=. --mypy_out=quiet:. \
    --mypy_grpc_out=quiet:. protos/hands.proto
