name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: make test TORCH_INDEX=https://download.pytorch.org/whl/cpu

  macos:
    runs-on: macos-latest
    timeout-minutes: 45
    env:
      GLOO_SOCKET_IFNAME: lo0 # gloo otherwise looks the machine's name up, which need not resolve
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: make test # PyPI's torch for macOS has no CUDA libraries
